#include "fusegraph/io/report/dot.h"

#include <string_view>
#include <utility>
#include <vector>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_replace.h"
#include "fusegraph/base/printable.h"
#include "fusegraph/graph/ir/shape.h"
#include "fusegraph/io/report/sketch.h"
#include "fusegraph/planner/inspect/wording.h"

namespace fusegraph::report {
namespace {

using absl::StrCat;
using Step = PlanDescription::Step;

constexpr size_t kLineWidth = 44;
constexpr size_t kMostTypes = 5;

// Past this many nodes and edges, a layout is rough and its edges are straight.
constexpr size_t kMostForFineLayout = 1200;

// Graphviz gives backslashes and entities a meaning, even within quotes.
std::string Label(const std::vector<std::string>& lines) {
  std::string label;
  for (const std::string& line : lines) {
    if (line.empty()) continue;
    absl::StrAppend(&label, label.empty() ? "" : "\\n",
                    absl::StrReplaceAll(base::Shortened(base::Printable(line), kLineWidth),
                                        {{"\\", "\\\\"}, {"\"", "\\\""}, {"&", "&amp;"}}));
  }
  return StrCat("label=\"", label, "\"");
}

// As in page.css.
std::string_view Colors(Step::Kind kind) {
  switch (kind) {
    case Step::Kind::kTensorCore:
      return R"(color="#12917a", fillcolor="#dcf5ee")";
    case Step::Kind::kLibrary:
      return R"(color="#c9791a", fillcolor="#fdefd9")";
    case Step::Kind::kRandom:
      return R"(color="#9556c9", fillcolor="#f1e6fb")";
    case Step::Kind::kLoops:
    case Step::Kind::kOpaque:
    case Step::Kind::kControl:
      break;
  }
  return R"(color="#3b6fd8", fillcolor="#e3ecfd")";
}

class DotWriter {
 public:
  explicit DotWriter(const PlanDescription& plan) : plan_(plan), sketch_(SketchOf(plan)) {}

  std::string Write() && {
    Open("digraph plan");
    Line(R"(graph [fontname="Helvetica", fontsize=11, ranksep=0.22, nodesep=0.25, labelloc=t];)");
    Line(R"(node [fontname="Helvetica", fontsize=10, shape=box, style="rounded,filled", )",
         R"(color="#b4bdcc", fillcolor=white, width=2.1, height=0.3, margin="0.12,0.05"];)");
    Line(R"(edge [color="#8490a5", arrowsize=0.6];)");
    if (sketch_.nodes.size() + sketch_.edges.size() > kMostForFineLayout) {
      Line("graph [splines=line, nslimit=0.5, nslimit1=0.5, mclimit=0.1];");
    }
    WriteNodes();
    for (size_t i = 0; i < sketch_.edges.size(); ++i) WriteEdge(i);
    // Last, or the clusters would inherit it.
    if (sketch_.edges_left_out > 0) {
      Line(Label({StrCat(sketch_.edges_left_out, " long edges are left out")}), ";");
    }
    Close();
    return std::move(text_);
  }

 private:
  void WriteNodes() {
    auto repeat = plan_.repeats.begin();
    for (size_t next = 0; next < sketch_.nodes.size();) {
      const int step = sketch_.nodes[next].step;
      if (step == Sketch::kNone) {
        WriteArgument(next++);
        continue;
      }
      const bool repeats = repeat != plan_.repeats.end();
      if (repeats && step == repeat->first) OpenRepeat(*repeat);
      next = WriteStep(next);
      if (repeats && step == repeat->first + repeat->period - 1) {
        Close();
        ++repeat;
      }
    }
  }

  void OpenRepeat(const PlanDescription::Repeat& repeat) {
    Open(StrCat("subgraph cluster_repeat", repeat.first));
    Line("graph [", Label({StrCat(repeat.count, " times")}),
         R"(, class=repeat, style="rounded,dashed", color="#59657a", labeljust=l, margin=14];)");
  }

  void WriteArgument(size_t node) {
    const PlanDescription::Tensor& tensor = plan_.tensors[sketch_.nodes[node].tensor];
    Line("n", node, " [", Label({tensor.name, ir::Describe(tensor.dtype, tensor.dims)}),
         R"(, color="#2b3445", fillcolor="#2b3445", fontcolor=white];)");
  }

  // Returns the node after the step's last.
  size_t WriteStep(size_t node) {
    const int id = sketch_.nodes[node].step;
    const Step& step = plan_.steps[id];
    // Short, so that the edge into a cluster passes beside it.
    const std::string title = StrCat(id, ": ", planner::SecondsText(step.estimated_seconds));
    const std::string look = StrCat("id=\"step-", id, "\", class=step, ", Colors(step.kind));
    if (sketch_.nodes[node].op == Sketch::kNone) {
      std::vector<std::string> lines = planner::OpTypesOf(step, plan_);
      if (lines.size() > kMostTypes) {
        lines.resize(kMostTypes);
        lines.back() = StrCat("... ", step.ops.size(), " ops in all");
      }
      lines.insert(lines.begin(), title);
      if (!step.ops.empty()) lines.push_back(plan_.ops[step.ops.back()].name);
      Line("n", node, " [", Label(lines), ", ", look, "];");
      return node + 1;
    }
    Open(StrCat("subgraph cluster_step", id));
    Line("graph [", Label({title}), ", ", look,
         R"(, style="rounded,filled", labeljust=l, margin=8];)");
    for (const int op : step.ops) {
      Line("n", node++, " [", Label({plan_.ops[op].type, plan_.ops[op].name}), ", id=\"step-", id,
           "-op-", op, "\"];");
    }
    Close();
    return node;
  }

  void WriteEdge(size_t index) {
    const auto [from, to] = sketch_.edges[index];
    const int step = sketch_.nodes[to].step;
    const bool in_memory = sketch_.nodes[from].step != step;
    const std::string id = step == Sketch::kNone ? "" : StrCat("step-", step, "-");
    Line("n", from, " -> n", to, " [id=\"", id, "edge-", index, "\"",
         in_memory ? R"(, color="#2b3445", penwidth=1.4)" : "", "];");
  }

  void Open(std::string_view head) {
    Line(head, " {");
    ++depth_;
  }

  void Close() {
    --depth_;
    Line("}");
  }

  template <typename... Parts>
  void Line(const Parts&... parts) {
    absl::StrAppend(&text_, std::string(2 * depth_, ' '), parts..., "\n");
  }

  const PlanDescription& plan_;
  const Sketch sketch_;
  std::string text_;
  size_t depth_ = 0;
};

}  // namespace

std::string DotOf(const PlanDescription& plan) { return DotWriter(plan).Write(); }

}  // namespace fusegraph::report
