#include "fusegraph/io/safetensors.h"

#include <cstdint>
#include <filesystem>
#include <fstream>
#include <random>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "absl/status/status_matchers.h"
#include "absl/strings/str_cat.h"
#include "fusegraph/tests/io/scratch_folder.h"
#include "gmock/gmock.h"
#include "gtest/gtest.h"

namespace fusegraph {
namespace {

using namespace std::string_literals;
using testing::AllOf;
using testing::ElementsAre;
using testing::HasSubstr;
using testing::Key;
using testing::Pair;

std::string Length(uint64_t length) { return {reinterpret_cast<const char*>(&length), 8}; }

std::string File(std::string_view header, std::string_view data = "") {
  return absl::StrCat(Length(header.size()), header, data);
}

std::string Entry(std::string_view name, std::string_view dtype, std::string_view shape,
                  std::string_view offsets) {
  return absl::StrCat("\"", name, R"(":{"dtype":")", dtype, R"(","shape":)", shape,
                      R"(,"data_offsets":)", offsets, "}");
}

std::string FileOf(std::string_view entries, std::string_view data = "") {
  return File(absl::StrCat("{", entries, "}"), data);
}

Array Values(DType dtype, Dims dims, const std::vector<Scalar>& values) {
  return *Array::FromScalars(dtype, std::move(dims), values);
}

class SafetensorsTest : public ScratchFolderTest {
 protected:
  std::string ErrorOf(std::string_view bytes) const {
    SetContents(bytes);
    return std::string(ReadSafetensors(file()).status().message());
  }

  void AddShard(const std::string& file, const std::string& tensor) const {
    ABSL_ASSERT_OK(WriteSafetensors(folder() / file, {{{tensor, Values(DType::kI8, {}, {1})}}}));
  }

  void SetIndex(std::string_view weight_map) const {
    std::ofstream(folder() / "model.safetensors.index.json")
        << R"({"metadata": {"total_size": 2}, "weight_map": {)" << weight_map << "}}";
  }

