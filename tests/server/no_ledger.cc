// Stands in for the ledger in a build without CUDA.

#include "fusegraph/tests/server/ledger.h"

namespace fusegraph::test::ledger {

void Open() {}
std::map<std::string, int64_t> Held() { return {}; }
int64_t GpuBytesInUse() { return 0; }

}  // namespace fusegraph::test::ledger
