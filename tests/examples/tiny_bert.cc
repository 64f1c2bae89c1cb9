#include "fusegraph/tests/examples/tiny_bert.h"

#include <random>
#include <string_view>

#include "absl/strings/str_cat.h"
#include "fusegraph/tests/onnx/model_text.h"

namespace fusegraph::test {
namespace {

constexpr std::string_view kSignature = R"(
    (int64[batch, length] input_ids, int64[batch, length] attention_mask,
     int64[batch, length] token_type_ids) => (last_hidden_state))";

constexpr std::string_view kLiterals = R"(
    float one = {1}, float lowest = {-3.4028235e38}, float root = {4}, int64[1] first = {0},
    int64[2] middle = {1, 2}, int64[4] split = {0, 0, -1, 16}, int64[3] joined = {0, 0, -1})";

constexpr std::string_view kNodes = R"({
    count = Shape<start = 1>(input_ids)
    places = Slice(positions, first, count)
    word = Gather(words, input_ids)
    kind = Gather(kinds, token_type_ids)
    unplaced = Add(word, kind)
    placed = Add(unplaced, places)
    x = LayerNormalization(placed, gain, shift)

    mask_4d = Unsqueeze(attention_mask, middle)
    seen = Cast<to = 1>(mask_4d)
    unseen = Sub(one, seen)
    penalty = Mul(unseen, lowest)

    q0 = MatMul(x, query)
    k0 = MatMul(x, key)
    v0 = MatMul(x, value)
    q1 = Reshape(q0, split)
    k1 = Reshape(k0, split)
    v1 = Reshape(v0, split)
    q = Transpose<perm = [0, 2, 1, 3]>(q1)
    k = Transpose<perm = [0, 2, 3, 1]>(k1)
    v = Transpose<perm = [0, 2, 1, 3]>(v1)
    products = MatMul(q, k)
    scores = Div(products, root)
    masked = Add(scores, penalty)
    weights = Softmax(masked)
    heads = MatMul(weights, v)
    side_by_side = Transpose<perm = [0, 2, 1, 3]>(heads)
    context = Reshape(side_by_side, joined)
    attended = MatMul(context, out)
    sum = Add(attended, x)
    y = LayerNormalization(sum, gain, shift)

    wide = MatMul(y, up)
    active = Gelu(wide)
    narrow = MatMul(active, down)
    total = Add(narrow, y)
    last_hidden_state = LayerNormalization(total, gain, shift)
})";

}  // namespace

std::string TinyBert() {
  std::string initializers(kLiterals);
  std::minstd_rand generator;
  const auto add = [&](std::string_view name, int rows, int columns, double mean = 0) {
    absl::StrAppend(&initializers, ", float[", rows == 1 ? "" : absl::StrCat(rows, ", "), columns,
                    "] ", name, " = {");
    for (int i = 0; i < rows * columns; ++i) {
      absl::StrAppend(&initializers, i == 0 ? "" : ",", mean + (generator() % 501 / 1e3 - 0.25));
    }
    initializers += "}";
  };
  add("words", kBertVocabulary, kBertWidth);
  add("kinds", 2, kBertWidth);
  add("positions", kBertPositions, kBertWidth);
  add("gain", 1, kBertWidth, 1);
  add("shift", 1, kBertWidth);
  for (const char* name : {"query", "key", "value", "out", "up", "down"}) {
    add(name, kBertWidth, kBertWidth);
  }
  return ModelBytes(absl::StrCat(kSignature, " <", initializers, "> ", kNodes));
}

}  // namespace fusegraph::test
