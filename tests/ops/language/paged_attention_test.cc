#include <algorithm>
#include <cmath>
#include <cstdint>
#include <functional>
#include <numeric>
#include <optional>
#include <vector>

#include "fusegraph/ops/ops.h"
#include "fusegraph/tests/ops/layer_test.h"
#include "fusegraph/tests/support/naive_layers.h"

namespace fusegraph::test {
namespace {

using absl_testing::StatusIs;
using testing::HasSubstr;

class PagedAttentionTest : public LayerTest {
 protected:
  struct Batch {
    DType dtype;
    DType cached;
    Dims key_lengths;
    Dims query_lengths;
    bool is_ragged = true;
    std::optional<int64_t> window;
    int64_t page = 16;
    int64_t depth = 64;
    int64_t spare_queries = 0;
  };

  static constexpr int64_t kHeads = 4;
  static constexpr int64_t kGroups = 2;

  // Pages are dealt out backwards. All slots that no query sees hold NaN, and the table's entries
  // for pages of those are out of range.
  void ExpectRight(const Batch& batch) {
    const auto& [dtype, cached, key_lengths, query_lengths, is_ragged, window, page, depth, spare] =
        batch;
    const int64_t sequences = std::ssize(key_lengths);
    const int64_t pages = std::ranges::max(key_lengths) / page + 2;
    const auto is_seen = [&](int64_t sequence, int64_t slot) {
      const int64_t first_query = key_lengths[sequence] - query_lengths[sequence];
      return slot < key_lengths[sequence] && (!window || first_query - slot < *window);
    };
    const Array table = Tabulate(kI32, {sequences, pages}, [&](int64_t i) {
      const int64_t first = i % pages * page;
      const bool is_used = first < key_lengths[i / pages] &&
                           (is_seen(i / pages, first) ||
                            is_seen(i / pages, std::min(first + page, key_lengths[i / pages]) - 1));
      return is_used ? sequences * pages - 1 - i : -7;
    });
    const Dims whole = {sequences, kGroups, pages * page, depth};
    const Array keys = RandomReals(cached, whole, ++seed);
    const Array values = RandomReals(cached, whole, ++seed);
    const auto pool = [&](const Array& cache) {
      const Dims dims = {sequences * pages, kGroups, page, depth};
      return Input(Tabulate(cached, dims, [&](int64_t i) -> Scalar {
        const int64_t entry = sequences * pages - 1 - i / (kGroups * page * depth);
        const int64_t slot = entry % pages * page + i / depth % page;
        const int64_t group = entry / pages * kGroups + i / (page * depth) % kGroups;
        return is_seen(entry / pages, slot)
                   ? cache[(group * pages * page + slot) * depth + i % depth]
                   : kNan;
      }));
    };

    const int64_t tokens = std::accumulate(query_lengths.begin(), query_lengths.end(), spare);
    const Known queries = Real(dtype, {tokens, kHeads, depth});
    std::vector<Scalar> expected;
    for (int64_t sequence = 0; sequence < sequences; ++sequence) {
      const int64_t count = query_lengths[sequence];
      const int64_t offset = key_lengths[sequence] - count;
      const auto part = [](const Array& all, int64_t first, const Dims& dims) {
        return Tabulate(kF64, dims, [&](int64_t i) { return all[first + i]; });
      };
      const Dims own = {1, kGroups, pages * page, depth};
      const int64_t first = sequence * kGroups * pages * page * depth;
      const Array mask = Tabulate(kF64, {count, pages * page}, [&](int64_t i) {
        return window && offset + i / (pages * page) - i % (pages * page) >= *window ? -kInf : 0;
      });
      const Array y = naive::Attention(
          naive::Transpose(part(queries.values, std::ssize(expected), {1, count, kHeads, depth}),
                           {0, 2, 1, 3}),
          part(keys, first, own), part(values, first, own),
          {.scale = 0.5, .mask = mask, .offsets = {offset}, .lengths = {key_lengths[sequence]}});
      for (const double value : naive::Transpose(y, {0, 2, 1, 3}).ToDoubles())
        expected.emplace_back(value);
    }
    expected.resize(tokens * kHeads * depth, 0.0);

    PagedAttentionOptions options = {.scale = 0.5, .window = window};
    if (is_ragged) options.query_lengths = Lengths(query_lengths);
    Expect(PagedAttention(queries.tensor, pool(keys), pool(values), Input(table),
                          Lengths(key_lengths), options),
           dtype, MakeArray(kF64, queries.values.dims(), expected), {Roundings(dtype)});
  }

  Tensor Lengths(const Dims& lengths) {
    return Input(MakeVector(kI64, {lengths.begin(), lengths.end()}));
  }

  absl::Status ErrorOf(const Tensor& y) {
    Output("y", y);
    const absl::StatusOr<Graph> graph = builder().Build();
    absl::Status status =
        graph.ok() ? RunGraph(device(), *graph, inputs()).status() : graph.status();
    Reset();
    return status;
  }

