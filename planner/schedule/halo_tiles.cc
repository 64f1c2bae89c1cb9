// The times here were fitted to 800 tiles of 44 convolutions on an H200, with an error of about
// 13%.

#include "fusegraph/planner/schedule/halo_tiles.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <numeric>
#include <utility>

#include "absl/algorithm/container.h"
#include "absl/strings/str_cat.h"
#include "fusegraph/graph/ir/shape.h"
#include "fusegraph/planner/gpu_traits.h"
#include "fusegraph/planner/program/gpu_shape.h"
#include "fusegraph/planner/program/traffic.h"
#include "fusegraph/planner/schedule/tensor_core_tiles.h"

namespace fusegraph::planner {
namespace {

using ir::CeilDiv;
using ir::Real;
using ir::RoundUp;

constexpr int kOctet = GemmKernel::kVector;
constexpr int kFragmentRuns = 16;

// Vectors in a row of shared memory's banks.
constexpr int kBankVectors = 8;

// Of one thread.
constexpr int kMostWeightRegisters = 112;
constexpr int kSpareRegisters = 44;
constexpr int kMostThreadRegisters = 255;

// Bounds the time to compile.
constexpr int kMostUnrolledProducts = 512;

// The kernel counts pixels and channels in 32 bits.
constexpr int64_t kMostHaloCount = 1 << 30;

// The least number from `least` on that lies in the same banks as `like`.
int64_t InBanksOf(int64_t like, int64_t least, int64_t period = kBankVectors) {
  return least + ((like - least) & (period - 1));
}

std::array<Im2col::Axis, 3> ThreeAxes(const Im2col& windows) {
  std::array<Im2col::Axis, 3> axes;
  axes.fill({.size = 1, .outputs = 1, .taps = 1, .stride = 1, .dilation = 1});
  absl::c_copy(windows.axes, axes.begin());
  for (Im2col::Axis& axis : axes) {
    if (axis.outputs == 1) axis.stride = 1;
    if (axis.taps == 1) axis.dilation = 1;
    if (axis.size == 1) axis.pitch = 0;
  }
  return axes;
}

struct Bundle {
  explicit Bundle(const HaloSizes& sizes) {
    const int64_t group_inputs = sizes.windows.channels / sizes.groups;
    const int64_t group_outputs = sizes.columns / sizes.groups;
    groups =
        std::min(kOctet / std::gcd(kOctet, std::gcd(group_inputs, group_outputs)), sizes.groups);
    inputs = CeilDiv(groups * group_inputs, kOctet);
    outputs = CeilDiv(groups * group_outputs, kOctet);
    count = CeilDiv(sizes.groups, groups);
  }

