#ifndef FUSEGRAPH_PLANNER_DATAFLOW_LAYOUTS_H_
#define FUSEGRAPH_PLANNER_DATAFLOW_LAYOUTS_H_

#include "absl/types/span.h"
#include "fusegraph/planner/dataflow/dataflow.h"

namespace fusegraph::planner {

// Makes each convolution's result channels-last, and with it whatever is computed from that or from
// a channels-last image among the arguments, for as long as the channels remain an axis.
void SpreadChannelsLast(Dataflow& flow, absl::Span<const Argument> arguments);

}  // namespace fusegraph::planner

#endif  // FUSEGRAPH_PLANNER_DATAFLOW_LAYOUTS_H_