  std::string ErrorOfFolder() const {
    return std::string(ReadSafetensors(folder()).status().message());
  }
};

TEST_F(SafetensorsTest, ReadsPaddingMetadataEscapesAndAnyOrder) {
  SetContents(File(R"({"__metadata__":{"format":"pt"},)"
                   R"("a\u00e9\n":{"shape":[2],"later":[{}],"data_offsets":[4,6],"dtype":"BOOL"},)"
                   R"("none":{"dtype":"F64","shape":[3,0],"data_offsets":[4,4]},)"
                   R"("":{"dtype":"F32","shape":[],"data_offsets":[0,4]}}    )",
                   "\0\0\xc0\x3f\7\0"s));
  const absl::StatusOr<Safetensors> read = ReadSafetensors(file());
  ABSL_ASSERT_OK(read);
  EXPECT_THAT(read->metadata, ElementsAre(Pair("format", "pt")));
  ASSERT_THAT(read->tensors, ElementsAre(Key(""), Key("aé\n"), Key("none")));
  EXPECT_THAT(read->tensors.at("").ToDoubles(), ElementsAre(1.5));
  EXPECT_THAT(read->tensors.at("aé\n").bytes(), ElementsAre(std::byte{1}, std::byte{0}));
  EXPECT_EQ(read->tensors.at("none").dims(), (Dims{3, 0}));
}

TEST_F(SafetensorsTest, WritesAlignedTensorsAndPlainBools) {
  ABSL_ASSERT_OK(
      WriteSafetensors(file(), {{{"a", *Array::FromBytes(DType::kBool, {}, {std::byte{9}})},
                                 {"b", Values(DType::kBF16, {1}, {1.0})}}}));
  EXPECT_EQ(Contents(), File(R"({"a":{"data_offsets":[2,3],"dtype":"BOOL","shape":[]},)"
                             R"("b":{"data_offsets":[0,2],"dtype":"BF16","shape":[1]}}    )",
                             "\x80\x3f\1"));
}

TEST_F(SafetensorsTest, RoundTripsEveryDTypeAndAnyName) {
  Safetensors written = {.metadata = {{"a \"key\"", "a\0value"s}}};
  for (const DType dtype : AllDTypes()) {
    written.tensors[absl::StrCat(dtype, "/\"\\\x1b\0猫"s)] = Values(dtype, {1, 3}, {0, 1, 100});
    written.tensors[absl::StrCat(dtype, " empty")] = Values(dtype, {0, 2}, {});
  }
  ABSL_ASSERT_OK(WriteSafetensors(file(), written));
  const absl::StatusOr<Safetensors> read = ReadSafetensors(file());
  ABSL_ASSERT_OK(read);
  EXPECT_EQ(read->metadata, written.metadata);
  ASSERT_EQ(read->tensors.size(), written.tensors.size());
  for (const auto& [name, array] : written.tensors) {
    EXPECT_EQ(read->tensors.at(name).dtype(), array.dtype());
    EXPECT_EQ(read->tensors.at(name).dims(), array.dims());
    EXPECT_EQ(read->tensors.at(name).ToDoubles(), array.ToDoubles());
  }

  ABSL_ASSERT_OK(WriteSafetensors(file(), {}));
  ABSL_EXPECT_OK(ReadSafetensors(file()));
}

TEST_F(SafetensorsTest, ANameTheFormatCannotHoldLeavesTheOldFile) {
  SetContents("old");
  EXPECT_THAT(WriteSafetensors(file(), {{{"__metadata__", Array()}}}).message(),
              HasSubstr("no tensor to be named"));
  EXPECT_THAT(WriteSafetensors(file(), {{{"\xff", Array()}}}).message(), HasSubstr("UTF-8"));
  EXPECT_EQ(Contents(), "old");
}

TEST_F(SafetensorsTest, AForeignDTypeMattersOnlyIfSelected) {
  EXPECT_THAT(ErrorOf(FileOf(Entry("scale", "F8_E8M0", "[1]", "[0,1]") + "," +
                                 Entry("w", "U8", "[1]", "[1,2]"),
                             "ab")),
              AllOf(HasSubstr(file().string()), HasSubstr("'scale' has the dtype F8_E8M0")));
  const absl::StatusOr<Safetensors> read =
      ReadSafetensors(file(), {.select = [](std::string_view name) { return name == "w"; }});
  ABSL_ASSERT_OK(read);
  ASSERT_THAT(read->tensors, ElementsAre(Key("w")));
  EXPECT_THAT(read->tensors.at("w").ToDoubles(), ElementsAre('b'));
}

TEST_F(SafetensorsTest, NamesWhatIsWrongWithAFile) {
  const std::string a = Entry("a", "U8", "[2]", "[0,2]");
  const std::pair<std::string, std::string> cases[] = {
      {"version https://git-lfs.github.com/spec/v1\n", "Git LFS pointer"},
      {"\x93NUMPY\1\0v\0{'descr'"s, "a .npy file"},
      {Length(~uint64_t{0}) + "{}", "not a safetensors file"},
      {File("[]"), "not an object"},
      {File("{} x"), "damaged at byte 4"},
      {FileOf(R"("a":3)"), "entry of tensor 'a'"},
      {FileOf(R"("a":{"dtype":"U8"})"), "'a' needs a dtype, a shape and two"},
      {FileOf(R"("a":{"dtype":8})"), "dtype of tensor 'a' is not text"},
      {FileOf(R"("a":{"x":)" + std::string(100'000, '[')), "nested too deeply"},
      {FileOf(R"("__metadata__":{"a":1})"), "text to text"},
      {FileOf(a + "," + a, "xx"), "'a' is listed twice"},
      {FileOf(a, "xxx"), "take 2 bytes, but 3 follow"},
      {FileOf(a + "," + Entry("b", "U8", "[2]", "[1,3]"), "xxx"), "'b' overlaps"},
      {FileOf(Entry("a", "U8", "[1]", "[1,2]"), "xx"), "belong to none"},
      {FileOf(Entry("a", "U8", "[1]", "[1,0]")), "ends before it begins"},
      {FileOf(Entry("a", "U8", "[-1]", "[0,0]")), "shape of tensor 'a'"},
      {FileOf(Entry("a", "U8", "[1.0]", "[0,1]"), "x"), "shape of tensor 'a'"},
      {FileOf(Entry("a", "U8", "[[1]]", "[0,1]"), "x"), "shape of tensor 'a'"},
      {FileOf(Entry("a", "F32", "[1000000000000]", "[0,1]"), "x"), "but it has 1"},
      {FileOf(Entry("a", "U8", "[1000000000000]", "[0,1000000000000]")), "truncated"},
      {FileOf(Entry("a", "U8", "[4294967296,4294967296]", "[0,0]")), "tensor 'a': "},
  };
  for (const auto& [bytes, cause] : cases) EXPECT_THAT(ErrorOf(bytes), HasSubstr(cause));
  EXPECT_EQ(ReadSafetensors(folder() / "absent").status().code(), absl::StatusCode::kNotFound);
}

TEST_F(SafetensorsTest, EveryCutIsTruncatedAndNoChangedByteReadsPastTheFile) {
  const std::string whole = FileOf(Entry("a", "I32", "[1,2]", "[0,8]"), "12345678");
  for (size_t size = 0; size < whole.size(); ++size) {
    EXPECT_THAT(ErrorOf(whole.substr(0, size)), HasSubstr("truncated")) << size;
  }
  std::mt19937 random(1);
  for (int trial = 0; trial < 500; ++trial) {
    std::string changed = whole;
    changed[random() % whole.size()] = whole[random() % whole.size()];
    SetContents(changed);
    if (const absl::StatusOr<Safetensors> read = ReadSafetensors(file()); read.ok()) {
      EXPECT_EQ(read->tensors.begin()->second.bytes().size(), 8) << changed;
    }
  }
}

TEST_F(SafetensorsTest, ReadsEveryShardOfAFolderWithNoIndex) {
  EXPECT_THAT(ErrorOfFolder(), HasSubstr("no *.safetensors file"));
  AddShard("1.safetensors", "a");
  AddShard("2.safetensors", "b");
  ABSL_ASSERT_OK(ReadSafetensors(folder()));
  EXPECT_THAT(ReadSafetensors(folder())->tensors, ElementsAre(Key("a"), Key("b")));
  AddShard("3.safetensors", "a");
  EXPECT_THAT(ErrorOfFolder(), HasSubstr("3.safetensors: tensor 'a' is in another shard too"));
}

TEST_F(SafetensorsTest, AnIndexSaysWhichShardsCount) {
  AddShard("1.safetensors", "a");
  AddShard("2.safetensors", "b");
  AddShard("consolidated.safetensors", "a");
  SetIndex(R"("a": "1.safetensors", "b": "2.safetensors")");
  ABSL_ASSERT_OK(ReadSafetensors(folder()));
  EXPECT_THAT(ReadSafetensors(folder())->tensors, ElementsAre(Key("a"), Key("b")));

  SetIndex(R"("c": "3.safetensors")");
  EXPECT_THAT(ErrorOfFolder(), HasSubstr("3.safetensors: cannot open"));
  SetIndex(R"("c": "1.safetensors")");
  EXPECT_THAT(ErrorOfFolder(), HasSubstr("lacks the tensor 'c'"));
  SetIndex(R"("a": "../1.safetensors")");
  EXPECT_THAT(ErrorOfFolder(), HasSubstr("not in its folder"));
}

}  // namespace
}  // namespace fusegraph
