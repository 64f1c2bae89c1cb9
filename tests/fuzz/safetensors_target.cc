// An input is a file, or, if it starts as JSON with a key does, the index of a folder of shards.

#include <algorithm>
#include <map>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/status_macros.h"
#include "fusegraph/io/safetensors.h"
#include "fusegraph/io/safetensors_header.h"
#include "fusegraph/tests/fuzz/mutations.h"
#include "fusegraph/tests/fuzz/target.h"

namespace fusegraph::fuzz {
namespace {

constexpr std::string_view kSafetensorsWords[] = {
    "__metadata__", "dtype", "shape", "data_offsets", "weight_map", "BOOL",    "I32",
    "F8_E4M3",      "null",  "{}",    "1,",           "0,",         "\\u0000", "\\u001b",
    "\\ud800",      "\\n",   "../",   "\"x\":[{}],",  "skipped"};

constexpr std::string_view kIndex =
    R"({"metadata": {"total_size": 9}, "weight_map": {"a0": "a.safetensors", )"
    R"("a1": "a.safetensors", "b0": "b.safetensors"}})";

bool IsIndex(std::string_view input) { return input.starts_with("{\""); }

bool HoldTheSame(const Safetensors& a, const Safetensors& b) {
  return a.metadata == b.metadata &&
         std::ranges::equal(a.tensors, b.tensors, [](const auto& x, const auto& y) {
           return x.first == y.first && AreIdentical(x.second, y.second);
         });
}

class SafetensorsTarget : public FuzzTarget {
 public:
  SafetensorsTarget() {
    Dice dice(0);
    scratch_.Write("shards/a.safetensors", RandomFile("a", 2, dice));
    scratch_.Write("shards/b.safetensors", RandomFile("b", 1, dice));
    scratch_.Write("shards/c.safetensors", RandomFile("a", 1, dice));
  }

  std::vector<std::string> Seeds() const override {
    Dice dice(1);
    std::vector<std::string> seeds = {std::string(kIndex)};
    for (const int count : {0, 1, 1, 2, 3, 5}) seeds.push_back(RandomFile("é.w", count, dice));
    return seeds;
  }

  // Changes the JSON, and keeps its length right.
  std::string Mutate(std::string input, Dice& dice) const override {
    constexpr size_t kWidth = 8;
    if (IsIndex(input)) return MutateText(input, kSafetensorsWords, dice);
    if (input.size() < kWidth || dice.OneIn(16)) return RandomFile("w", dice.Below(4), dice);
    const std::string json = input.substr(kWidth, FromLittleEndian(input.substr(0, kWidth)));
    const std::string changed = MutateText(json, kSafetensorsWords, dice);
    return input.replace(0, kWidth + json.size(), ToLittleEndian(changed.size(), kWidth) + changed);
  }

  absl::StatusOr<Verdict> Check(std::string_view input) const override {
    if (IsIndex(input)) return CheckIndex(input);
    const auto select = [](std::string_view name) { return !name.ends_with("skipped"); };
    const absl::StatusOr<Safetensors> contents =
        ReadSafetensors(scratch_.Write("input", input), {.select = select});
    if (!contents.ok()) return JudgeRefusal(contents.status(), input);

    size_t bytes = 0;
    for (const auto& [name, array] : contents->tensors) bytes += array.bytes().size();
    if (bytes > input.size()) return Fault("the tensors are larger than their file");
    ABSL_RETURN_IF_ERROR(WriteSafetensors(scratch_ / "copy", *contents));
    ABSL_ASSIGN_OR_RETURN(const Safetensors copy, ReadSafetensors(scratch_ / "copy"));
    if (!HoldTheSame(*contents, copy)) return Fault("it changes when it is written and read again");
    return Verdict::kAccepted;
  }

 private:
  absl::StatusOr<Verdict> CheckIndex(std::string_view input) const {
    const auto promised =
        io::ParseSafetensorsIndex(input).value_or(std::map<std::string, std::string>());
    for (const auto& [name, file] : promised) {
      if (!Scratch::Confines(file)) return Verdict::kRefused;
    }
    scratch_.Write("shards/model.safetensors.index.json", input);
    const absl::StatusOr<Safetensors> contents = ReadSafetensors(scratch_ / "shards");
    if (!contents.ok()) return JudgeRefusal(contents.status(), input);
    for (const auto& [name, file] : promised) {
      if (!contents->tensors.contains(name)) return Fault("a tensor of the index is missing");
      if (!file.ends_with(".safetensors")) return Fault("a shard is read under another name");
    }
    return Verdict::kAccepted;
  }

  std::string RandomFile(std::string_view stem, int count, Dice& dice) const {
    Safetensors contents;
    if (dice.OneIn(2)) contents.metadata = {{"format", "pt"}};
    for (int i = 0; i < count; ++i) {
      contents.tensors[absl::StrCat(stem, i)] = RandomArray(dice.Of(AllDTypes()), dice);
    }
    return WriteSafetensors(scratch_ / "random", contents).ok() ? scratch_.Read("random") : "";
  }

  Scratch scratch_;
};

}  // namespace

std::unique_ptr<FuzzTarget> NewSafetensorsTarget() { return std::make_unique<SafetensorsTarget>(); }

}  // namespace fusegraph::fuzz
