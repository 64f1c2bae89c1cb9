// conda-forge's Abseil ships the header of absl_testing::StatusIs without its three out-of-line
// members. These stand in for them in @abseil-cpp//absl/status:status_matchers.

#include "absl/status/status_matchers.h"

#include <ostream>

#include "absl/status/status.h"
#include "gmock/gmock.h"

using absl_testing::status_internal::StatusIsMatcherCommonImpl;

void StatusIsMatcherCommonImpl::DescribeTo(std::ostream* os) const {
  code_matcher_.DescribeTo(&(*os << "is a status whose code "));
  message_matcher_.DescribeTo(&(*os << " and whose message "));
}

void StatusIsMatcherCommonImpl::DescribeNegationTo(std::ostream* os) const {
  code_matcher_.DescribeNegationTo(&(*os << "is a status whose code "));
  message_matcher_.DescribeNegationTo(&(*os << " or whose message "));
}

bool StatusIsMatcherCommonImpl::MatchAndExplain(
    const absl::Status& status, testing::MatchResultListener* result_listener) const {
  *result_listener << "whose status is " << status;
  return code_matcher_.Matches(status.code()) && message_matcher_.Matches(status.message());
}
