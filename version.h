#ifndef FUSEGRAPH_VERSION_H_
#define FUSEGRAPH_VERSION_H_

#include <string_view>

namespace fusegraph {

// This release, as MAJOR.MINOR.PATCH.
inline constexpr std::string_view kVersion = "0.1.0";

}  // namespace fusegraph

#endif  // FUSEGRAPH_VERSION_H_
