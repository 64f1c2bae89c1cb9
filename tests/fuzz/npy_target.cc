#include <bit>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/status_macros.h"
#include "fusegraph/io/npy.h"
#include "fusegraph/tests/fuzz/mutations.h"
#include "fusegraph/tests/fuzz/target.h"

namespace fusegraph::fuzz {
namespace {

constexpr std::string_view kNpyWords[] = {
    "descr", "fortran_order", "shape", "True", "False", "b1", "i4", "f8", "V2", ">", "|", "u",
    "L",     "1, ",           "0, ",   "\"",   "\n"};

WriteNpyOptions RandomNpyOptions(Dice& dice) {
  return {.fortran_order = dice.OneIn(2),
          .byte_order = dice.Of({std::endian::little, std::endian::big}),
          .version = 1 + dice.Below(3),
          .bf16_as_f32 = true};
}

class NpyTarget : public FuzzTarget {
 public:
  std::vector<std::string> Seeds() const override {
    Dice dice(0);
    std::vector<std::string> seeds;
    for (const DType dtype : AllDTypes()) seeds.push_back(RandomFile(dtype, dice));
    std::erase(seeds, "");  // Of the dtypes that NumPy lacks.
    return seeds;
  }

  // Changes the header's text, and keeps its length right.
  std::string Mutate(std::string input, Dice& dice) const override {
    constexpr size_t kVersionAt = 6, kLengthAt = 8;
    if (input.size() < 16 || dice.OneIn(16)) return RandomFile(dice.Of(AllDTypes()), dice);
    const size_t width = input[kVersionAt] == 1 ? 2 : 4;
    const size_t length = FromLittleEndian(input.substr(kLengthAt, width));
    std::string text = input.substr(kLengthAt + width, length);
    text.erase(text.find_last_not_of(" \n") + 1);
    text = MutateText(text, kNpyWords, dice);
    return input.replace(kLengthAt, width + length, ToLittleEndian(text.size(), width) + text);
  }

  absl::StatusOr<Verdict> Check(std::string_view input) const override {
    const absl::StatusOr<Array> array = ReadNpy(scratch_.Write("input", input));
    if (!array.ok()) return JudgeRefusal(array.status(), input);
    if (array->bytes().size() > input.size()) return Fault("the array is larger than its file");
    Dice dice(input.size());
    ABSL_RETURN_IF_ERROR(WriteNpy(scratch_ / "copy", *array, RandomNpyOptions(dice)));
    ABSL_ASSIGN_OR_RETURN(const Array copy, ReadNpy(scratch_ / "copy"));
    if (!AreIdentical(*array, copy)) return Fault("it changes when it is written and read again");
    return Verdict::kAccepted;
  }

 private:
  std::string RandomFile(DType dtype, Dice& dice) const {
    const Array array = RandomArray(dtype, dice);
    const absl::Status status = WriteNpy(scratch_ / "random", array, RandomNpyOptions(dice));
    return status.ok() ? scratch_.Read("random") : "";
  }

  Scratch scratch_;
};

}  // namespace

std::unique_ptr<FuzzTarget> NewNpyTarget() { return std::make_unique<NpyTarget>(); }

}  // namespace fusegraph::fuzz