  uint64_t seed = 100;
};
FG_TEST_ON_EVERY_DEVICE(PagedAttentionTest);

TEST_P(PagedAttentionTest, Decoding) {
  ExpectRight({kBF16, kBF16, {1, 16, 17, 600}, {1, 1, 1, 1}, false});
  ExpectRight({kF16, kF16, {70, 9}, {3, 3}, false, {}, 5, 24});
  ExpectRight({kF32, kF32, {130, 2}, {1, 1}, false, {}, 1, 16});
}

TEST_P(PagedAttentionTest, PrefillAndDecodingInOneBatch) {
  ExpectRight({kF16, kF16, {200, 70, 9, 33, 40, 5}, {1, 70, 0, 32, 33, 1}, true, {}, 16, 32, 3});
  ExpectRight({kF32, kF32, {50, 7}, {40, 1}, true, {}, 8, 16});
}

TEST_P(PagedAttentionTest, Windows) {
  ExpectRight({kBF16, kBF16, {500, 20, 333}, {1, 1, 1}, false, 100});
  ExpectRight({kF16, kF16, {300, 90}, {45, 1}, true, 37, 16, 32});
  ExpectRight({kF32, kF32, {250, 90}, {40, 1}, true, 70, 16, 16});
  ExpectRight({kF16, kF16, {420}, {300}, false, 150, 16, 32});
}

TEST_P(PagedAttentionTest, Float8Caches) {
  ExpectRight({kBF16, kF8E4M3, {300, 40}, {1, 1}, false, {}, 16, 128});
  ExpectRight({kF16, kF8E5M2, {90, 40}, {35, 1}, true, {}, 16, 32});
  ExpectRight({kF16, kF8E4M3, {20}, {1}, false, {}, 16, 24});
  ExpectRight({kF32, kF8E4M3, {100}, {2}, false, {}, 16, 16});
}

TEST_P(PagedAttentionTest, UpdatesWriteTheirSlotsAlone) {
  const Array before = RandomIntegers(kF8E4M3, {3, 2, 4, 8}, 1, -4, 4);
  const Known entries = Whole(kF16, {5, 2, 8});
  const Dims slots = {11, -1, 0, 6, -5};
  const Array after = Tabulate(kF8E4M3, before.dims(), [&](int64_t i) {
    const int64_t token = std::ranges::find(slots, i / 64 * 4 + i / 8 % 4) - slots.begin();
    return token < 5 ? entries.values[(token * 2 + i / 32 % 2) * 8 + i % 8] : before[i];
  });
  const Tensor pool = Input("pool", before);
  builder().Assign(pool, UpdatePages(pool, entries.tensor, Lengths(slots)));
  // These two cannot be done in place.
  Output("copy", UpdatePages(Input(before), entries.tensor, Lengths(slots)));
  const Tensor read = Input("read", before);
  const Tensor updated = UpdatePages(read, entries.tensor, Lengths(slots));
  builder().Assign(read, updated);
  Output("change", Sub(updated, read, {.output_dtype = kF32}));

  Arrays out = RunAtEveryLevel();
  for (const char* name : {"pool", "copy", "read"}) EXPECT_THAT(out[name], ArrayIs(after)) << name;
  EXPECT_THAT(out["change"],
              ArrayNear(naive::Cast(naive::Map(after, before, std::minus()), kF32), {}));
}

TEST_P(PagedAttentionTest, BadTablesLengthsAndSlotsAreErrors) {
  const auto attend = [&](int page, const Dims& keys, const Dims& queries) {
    const Tensor pool = Input(Filled(kF16, {4, 1, 2, 8}, 1));
    return ErrorOf(PagedAttention(Input(Filled(kF16, {3, 1, 8}, 1)), pool, pool,
                                  Input(MakeArray(kI32, {2, 2}, {0, page, 2, 3})), Lengths(keys),
                                  {.query_lengths = Lengths(queries)}));
  };
  const auto is_error = [](const char* text) {
    return StatusIs(absl::StatusCode::kOutOfRange, HasSubstr(text));
  };
  ABSL_EXPECT_OK(attend(4, {2, 4}, {2, 1}));
  EXPECT_THAT(attend(4, {3, 4}, {2, 1}), is_error("page 4 is out of range"));
  EXPECT_THAT(attend(1, {5, 4}, {2, 1}), is_error("key length 5"));
  EXPECT_THAT(attend(1, {4, 4}, {2, 2}), is_error("the sum of the query lengths 4"));

  const Tensor pool = Input(Filled(kF16, {4, 1, 2, 8}, 1));
  EXPECT_THAT(ErrorOf(UpdatePages(pool, Input(Filled(kF16, {1, 1, 8}, 1)), Lengths({8}))),
              is_error("slot 8"));
}

}  // namespace
}  // namespace fusegraph::test