  int64_t groups;
  int64_t inputs;  // Vectors.
  int64_t outputs;
  int64_t count;
};

int64_t TapsOf(const Im2col& windows) {
  int64_t taps = 1;
  for (const Im2col::Axis& axis : windows.axes) taps *= axis.taps;
  return taps;
}

// Sizes of tiles that cut `extent` into nearly equal parts of at most each of `limits`.
std::vector<int> EvenParts(int64_t extent, std::initializer_list<int> limits, int multiple = 1) {
  std::vector<int> parts;
  for (const int limit : limits) {
    const int64_t part = RoundUp(CeilDiv(extent, CeilDiv(extent, limit)), multiple);
    parts.push_back(static_cast<int>(std::min(part, extent)));
  }
  parts.erase(std::unique(parts.begin(), parts.end()), parts.end());
  return parts;
}

// Several images only go whole.
std::vector<HaloTile> PlausibleBoxes(const HaloSizes& sizes) {
  const auto [x, y, z] = ThreeAxes(sizes.windows);
  const std::vector<int> widths = y.outputs == 1
                                      ? EvenParts(x.outputs, {64, 128, 256, 512, 1024}, 4)
                                      : EvenParts(x.outputs, {8, 16, 32, 64}, 4);
  std::vector<HaloTile> boxes;
  for (const int run : EvenParts(y.outputs, {2, 4, 8})) {
    for (const int bands : EvenParts(CeilDiv(y.outputs, run), {1, 2, 4, 8})) {
      for (const int planes : EvenParts(z.outputs, {1, 2, 4, 8})) {
        for (const int width : widths) {
          const bool is_whole =
              width == x.outputs && run * bands >= y.outputs && planes == z.outputs;
          for (const int images :
               EvenParts(is_whole ? sizes.windows.images : 1, {1, 2, 4, 9, 16})) {
            boxes.push_back({width, run * bands, planes, images, run});
          }
        }
      }
    }
  }
  return boxes;
}

// The ways to share out the columns, with one warp down.
std::vector<GemmTiles> PlausibleSlabs(const HaloSizes& sizes) {
  const Bundle bundle(sizes);
  std::vector<GemmTiles> slabs;
  for (const int outputs : {1, 2}) {
    if (bundle.outputs % outputs != 0 ||
        outputs * bundle.inputs * TapsOf(sizes.windows) > kMostWeightRegisters) {
      continue;
    }
    for (const int bundles : EvenParts(bundle.count, {1, 2, 4, 6, 8})) {
      const int64_t vectors = bundles * bundle.outputs;
      if (vectors > 16) break;
      slabs.push_back({.columns = static_cast<int>(vectors * kOctet),
                       .threads = static_cast<int>(vectors / outputs * kWarp),
                       .halo = HaloTile{.warp_columns = outputs * kOctet}});
    }
  }
  return slabs;
}

// A blend of what the parts of a multiprocessor have to do, the time that a block would take if
// nothing got in its way, and memory.
double Seconds(const HaloSizes& sizes, const GemmTiles& tiles, const HaloLayout& layout,
               const Target& target) {
  constexpr double kCycle = 1 / 1.75e9;
  const auto& [x, y, z] = layout.axes;
  const double run = tiles.halo->run;
  const double outputs = Real(tiles.halo->warp_columns / kOctet);
  const int64_t terms = x.taps * z.taps * layout.bundle_inputs;
  const int64_t slab_inputs = layout.bundles * layout.bundle_inputs;
  const int64_t warps_across = tiles.columns / tiles.halo->warp_columns;
  const int64_t fragments = CeilDiv(layout.runs, kFragmentRuns);
  const double turns = Real(CeilDiv(fragments, tiles.threads / kWarp / warps_across));

  // Of a warp's turn.
  const double products = run * outputs * Real(y.taps) * (Real(terms / 2) + Real(terms % 2) * 0.67);
  const double loads =
      Real(terms) * std::min(run * Real(y.taps),
                             (run - 1) * Real(y.stride) + Real((y.taps - 1) * y.dilation + 1));

  // Of a tile.
  const double units = Real(fragments * warps_across);
  const double vectors =
      Real(layout.tile_images * layout.reach[0] * layout.reach[1] * layout.reach[2] * slab_inputs);
  const double sums = Real(layout.runs * tiles.columns) * run;
  const bool is_channels_last = sizes.windows.channel_pitch == 1;
  const bool spans = layout.tile[0] == x.outputs;
  const double moving =
      vectors * (layout.fetches_vectors ? 2.6 + 8.6 / (run * Real(y.stride))
                                        : 45.0 / layout.pixel_width) +
      sums * (1 + sizes.epilogue + (sizes.planar ? 14.6 / layout.lanes : 2.2 / run));
  // Bytes that lie together in memory.
  const double read =
      Real(is_channels_last ? (layout.slabs == 1 ? layout.reach[0] : 1) * slab_inputs * kVectorBytes
                            : 2 * layout.reach[0] * (spans ? 8 : 1));
  const double written =
      2 * (sizes.planar ? Real(layout.tile[0]) * (spans ? run : 1)
                        : Real((layout.slabs == 1 ? layout.tile[0] : 1) * tiles.columns));

  // Its cycles.
  const double issue =
      0.27 * (units * (89 + loads / 2 + products + 4 * run * outputs) + moving / kWarp);
  const double banks = 1.9 * units * loads + sums * (layout.tile[0] % 8 == 0 ? 0.05 : 0.1) +
                       vectors * (layout.fetches_vectors ? 0.07
                                  : is_channels_last     ? 2.8
                                                         : 0.75 / layout.pixel_width);
  const double tensor = 2 * units * products;
  const double cache = vectors * (0.05 + 22 / read) + sums * (0.011 + 3.9 / written);
  const double waiting = layout.fetches_vectors
                             ? (tiles.stages == 1 ? 400 : 0)
                             : 1050 * std::ceil(vectors / layout.pixel_width / tiles.threads / 4);
  const double alone =
      1000 + waiting + turns * (112 + 4.6 * products) + 2.8 * moving / tiles.threads;

  const int64_t count = layout.CountTiles(sizes.windows.images);
  const int64_t blocks = layout.CountBlocks(sizes.windows.images);
  const double sharing = Real(CeilDiv(blocks, target.processors));
  const double waves = std::ceil(sharing / Real(layout.resident_blocks));
  const double rounds = Real(CeilDiv(count * layout.slabs, blocks));
  // Nothing fills the waits of a block that has a multiprocessor to itself.
  const double idling = rounds > 1 && sharing == waves ? 1.12 : 1;
  const double busy = rounds * idling * kCycle *
                      std::hypot(sharing * std::sqrt(issue * issue + banks * banks +
                                                     tensor * tensor + cache * cache),
                                 waves * alone);
  const double memory = 1.15 * sizes.bytes / target.bytes_per_second;
  const double weights = outputs * Real(terms * y.taps);
  return 1.4e-6 + sharing * (3.8 * weights * tiles.threads / kWarp + 0.25 * vectors) * kCycle +
         std::cbrt(busy * busy * busy + memory * memory * memory);
}

}  // namespace

HaloSizes HaloSizesOf(const GemmKernel& gemm) {
  const GemmSizes sizes = SizesOf(gemm);
  const Address& result = gemm.epilogue.stores.front().address;
  return {*gemm.windows, gemm.groups,    gemm.columns,
          sizes.bytes,   sizes.epilogue, StepAlong(result, 0) == 1 && StepAlong(result, 1) > 1};
}

HaloLayout::HaloLayout(const HaloSizes& sizes, const GemmTiles& tiles, const Target& target)
    : axes(ThreeAxes(sizes.windows)),
      tile{tiles.halo->width, tiles.halo->height, tiles.halo->planes},
      tile_images(tiles.halo->images) {
  const Im2col& windows = sizes.windows;
  const auto& [x, y, z] = axes;
  const int run = tiles.halo->run;
  for (size_t i = 0; i < axes.size(); ++i) {
    reach[i] = (tile[i] - 1) * axes[i].stride + (axes[i].taps - 1) * axes[i].dilation + 1;
  }
  const int64_t bands = tile[1] / run;
  runs = tile_images * tile[2] * bands * tile[0];

  const Bundle bundle(sizes);
  const int64_t slab_outputs = tiles.columns / kOctet;
  mixes_groups = bundle.groups > 1;
  bundle_inputs = bundle.inputs;
  bundle_outputs = bundle.outputs;
  bundles = slab_outputs / bundle.outputs;
  slabs = CeilDiv(bundle.count, bundles);

  const int64_t outer =
      windows.offset | (windows.images > 1 ? windows.image_pitch : 0) | z.pitch | y.pitch;
  fetches_vectors =
      windows.channel_pitch == 1 && (outer | x.pitch | windows.channels) % kOctet == 0;
  const int64_t tile_step = tile[0] < x.outputs ? tile[0] * x.stride : 0;
  pixel_width =
      x.pitch == 1 && (outer | windows.channel_pitch | x.size | tile_step) % 2 == 0 ? 2 : 1;
  // Whole rows are one run of pixels.
  lanes = static_cast<int>(std::gcd(4, tile[0] == x.outputs ? tile[0] * std::gcd(tile[1], y.outputs)
                                                            : std::gcd(tile[0], x.outputs)));

  // Any eight runs in a row start in different banks, even where they pass into the next band.
  const int64_t band_rows = run * y.stride;
  const int64_t slab_inputs = bundles * bundle_inputs;
  swizzle = fetches_vectors && kBankVectors % slab_inputs == 0 ? slab_inputs : 1;
  pixel_pitch = swizzle > 1 ? slab_inputs : slab_inputs | 1;
  row_pitch = RoundUp(reach[0], x.stride) * pixel_pitch;
  band_pitch = InBanksOf(tile[0] * pixel_pitch, band_rows * row_pitch, kBankVectors * swizzle);
  plane_pitch = InBanksOf(bands * tile[0] * pixel_pitch,
                          reach[1] / band_rows * band_pitch + reach[1] % band_rows * row_pitch,
                          kBankVectors * swizzle);

  const int64_t pixels = runs * run;
  const int64_t apart = std::has_single_bit<uint64_t>(slab_outputs) ? CeilDiv(8, slab_outputs) : 1;
  vector_pitch = 4 * InBanksOf(apart, pixels);
  sums_pitch =
      sizes.planar ? RoundUp(pixels, 8) + 4 : 4 * InBanksOf(4, slab_outputs * vector_pitch / 4);
  shared_bytes =
      tiles.stages * RoundUp(tile_images * reach[2] * plane_pitch, kBankVectors) * kVectorBytes +
      sums_pitch * (sizes.planar ? tiles.columns : 2) * SizeOf(DType::kF32);

  // A thread's sums and its epilogue's take turns at the same registers.
  const int64_t outputs = tiles.halo->warp_columns / kOctet;
  const int64_t registers =
      RoundUp(outputs * bundle_inputs * TapsOf(windows) + kSpareRegisters +
                  std::max<int64_t>(4 * run * outputs, fetches_vectors ? 16 : 32),
              8);
  // Each quarter of a multiprocessor has its own registers.
  const int64_t warps = 4 * (GpuTraits::kRegisters / 4 / kWarp / registers);
  resident_blocks =
      registers > kMostThreadRegisters
          ? 0
          : std::min(warps * kWarp / tiles.threads,
                     GpuTraits::Of(target).BlocksHeld(shared_bytes, tiles.threads, 1));
  most_walkers = std::max<int64_t>(resident_blocks * target.processors / slabs, 1);
}

int64_t HaloLayout::CountTiles(int64_t images) const {
  int64_t count = CeilDiv(images, tile_images);
  for (size_t i = 0; i < axes.size(); ++i) count *= CeilDiv(axes[i].outputs, tile[i]);
  return count;
}

int64_t HaloLayout::CountBlocks(int64_t images) const {
  return slabs * std::min(CountTiles(images), most_walkers);
}

double HaloSeconds(const HaloSizes& sizes, const GemmTiles& tiles, const Target& target) {
  return Seconds(sizes, tiles, HaloLayout(sizes, tiles, target), target);
}

std::vector<GemmTiles> RankHaloTiles(const HaloSizes& sizes, const Target& target) {
  const Im2col& windows = sizes.windows;
  double pixels = Real(windows.images);
  for (const Im2col::Axis& axis : windows.axes) {
    pixels *= Real(axis.outputs);
    const double reach =
        Real(axis.outputs) * Real(axis.stride) + Real(axis.taps) * Real(axis.dilation);
    if (reach + Real(axis.size + axis.padding) > kMostHaloCount || axis.stride > kOctet ||
        (axis.taps - 1) * axis.dilation > 1024) {
      return {};
    }
  }
  if (std::max({pixels, Real(windows.channels), Real(sizes.columns)}) > kMostHaloCount) return {};
  const std::vector<GemmTiles> slabs = PlausibleSlabs(sizes);
  if (slabs.empty()) return {};

  const Bundle bundle(sizes);
  const std::vector<HaloTile> boxes = PlausibleBoxes(sizes);
  std::vector<std::pair<double, GemmTiles>> timed;
  for (const GemmTiles& slab : slabs) {
    for (HaloTile box : boxes) {
      box.warp_columns = slab.halo->warp_columns;
      const int64_t fragments =
          CeilDiv(box.images * box.planes * box.height / box.run * box.width, kFragmentRuns);
      const int64_t products =
          box.run * box.warp_columns / kOctet * bundle.inputs * TapsOf(windows) / 2;
      if (products > kMostUnrolledProducts) continue;
      for (const int down : EvenParts(fragments, {1, 2, 4, 8})) {
        GemmTiles tiles = {.columns = slab.columns, .threads = slab.threads * down, .halo = box};
        if (tiles.threads > 512) break;
        for (tiles.stages = 1; tiles.stages <= 2; ++tiles.stages) {
          const HaloLayout layout(sizes, tiles, target);
          if (layout.resident_blocks == 0 || (tiles.stages > 1 && !layout.fetches_vectors)) break;
          timed.emplace_back(Seconds(sizes, tiles, layout, target), tiles);
        }
      }
    }
  }
  absl::c_stable_sort(timed, [](const auto& a, const auto& b) { return a.first < b.first; });
  std::vector<GemmTiles> ranked;
  ranked.reserve(timed.size());
  for (const auto& [seconds, tiles] : timed) ranked.push_back(tiles);
  return ranked;
}

std::string DescribeHaloTiles(const GemmTiles& tiles) {
  const HaloTile& box = *tiles.halo;
  return absl::StrCat(
      "halo tiles of ", box.images > 1 ? absl::StrCat(box.images, " images of ") : "",
      box.planes > 1 ? absl::StrCat(box.planes, " x ") : "", box.height, " x ", box.width,
      " pixels and ", tiles.columns, " columns, ", box.run, " x ", box.warp_columns, " at a time");
}

}  // namespace fusegraph::planner
