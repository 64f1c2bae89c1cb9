#ifndef FUSEGRAPH_TESTS_SERVER_HEAP_H_
#define FUSEGRAPH_TESTS_SERVER_HEAP_H_

// Watches the host's heap. Linking this replaces the program's operator new.

#include <sys/resource.h>

#include <cstddef>
#include <cstdint>

namespace fusegraph::test::heap {

// Whether a sanitizer has put its own allocator in the place of malloc.
bool IsSanitized();

// What malloc has handed out to all threads and not got back.
int64_t BytesInUse();

// How often the calling thread has called operator new.
int64_t Allocations();

// Has its next call for so many bytes or more throw.
void FailNextAllocation(size_t least_bytes = 0);

// While it lives, the process gets only so much more address space.
class Cap {
 public:
  explicit Cap(int64_t room_bytes);
  Cap(const Cap&) = delete;
  Cap& operator=(const Cap&) = delete;
  ~Cap();

 private:
  rlimit usual_{};
};

}  // namespace fusegraph::test::heap

#endif  // FUSEGRAPH_TESTS_SERVER_HEAP_H_
