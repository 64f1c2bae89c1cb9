#ifndef FUSEGRAPH_GRAPH_SOURCE_LOCATION_H_
#define FUSEGRAPH_GRAPH_SOURCE_LOCATION_H_

#include <source_location>

namespace fusegraph {

// A place in the user's source, which errors and plans name. Unlike `std::source_location`, a
// binding for another language can make one.
class SourceLocation {
 public:
  // Nowhere, as for an op that came from a file.
  constexpr SourceLocation() = default;

  constexpr SourceLocation(std::source_location where)
      : SourceLocation(where.file_name(), static_cast<int>(where.line())) {}

  // `file_name` must outlive the graph.
  constexpr SourceLocation(const char* file_name, int line) : file_name_(file_name), line_(line) {}

  constexpr const char* file_name() const { return file_name_; }
  constexpr int line() const { return line_; }

 private:
  const char* file_name_ = "";
  int line_ = 0;
};

}  // namespace fusegraph

#endif  // FUSEGRAPH_GRAPH_SOURCE_LOCATION_H_
