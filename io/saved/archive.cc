#include "fusegraph/io/saved/archive.h"

#include <utility>
#include <variant>

#include "absl/algorithm/container.h"
#include "absl/status/status_macros.h"
#include "fusegraph/graph/ir/shape.h"
#include "fusegraph/io/files.h"
#include "fusegraph/version.h"

namespace fusegraph::saved {
namespace {

using planner::Constant;

template <typename Contents>
absl::StatusOr<Contents> ReadAs(const Container& file, int section) {
  ABSL_ASSIGN_OR_RETURN(const std::string_view bytes, file.Read(section));
  return FromCbor<Contents>(bytes);
}

bool IsIndex(int index, size_t count) { return index >= 0 && static_cast<size_t>(index) < count; }

absl::StatusOr<Constant::Key> KeyFrom(Constant::Key form, absl::Span<const int> sources,
                                      absl::Span<const Constant::Key> keys) {
  std::vector<Constant::Key> parts;
  for (const int source : sources) {
    if (!IsIndex(source, keys.size())) return Damaged("a constant comes before its source");
    parts.push_back(keys[source]);
  }
  return Constant::KeyOf(form, parts);
}

absl::StatusOr<Array> Map(const std::shared_ptr<const Container>& file, const StoredArray& array) {
  ABSL_ASSIGN_OR_RETURN(const std::string_view bytes, file->Locate(array.section));
  if (!ir::CheckInnerShape(array.dtype, array.dims).ok() ||
      ir::NumElements(array.dims) * SizeOf(array.dtype) != std::ssize(bytes)) {
    return Damaged("a constant has another size than its section");
  }
  return ir::ArrayInternals::Borrow(
      array.dtype, array.dims, {reinterpret_cast<const std::byte*>(bytes.data()), bytes.size()},
      file);
}

absl::StatusOr<Graph> ReadGraph(const std::shared_ptr<const Container>& file,
                                const Manifest& manifest) {
  ABSL_ASSIGN_OR_RETURN(ir::Dag dag, ReadAs<ir::Dag>(*file, manifest.graph));
  std::vector<int> sections;
  for (const StoredArray& stored : manifest.arrays) {
    ABSL_ASSIGN_OR_RETURN(dag.constants.emplace_back(), Map(file, stored));
    sections.push_back(stored.section);
  }
  dag.verify_constants = [file, sections] { return file->Verify(sections); };
  return ir::AsGraph(std::move(dag));
}

}  // namespace

absl::StatusOr<Archive> Archive::Open(const std::filesystem::path& path) {
  ABSL_ASSIGN_OR_RETURN(std::shared_ptr<const Container> file, Container::Open(path));
  ABSL_ASSIGN_OR_RETURN(Manifest manifest, ReadAs<Manifest>(*file, file->size() - 1));
  ABSL_ASSIGN_OR_RETURN(Graph graph, ReadGraph(file, manifest));
  Archive archive(std::move(file), std::move(manifest), std::move(graph));
  ABSL_RETURN_IF_ERROR(archive.ReadCatalog());
  return archive;
}

Archive::Archive(std::shared_ptr<const Container> file, Manifest manifest, Graph graph)
    : file_(std::move(file)), manifest_(std::move(manifest)), graph_(std::move(graph)) {
  for (size_t i = 0; const Array& array : ir::DagOf(graph_).constants) {
    const int section = manifest_.arrays[i++].section;
    if (array.num_elements() > 0) sections_[Constant::KeyOf(array)] = section;
  }
}

// A key stands for an array's address, so those of this process are worked out afresh.
absl::Status Archive::ReadCatalog() {
  if (manifest_.release != kVersion || manifest_.plan_format != kPlanFormat)
    return absl::OkStatus();
  ABSL_ASSIGN_OR_RETURN(catalog_, ReadAs<Catalog>(*file_, manifest_.catalog));
  std::vector<Constant::Key> keys;
  for (const Array& array : ir::DagOf(graph()).constants) keys.push_back(Constant::KeyOf(array));
  for (const auto& [form, sources, section] : catalog_->constants) {
    ABSL_ASSIGN_OR_RETURN(const Constant::Key key, KeyFrom(form, sources, keys));
    keys.push_back(key);
    if (section) sections_[key] = *section;
  }
  return absl::OkStatus();
}

absl::StatusOr<std::vector<Constant>> Archive::ConstantsOf(StoredPlan& plan) const {
  const std::vector<Array>& arrays = ir::DagOf(graph()).constants;
  std::vector<Graph> recipes;
  recipes.reserve(plan.recipes.size());
  for (StoredPlan::Recipe& recipe : plan.recipes)
    recipes.push_back(ir::AsGraph(std::move(recipe.dag)));

  std::vector<Constant> constants;
  std::vector<Constant::Key> keys;
  for (const auto& [origin, size_bytes] : plan.constants) {
    Constant& constant = constants.emplace_back(Constant{.size_bytes = size_bytes});
    if (const int* number = std::get_if<int>(&origin)) {
      if (!IsIndex(*number, arrays.size()))
        return Damaged("a plan has an array that the graph lacks");
      constant.origin = arrays[*number];
      constant.key = Constant::KeyOf(arrays[*number]);
    } else {
      if (const auto* derived = std::get_if<StoredPlan::Derived>(&origin)) {
        if (!IsIndex(derived->recipe, recipes.size())) return Damaged("a constant has no recipe");
        constant.origin = Constant::Derived{recipes[derived->recipe],
                                            plan.recipes[derived->recipe].form, derived->sources};
      } else {
        constant.origin = std::get<Constant::Packed>(origin);
      }
      ABSL_ASSIGN_OR_RETURN(constant.key, KeyFrom(constant.form(), constant.sources(), keys));
    }
    keys.push_back(constant.key);
  }
  return constants;
}

absl::StatusOr<RestoredPlan> Archive::Restore(int section, const Target& target) const {
  ABSL_ASSIGN_OR_RETURN(StoredPlan stored, ReadAs<StoredPlan>(*file_, section));
  if (stored.kernels.size() != stored.steps.size())
    return Damaged("a plan's kernels are not its steps'");
  const ir::Dag& whole = ir::DagOf(graph());
  Graph planned = graph();
  if (stored.bucket) {
    stored.bucket->ops = whole.ops;
    stored.bucket->constants = whole.constants;
    stored.bucket->verify_constants = whole.verify_constants;
    planned = ir::AsGraph(*std::move(stored.bucket));
  }
  ABSL_ASSIGN_OR_RETURN(std::vector<Constant> constants, ConstantsOf(stored));
  std::vector<std::string> cubins;
  for (const int cubin : stored.cubins) {
    ABSL_ASSIGN_OR_RETURN(cubins.emplace_back(), file_->Read(cubin));
  }
  return RestoredPlan{
      planner::AsPlan({planned, target, manifest_.options, std::move(stored.refusals),
                       ir::BoundArguments(ir::DagOf(planned)), std::move(constants), whole.ops,
                       std::move(stored.buffers), std::move(stored.steps), stored.workspace_bytes,
                       std::move(stored.checks), std::move(stored.scalars),
                       std::move(stored.reported)}),
      std::move(stored.kernels), std::move(cubins)};
}

absl::Status Archive::Supply(backend::LaunchPlan& plan) const {
  std::vector<bool> is_needed(plan.constants.size());
  for (const planner::BufferInfo& buffer : plan.buffers) {
    if (buffer.kind == planner::BufferInfo::Kind::kConstant) is_needed[buffer.index] = true;
  }
  std::vector<int> sections;
  for (size_t id = plan.constants.size(); id-- > 0;) {
    if (!is_needed[id]) continue;
    Constant& constant = plan.constants[id];
    if (const auto stored = sections_.find(constant.key); stored != sections_.end()) {
      ABSL_ASSIGN_OR_RETURN(constant.origin,
                            Map(file_, {DType::kU8, {constant.size_bytes}, stored->second}));
      sections.push_back(stored->second);
    }
    for (const int source : constant.sources()) is_needed[source] = true;
  }
  return file_->Verify(sections);
}

}  // namespace fusegraph::saved
