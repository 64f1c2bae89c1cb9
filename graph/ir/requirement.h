#ifndef FUSEGRAPH_GRAPH_IR_REQUIREMENT_H_
#define FUSEGRAPH_GRAPH_IR_REQUIREMENT_H_

#include <cstdint>
#include <optional>
#include <string>

#include "absl/status/status.h"
#include "absl/strings/str_cat.h"
#include "fusegraph/graph/dim.h"

namespace fusegraph::ir {

// What an op needs of dims that are known only at run time.
struct Requirement {
  enum class Relation : uint8_t { kEqual, kNotEqual, kAtMost };

  // Whether it holds, if that is the same for all sizes.
  std::optional<bool> Verdict() const;

  // The error gives both numbers.
  absl::Status Check(const Sizes& sizes) const;

  // By how much it fails, which is 0 if it holds.
  Dim Miss() const;
  // "n must be at most 4".
  std::string Demand() const;

  // Equal for those that require the same.
  std::string ToString() const { return absl::StrCat(left, " ", relation, " ", right); }

  Dim left;
  Relation relation;
  Dim right;
  std::string complaint;  // "main.cc:12: Add(f32[n], f32[m]): the shapes do not broadcast".
};

}  // namespace fusegraph::ir

#endif  // FUSEGRAPH_GRAPH_IR_REQUIREMENT_H_
