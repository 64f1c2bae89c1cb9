// Copies by the tensor memory accelerator. Each brings a box of rows, one slice wide, with zeros
// for whatever lies outside the tensor, and counts its bytes off at the barrier `full`. Coordinates
// begin with the innermost.

// A CUtensorMap, which must stay where it is: in the kernel's parameters.
struct alignas(128) TensorMap {
  void prefetch() const { asm volatile("prefetch.tensormap [%0];" ::"l"(this)); }

#define COPY(rank, mode) \
  "cp.async.bulk.tensor." #rank "d.shared::cluster.global" mode ".mbarrier::complete_tx::bytes"

  void copy(Shared to, Shared full, i32 column, i32 row) const {
    asm volatile(COPY(2, "") " [%0], [%1, {%3, %4}], [%2];" ::"r"(to), "l"(this), "r"(full),
                 "r"(column), "r"(row)
                 : "memory");
  }

  void copy(Shared to, Shared full, i32 column, i32 row, i32 head, i32 batch) const {
    asm volatile(COPY(4, "") " [%0], [%1, {%3, %4, %5, %6}], [%2];" ::"r"(to), "l"(this), "r"(full),
                 "r"(column), "r"(row), "r"(head), "r"(batch)
                 : "memory");
  }

  // To the same place in each of the cluster's blocks.
  template <int kBlocks>
  void multicast(Shared to, Shared full, i32 column, i32 row) const {
    if constexpr (kBlocks == 1) return copy(to, full, column, row);
    asm volatile(COPY(2, "") ".multicast::cluster [%0], [%1, {%3, %4}], [%2], %5;" ::"r"(to),
                 "l"(this), "r"(full), "r"(column), "r"(row), "h"((u16)((1 << kBlocks) - 1))
                 : "memory");
  }

  // Likewise whole panels, whose rows the map splits into three axes.
  template <int kBlocks>
  void multicast_panels(Shared to, Shared full, i32 column, i32 panel) const {
#define BOX " [%0], [%1, {%3, 0, 0, 0, %4}], [%2]"
#define COMMON "r"(to), "l"(this), "r"(full), "r"(column), "r"(panel)
    if constexpr (kBlocks == 1) {
      asm volatile(COPY(5, "") BOX ";" ::COMMON : "memory");
    } else {
      asm volatile(COPY(5, "") ".multicast::cluster" BOX ", %5;" ::COMMON,
                   "h"((u16)((1 << kBlocks) - 1))
                   : "memory");
    }
#undef COMMON
#undef BOX
  }

  // im2col: one tap of consecutive windows, the first of which starts at `at` in `image`.
  template <int kAxes>
  void copy_windows(Shared to, Shared full, i32 channel, i32 image, const i32 (&at)[kAxes],
                    const i32 (&tap)[kAxes]) const {
#define COMMON "r"(to), "l"(this), "r"(full), "r"(channel), "r"(image)
#define AXIS(i) "r"(at[i]), "h"((u16)tap[i])
    if constexpr (kAxes == 1) {
      asm volatile(COPY(3, ".im2col") " [%0], [%1, {%3, %5, %4}], [%2], {%6};" ::COMMON, AXIS(0)
                   : "memory");
    } else if constexpr (kAxes == 2) {
      asm volatile(COPY(4, ".im2col") " [%0], [%1, {%3, %5, %7, %4}], [%2], {%6, %8};" ::COMMON,
                   AXIS(0), AXIS(1)
                   : "memory");
    } else {
      asm volatile(
          COPY(5, ".im2col") " [%0], [%1, {%3, %5, %7, %9, %4}], [%2], {%6, %8, %10};" ::COMMON,
          AXIS(0), AXIS(1), AXIS(2)
          : "memory");
    }
  }
#undef AXIS
#undef COMMON
#undef COPY

  u64 opaque[16];
};

// The same box where the TMA cannot bring it, as from a misaligned tensor. The whole producer
// copies what `source(row, piece)` finds, and the box is in place when this returns.
template <int kRows, class Find>
void copy_box_by_elements(Shared to, Find source) {
  const u32 piece = threadIdx.x % 8;
#pragma unroll 1
  for (u32 row = threadIdx.x % kWarpgroup / 8; row < kRows; row += kWarpgroup / 8) {
    write_shared(to + swizzled(row, piece), read_elements(source(row, piece)));
  }
  publish_shared();
  sync_warpgroup();
}
