#ifndef FUSEGRAPH_IO_SAVED_CONTENTS_H_
#define FUSEGRAPH_IO_SAVED_CONTENTS_H_

// What the sections of a saved executable hold, and their encoding as CBOR.

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <variant>
#include <vector>

#include "absl/status/statusor.h"
#include "fusegraph/backend/runtime/launch_plan.h"
#include "fusegraph/graph/ir/dag.h"
#include "fusegraph/planner/pad/buckets.h"
#include "fusegraph/planner/program/program.h"

namespace fusegraph::saved {

// It must change whenever the meaning or the fields of a `StoredPlan` or of a `Catalog` do. A file
// with another is planned again.
inline constexpr int kPlanFormat = 1;

struct StoredArray {
  DType dtype;
  Dims dims;
  int section;
};

// All that later releases need of a file.
struct Manifest {
  std::string release;
  int plan_format;
  int catalog;  // A section, which only that release reads.
  int graph;    // A section.
  std::vector<StoredArray> arrays;
  PlanOptions options;
  planner::BucketEnds buckets;
};

// A constant that was made from others. They are numbered after the graph's arrays.
struct StoredConstant {
  planner::Constant::Key form;
  std::vector<int> sources;
  std::optional<int> section;  // None if it was only on the way to another.
};

struct Catalog {
  Target target;
  bool has_coarse_buckets;
  std::vector<StoredConstant> constants;
  std::map<planner::Bucket, int> plans;  // Their sections.
};

// A `Program` less what the file has elsewhere, and its kernels.
struct StoredPlan {
  struct Derived {
    int recipe;
    std::vector<int> sources;
  };

  struct Constant {
    std::variant<int, Derived, planner::Constant::Packed> origin;  // An array is its number.
    int64_t size_bytes;
  };

  struct Recipe {
    planner::Constant::Key form;
    ir::Dag dag;
  };

  std::optional<ir::Dag> bucket;  // Without its ops. None if it is the file's graph.
  planner::Refusals refusals;
  std::vector<Recipe> recipes;
  std::vector<Constant> constants;
  std::vector<planner::BufferInfo> buffers;
  std::vector<planner::Step> steps;
  int64_t workspace_bytes;
  std::vector<ir::BoundsCheck> checks;
  std::vector<int64_t> scalars;
  std::vector<int> reported;

  std::vector<std::optional<backend::CudaKernel>> kernels;  // For each step.
  std::vector<int> cubins;                                  // Sections.
};

// For `ir::Dag`, whose arrays are left out, and the three above.
template <typename Contents>
std::string ToCbor(const Contents& contents);

template <typename Contents>
absl::StatusOr<Contents> FromCbor(std::string_view bytes);

}  // namespace fusegraph::saved

#endif  // FUSEGRAPH_IO_SAVED_CONTENTS_H_
