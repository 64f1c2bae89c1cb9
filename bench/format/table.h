#ifndef FUSEGRAPH_BENCH_FORMAT_TABLE_H_
#define FUSEGRAPH_BENCH_FORMAT_TABLE_H_

#include <string>
#include <utility>
#include <vector>

#include "absl/types/span.h"

namespace fusegraph::bench {

struct Column {
  std::string heading;
  std::vector<std::string> cells;  // Valid UTF-8, and as many as in each other column.
  bool is_text = false;            // Set to the left. Figures are set to the right.
};

// A column with `cell(row)` for each of `rows`.
Column ColumnOf(std::string heading, const auto& rows, const auto& cell, bool is_text = false) {
  Column column{std::move(heading), {}, is_text};
  for (const auto& row : rows) column.cells.push_back(cell(row));
  return column;
}

// A line of headings, then a line for each row.
std::string LayOut(absl::Span<const Column> columns);

}  // namespace fusegraph::bench

#endif  // FUSEGRAPH_BENCH_FORMAT_TABLE_H_
