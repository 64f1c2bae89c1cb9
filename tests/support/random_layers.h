#ifndef FUSEGRAPH_TESTS_SUPPORT_RANDOM_LAYERS_H_
#define FUSEGRAPH_TESTS_SUPPORT_RANDOM_LAYERS_H_

#include "absl/types/span.h"
#include "fusegraph/tests/support/random_ops.h"

namespace fusegraph::test {

// The layers of networks, with what usually follows them and what only looks as if it did.
absl::Span<const OpFamily> LayerFamilies();

}  // namespace fusegraph::test

#endif  // FUSEGRAPH_TESTS_SUPPORT_RANDOM_LAYERS_H_
