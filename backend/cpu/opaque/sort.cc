#include <algorithm>
#include <cstdint>
#include <limits>
#include <string>
#include <type_traits>

#include "fusegraph/backend/cpu/opaque/opaque_kernels.h"

namespace fusegraph::cpu {
namespace {

using ir::SortChunks;
using planner::OpaqueStep;

// A key and its position, which compare as one number.
template <typename Key>
struct Item {
  using Wide = std::conditional_t<sizeof(Key) == 4, int64_t, __int128_t>;
  static constexpr Wide kUnit = Wide{1} << 32;

  static Wide Of(Key key, int32_t position) { return key * kUnit + position; }
  static Key KeyOf(Wide item) { return static_cast<Key>(item >> 32); }
  static int32_t PositionOf(Wide item) { return static_cast<int32_t>(item); }
};

int64_t ChunkOf(const OpaqueStep& step) { return std::stoll(step.call.attributes); }

const Dims& ResultDims(const OpaqueStep& step) {
  return (step.results[0] ? step.results[0] : step.results[1])->dims;
}

// Whenever the candidates fill up, a selection drops all but the least. Few later keys then pass
// the greatest of those.
template <typename Key>
void SortChunk(const OpaqueStep& step, backend::Addresses addresses, int64_t unit) {
  using Wide = Item<Key>::Wide;
  const int64_t length = step.operands[0].dims[1];
  const int64_t chunk = ChunkOf(step);
  const int64_t chunks = ResultDims(step)[1];
  const int64_t kept = ResultDims(step)[2];
  const int64_t row = unit / chunks * length;
  const int64_t begin = unit % chunks * chunk;
  const Key* keys = ElementsOf<Key>(step.operands[0], addresses) + row;
  const int32_t* positions =
      step.operands.size() > 1 ? ElementsOf<int32_t>(step.operands[1], addresses) + row : nullptr;

  const int64_t room = SortChunks::CandidatesOf(chunk, kept);
  Wide* const first = static_cast<Wide*>(addresses[*step.scratch]) + unit * room;
  Wide* last = first;
  const Wide filler =
      Item<Key>::Of(std::numeric_limits<Key>::max(), std::numeric_limits<int32_t>::max());
  // Padding and masked keys are the greatest, and are in order as they stand.
  Wide threshold =
      positions != nullptr ? filler : Item<Key>::Of(std::numeric_limits<Key>::max(), 0);
  const int64_t end = std::min(begin + chunk, length);
  const auto select = [&] {
    std::nth_element(first, first + kept - 1, last);
    threshold = first[kept - 1];
    last = first + kept;
  };
  for (int64_t i = begin; i < end; ++i) {
    const Wide item =
        Item<Key>::Of(keys[i], positions != nullptr ? positions[i] : static_cast<int32_t>(i));
    if (item >= threshold) continue;
    if (last == first + room) select();
    *last++ = item;
  }
  if (last > first + kept) select();
  std::sort(first, last);
  for (int64_t i = begin; positions == nullptr && i < end && last < first + kept; ++i) {
    if (keys[i] == std::numeric_limits<Key>::max())
      *last++ = Item<Key>::Of(keys[i], static_cast<int32_t>(i));
  }
  std::fill(last, first + kept, filler);

  if (const auto& result = step.results[SortChunks::kKeys]) {
    std::transform(first, first + kept, ElementsOf<Key>(*result, addresses) + unit * kept,
                   Item<Key>::KeyOf);
  }
  if (const auto& result = step.results[SortChunks::kPositions]) {
    std::transform(first, first + kept, ElementsOf<int32_t>(*result, addresses) + unit * kept,
                   Item<Key>::PositionOf);
  }
}

}  // namespace

const OpaqueKernel kSortChunks = {
    SortChunks::kName,
    [](const OpaqueStep& step) { return ResultDims(step)[0] * ResultDims(step)[1]; },
    [](const OpaqueStep& step, backend::Addresses addresses, int64_t unit) {
      (step.operands[0].dtype == DType::kI32 ? SortChunk<int32_t>
                                             : SortChunk<int64_t>)(step, addresses, unit);
    }};

}  // namespace fusegraph::cpu
