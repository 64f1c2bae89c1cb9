#include "fusegraph/tests/server/heap.h"

#include <malloc.h>
#include <unistd.h>

#include <cstddef>
#include <cstdlib>
#include <fstream>
#include <new>
#include <optional>

// NOLINTNEXTLINE(bugprone-reserved-identifier, readability-identifier-naming)
extern "C" [[gnu::weak]] size_t __sanitizer_get_current_allocated_bytes();

namespace fusegraph::test::heap {
namespace {

thread_local int64_t made = 0;
thread_local std::optional<size_t> failing_from;

void* Allocate(size_t size) {
  ++made;
  if (!failing_from || size < *failing_from) return std::malloc(size);
  failing_from.reset();
  return nullptr;
}

}  // namespace

bool IsSanitized() { return __sanitizer_get_current_allocated_bytes != nullptr; }

int64_t BytesInUse() {
  if (IsSanitized()) return static_cast<int64_t>(__sanitizer_get_current_allocated_bytes());
  const struct mallinfo facts = mallinfo();
  return int64_t{static_cast<uint32_t>(facts.uordblks)} + static_cast<uint32_t>(facts.hblkhd);
}

int64_t Allocations() { return made; }

void FailNextAllocation(size_t least_bytes) { failing_from = least_bytes; }

Cap::Cap(int64_t room_bytes) {
  rlim_t pages = 0;
  std::ifstream("/proc/self/statm") >> pages;
  getrlimit(RLIMIT_AS, &usual_);
  const rlimit capped{pages * getpagesize() + room_bytes, usual_.rlim_max};
  setrlimit(RLIMIT_AS, &capped);
}

Cap::~Cap() { setrlimit(RLIMIT_AS, &usual_); }

}  // namespace fusegraph::test::heap

void* operator new(size_t size, const std::nothrow_t&) noexcept { return std::malloc(size); }

void* operator new(size_t size) {
  void* memory = fusegraph::test::heap::Allocate(size);
  if (memory == nullptr) throw std::bad_alloc();
  return memory;
}

void operator delete(void* memory) noexcept { std::free(memory); }
void operator delete(void* memory, const std::nothrow_t&) noexcept { std::free(memory); }
void operator delete(void* memory, size_t) noexcept { std::free(memory); }
