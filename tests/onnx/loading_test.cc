#include <sys/stat.h>

#include <cstdint>
#include <filesystem>
#include <fstream>
#include <string>

#include "absl/strings/escaping.h"
#include "absl/strings/str_cat.h"
#include "fusegraph/graph/ir/dag.h"
#include "fusegraph/tests/io/scratch_folder.h"
#include "tests/onnx/onnx_test.h"

namespace fusegraph::test {
namespace {

namespace fs = std::filesystem;
using testing::ElementsAre;
using testing::Field;

constexpr std::string_view kScale =
    "(float[2] x) => (float[2] y) <float[2] w = {3, 4}> { y = Mul(x, w) }";
constexpr std::string_view kLfsPointer =
    "version https://git-lfs.github.com/spec/v1\noid sha256:0123\nsize 90000000\n";

TEST(OnnxLoadingTest, DescribesItsArguments) {
  FG_ASSERT_OK_AND_ASSIGN(model, ModelOf(R"(
      (float[batch, 4, ?] x, int64[1] k, float[] like, float[4] w) => (float[batch, n] y, like)
      <float[4] w = {1, 2, 3, 4}> {
        dims = Shape <end = 1> (like)
        target = Concat <axis = 0> (dims, k)
        flat = Reshape(x, target)
        y = Mul(flat, w)
      })"));
  ASSERT_EQ(model.inputs().size(), 3);
  EXPECT_EQ(model.inputs()[0].ToString(), "x: f32[batch, 4, ?]");
  EXPECT_EQ(model.inputs()[2].ToString(), "like: f32[...]");
  const auto decides = [](bool value) { return Field(&OnnxArgument::decides_shape, value); };
  EXPECT_THAT(model.inputs(), ElementsAre(decides(false), decides(true), decides(false)));
  EXPECT_THAT(model.optional_inputs(), ElementsAre(Field(&OnnxArgument::name, "w")));
  EXPECT_THAT(model.outputs(), ElementsAre(Field(&OnnxArgument::graph_name, "y"),
                                           Field(&OnnxArgument::graph_name, "like:out")));
}

TEST(OnnxLoadingTest, ListsEveryUnsupportedOperatorBeforeAnyOtherFault) {
  EXPECT_THAT(ModelOf(R"((float[2] x) => (y) <string[1] scale = {"a"}> {
                [first] a = ImageDecoder(x)
                b = ImageDecoder(a)
                c = Relu(b)
                [custom] d = com.example.Relu(c)
                y = StringSplit(d)
              })"),
              FailsWith("unsupported operators: ImageDecoder (node 'first' and 1 more), "
                        "StringSplit (the node that gives 'y'), com.example.Relu (node 'custom')"));
}

TEST(OnnxLoadingTest, TakesOpsets7To27) {
  for (int opset = 7; opset <= 27; ++opset) ABSL_EXPECT_OK(GraphOf(kScale, {}, opset));
  EXPECT_THAT(ModelOf(kScale, 6), FailsWith("opset 6", "7 to 27"));
  ABSL_EXPECT_OK(GraphOf("(bool[2] x) => (y) { y = Not(x) }", {}, 1));  // It has never changed.
  EXPECT_THAT(ModelOf(kScale, 28), FailsWith("opset 28", "7 to 27"));
  EXPECT_THAT(ModelOf("(float x) => (y) { y = Gelu(x) }", 19), FailsWith("came with opset 20"));
}

TEST(OnnxLoadingTest, NamesWhatIsWrongWithAnOldNode) {
  const std::pair<std::string_view, std::string_view> faults[] = {
      {"Clip(x, x)", "Clip takes one input before opset 11"},
      {"Clip <min = 1> (x)", "'min' must be a float"},
      {"Pad(x)", "'pads' is missing"},
      {"Slice <starts = [0]> (x)", "'ends' is missing"},
      {"Slice <starts = 0, ends = [1]> (x)", "'starts' must be a list of integers"},
  };
  for (const auto& [node, message] : faults) {
    EXPECT_THAT(ModelOf(absl::StrCat("(float[2] x) => (y) { y = ", node, " }"), 9),
                FailsWith(message));
  }
  EXPECT_THAT(GraphOf("(float[2] x) => (y) { y = Clip <min = 1.0> (x) }", {}, 11),
              FailsWith("'min' is unknown"));
}

constexpr std::string_view kSparse = R"(
    sparse_initializer { values { name: "sparse" data_type: 1 dims: 1 float_data: 1 }
                         indices { data_type: 7 dims: 1 int64_data: 0 } dims: 4 })";

TEST(OnnxLoadingTest, WhatNoOutputNeedsMayBeOfAnyKind) {
  FG_ASSERT_OK_AND_ASSIGN(model, OnnxModel::Parse(ModelBytes(R"(
      (float[2] x, string[1] words, seq(float) list, complex64[1] counts, bool flag, float[1] broken)
          => (y)
      <complex64[1] counts = {1, 0}, string[1] labels = {"a"}, float[1] broken = {1, 2}> {
        y = Relu(x)
        found = NonZero(y)
        custom = com.example.Decode(found, words, labels, sparse, undefined)
        text = Constant <value_string = "a"> ()
        misused = Add(x)
        cycle = Neg(cycle)
        chosen = If(flag) <then_branch = a () => (p) { p = Neg(y) },
                           else_branch = b () => (q) { q = Identity(custom) }>
      })",
                                                             21, kSparse)));
  const auto is = [](const std::string& name, bool unused) {
    return testing::AllOf(Field(&OnnxArgument::name, name),
                          Field(&OnnxArgument::is_unused, unused));
  };
  EXPECT_THAT(model.inputs(), ElementsAre(is("x", false), is("flag", true)));
  EXPECT_THAT(model.optional_inputs(), ElementsAre(is("broken", true)));
  FG_ASSERT_OK_AND_ASSIGN(graph, model.ToGraph());
  EXPECT_THAT(graph.arguments(),
              ElementsAre(Field(&Argument::name, "x"), Field(&Argument::name, "flag"),
                          Field(&Argument::name, "y")));
  EXPECT_THAT(OnnxModel::Parse(ModelBytes("() => (sparse) {}", 21, kSparse)),
              FailsWith("initializer 'sparse': sparse tensors are not supported"));
}

TEST(OnnxLoadingTest, ALongNameKeepsBothItsEnds) {
  const std::string name = absl::StrCat("first", std::string(1000, 'x'), "last");
  const absl::Status status = ModelOf(absl::StrCat("() => (", name, ") {}")).status();
  EXPECT_THAT(status, FailsWith("'firstx", "x...x", "xlast'"));
  EXPECT_LT(status.message().size(), 300);
}

TEST(OnnxLoadingTest, SaysWhatElseAFileIs) {
  EXPECT_THAT(OnnxModel::Parse(""), FailsWith("empty"));
  EXPECT_THAT(OnnxModel::Parse(kLfsPointer), FailsWith("Git LFS pointer"));
  EXPECT_THAT(OnnxModel::Parse("<html>404</html>"), FailsWith("not an ONNX model"));
}

TEST(OnnxLoadingTest, CallsEveryPrefixOfAModelTruncated) {
  const std::string bytes = ModelBytes(kScale);
  for (size_t size = 1; size < bytes.size(); ++size) {
    EXPECT_THAT(OnnxModel::Parse(bytes.substr(0, size)), FailsWith("truncated")) << size;
  }
}

TEST(OnnxLoadingTest, SurvivesAnyChangedByte) {
  const std::string bytes = ModelBytes(R"(
      (float[1, 2, 4] x) => (y)
      <int64[2] pads = {1, 1}, int64[1] axes = {-1}, float[2, 2, 1] w = {1, 2, 3, 4}> {
        padded = Pad(x, pads, , axes)
        mixed = Conv <strides = [2]> (padded, w)
        pooled, at = MaxPool <kernel_shape = [2]> (mixed)
        a, b = Split <axis = 1, num_outputs = 2> (pooled)
        dims = Shape(at)
        y = Expand(b, dims)
      })");
  int imported = 0;
  int refused = 0;
  for (size_t at = 0; at < bytes.size(); ++at) {
    for (const char flip : {'\x01', '\x04', '\x80'}) {
      std::string damaged = bytes;
      damaged[at] ^= flip;
      const absl::StatusOr<OnnxModel> model = OnnxModel::Parse(damaged);
      ++(model.ok() && model->ToGraph().ok() ? imported : refused);
    }
  }
  EXPECT_GT(imported, 0);
  EXPECT_GT(refused, imported);
}

TEST(OnnxLoadingTest, NamesWhatIsInconsistent) {
  const std::pair<std::string_view, std::string_view> faults[] = {
      {"(float x) => (y) { [n] y = Add(x, z) }", "node 'n' reads 'z', which nothing defines"},
      {"(float x) => (z) { y = Relu(x) }", "output 'z': nothing defines it"},
      {"(float x) => (y) { y = Relu(x) y = Abs(x) }", "'y' is defined twice"},
      {"(float x) => (x) { x = Relu(x) }", "'x' is defined twice"},
      {"(float x, float x) => (y) { y = Relu(x) }", "input 'x': it is listed twice"},
      {"(float x) => (y) { [n] y = Add(x, z) z = Relu(y) }", "cycle, at or before node 'n'"},
      {"(float x) => (y) { y = Add(x) }", "Add cannot take 1 inputs"},
      {"(float x) => (y) { y = Add(, x) }", "Add needs its input 0"},
      {"(float x) => (y) { y, z = Relu(x) }", "Relu cannot give 2 outputs"},
      {"(float x) => () { y = Relu(x) }", "no outputs"},
      {"(complex64 x) => (y) { y = Abs(x) }",
       "input 'x': the element type complex64 is not supported"},
      {"(seq(float) x) => (y) { y = Identity(x) }", "only tensors"},
      {"(int32 w) => (w) <float w = {1}> {}", "declared as i32, but its initializer is f32"},
      {"() => (w) <float[3] w = {1, 2}> {}", "f32[3] takes 12 bytes, but the model holds 8"},
      {"() => (w) <float[1000000, 1000000] w = {1}> {}", "takes 4000000000000 bytes"},
      {"() => (w) <float[4294967296, 4294967296] w = {1}> {}", "overflows the limit"},
      {R"(() => (y) { y = Constant <value_string = "a"> () })", "'value_string' is not supported"},
  };
  for (const auto& [text, message] : faults) EXPECT_THAT(ModelOf(text), FailsWith(message)) << text;
}

TEST(OnnxLoadingTest, KeepsAMessageOnOneLine) {
  const std::string patch = R"(node { name: "a\nb\033[2J" op_type: "Foo" output: "z" }
                               output { name: "z" })";
  EXPECT_THAT(OnnxModel::Parse(ModelBytes(kScale, 21, patch)), FailsWith(R"('a\nb\x1b[2J')"));
}

TEST(OnnxLoadingTest, ReadsElementsFromEveryField) {
  const std::string patch = R"(
      initializer { name: "raw" data_type: 6 dims: 2 raw_data: "\1\0\0\0\377\377\377\377" })";
  FG_ASSERT_OK_AND_ASSIGN(model, OnnxModel::Parse(ModelBytes(R"(
      () => (half, small, flags, wide, raw, ints, floats)
      <float16[2] half = {15360, 49152}, int8[2] small = {-1, 2}, bool[2] flags = {0, 1},
       double[2] wide = {0.1, 2}> {
        ints = Constant <value_ints = [5, 6]> ()
        floats = Constant <value_floats = [0.5, 1.5]> ()
      })",
                                                             21, patch)));
  FG_ASSERT_OK_AND_ASSIGN(graph, model.ToGraph());
  EXPECT_THAT(
      ir::DagOf(graph).constants,
      ElementsAre(ValuesAre({1, -2}), ValuesAre({-1, 2}), ValuesAre({0, 1}), ValuesAre({0.1, 2}),
                  ValuesAre({1, -1}), ValuesAre({5, 6}), ValuesAre({0.5, 1.5})));
}

class OnnxFileTest : public ScratchFolderTest {
 protected:
  fs::path Write(const fs::path& name, std::string_view bytes) const {
    fs::create_directories((folder() / name).parent_path());
    std::ofstream(folder() / name, std::ios::binary) << bytes;
    return folder() / name;
  }

  // A model that gives a u8[`size`] of external data.
  static std::string External(std::string_view location, std::string_view offset = "0",
                              int64_t size = 2) {
    return ModelBytes("() => (w) {}", 21, Initializer("w", location, offset, size));
  }

  static std::string Initializer(std::string_view name, std::string_view location,
                                 std::string_view offset, int64_t size) {
    return absl::StrCat("initializer { name: '", name, "' data_type: 2 dims: ", size,
                        " data_location: EXTERNAL external_data { key: 'location' value: '",
                        absl::CEscape(location), "' } external_data { key: 'offset' value: '",
                        offset, "' } }");
  }

  static absl::StatusOr<Array> WeightOf(const fs::path& path) {
    ABSL_ASSIGN_OR_RETURN(const OnnxModel model, OnnxModel::Load(path));
    ABSL_ASSIGN_OR_RETURN(const Graph graph, model.ToGraph());
    return ir::DagOf(graph).constants.front();
  }

  absl::StatusOr<Array> WeightOfModel(std::string_view bytes) const {
    return WeightOf(Write("model/m.onnx", bytes));
  }
};

TEST_F(OnnxFileTest, NamesTheFileInItsErrors) {
  EXPECT_THAT(OnnxModel::Load(file()), FailsWith(file().native(), "No such file"));
  EXPECT_THAT(OnnxModel::Load(folder()), FailsWith("directory"));
  EXPECT_THAT(OnnxModel::Load(Write("a", kLfsPointer)), FailsWith("/a: ", "Git LFS pointer"));
  EXPECT_THAT(OnnxModel::Load(Write("b", ModelBytes(kScale).substr(0, 40))),
              FailsWith("truncated: it has 40 bytes"));
}

TEST_F(OnnxFileTest, ReadsExternalDataWithinTheFolder) {
  Write("model/data/w.bin", "\1\2\3\4");
  fs::create_symlink("data/w.bin", folder() / "model/link");
  for (const std::string_view location : {"data/w.bin", "./data/../data/w.bin", "link"}) {
    EXPECT_THAT(WeightOfModel(External(location, "1")),
                absl_testing::IsOkAndHolds(ValuesAre({2, 3})));
  }
}

TEST_F(OnnxFileTest, FollowsADownloadCachesLinksIntoItsBlobs) {
  Write("blobs/1", External("m.onnx_data"));
  Write("blobs/2", "\7\6");
  fs::create_directories(folder() / "snapshots/main");
  fs::create_symlink("../../blobs/1", folder() / "snapshots/main/m.onnx");
  fs::create_symlink("../../blobs/2", folder() / "snapshots/main/m.onnx_data");
  EXPECT_THAT(WeightOf(folder() / "snapshots/main/m.onnx"),
              absl_testing::IsOkAndHolds(ValuesAre({7, 6})));
}

TEST_F(OnnxFileTest, RefusesExternalDataOutsideTheFolder) {
  const fs::path outside = Write("model2/w.bin", "\1\2");
  const fs::path far = Write(fs::path("it's " + std::string(240, 'x')) / "w.bin", "\1\2");
  fs::create_directory(folder() / "model");
  fs::create_symlink(outside, folder() / "model/link");
  fs::create_symlink("../model2", folder() / "model/door");
  for (const std::string location : {outside.c_str(), far.c_str(), "../model2/w.bin",
                                     "a/../../model2/w.bin", "link", "door/w.bin"}) {
    EXPECT_THAT(WeightOfModel(External(location)), FailsWith(location, "outside the model's"));
    EXPECT_THAT(WeightOfModel(ModelBytes(kScale, 21, Initializer("unused", location, "0", 2))),
                FailsWith(location, "outside the model's"));
  }
  EXPECT_THAT(WeightOfModel(External("/" + std::string(10000, 'x') + "/w.bin")),
              FailsWith("x/w.bin'", "outside the model's"));
}

TEST_F(OnnxFileTest, UnusedExternalDataNeedNotBeThereButIsTheModels) {
  const fs::path data = Write("model/w.bin", "");
  const std::string unused = Initializer("a", "gone", "0", 2) + Initializer("b", "w.bin", "0", 2);
  FG_ASSERT_OK_AND_ASSIGN(model, OnnxModel::Load(Write("model/m", ModelBytes(kScale, 21, unused))));
  EXPECT_THAT(model.data_files(), ElementsAre(fs::canonical(data)));
}

class HubCacheTest : public OnnxFileTest {
 protected:
  enum class Place : uint8_t { kSnapshot, kRepository, kSharedStore };

  fs::path repository() const { return folder() / "hub/models--owner--name"; }
  fs::path snapshot() const { return repository() / "snapshots/0123/onnx"; }

  static void Link(const fs::path& link, const fs::path& target) {
    fs::create_directories(link.parent_path());
    fs::remove(link);
    fs::create_symlink(target.lexically_relative(link.parent_path()), link);
  }

  fs::path Download(const std::string& name, std::string_view bytes, Place place,
                    const std::string& hash) const {
    const fs::path steps[] = {snapshot() / name, repository() / "blobs" / hash,
                              folder() / "hub/blobs" / hash.substr(0, 2) / hash};
    const int last = static_cast<int>(place);
    Write(steps[last], bytes);
    for (int step = 0; step < last; ++step) Link(steps[step], steps[step + 1]);
    if (place == Place::kSharedStore) Write("hub/blobs/.huggingface-shared-blobs", "1\n");
    return steps[0];
  }
};

TEST_F(HubCacheTest, ReadsAModelAndItsDataWhereverEachIsStored) {
  constexpr Place kPlaces[] = {Place::kSnapshot, Place::kRepository, Place::kSharedStore};
  for (const Place model_place : kPlaces) {
    for (const Place data_place : kPlaces) {
      fs::remove_all(folder() / "hub");
      const fs::path model = Download("m.onnx", External("m.onnx_data"), model_place, "aa01");
      Download("m.onnx_data", "\7\6", data_place, "bb02");
      Link(folder() / "project/linked.onnx", model);
      Link(folder() / "project/folder", snapshot());
      for (const fs::path& path :
           {model, folder() / "project/linked.onnx", folder() / "project/folder/m.onnx"}) {
        EXPECT_THAT(WeightOf(path), absl_testing::IsOkAndHolds(ValuesAre({7, 6}))) << path;
      }
    }
  }
}

TEST_F(HubCacheTest, ALinkInASnapshotLeadsToNothingButBlobs) {
  const fs::path model = Download("m.onnx", External("data"), Place::kSharedStore, "aa01");
  for (const char* name : {"token", "hub/token", "hub/models--other--name/blobs/bb02",
                           "hub/models--owner--name/refs/main", "hub/blobs/bb/bb02.refs"}) {
    const fs::path other = Write(name, "no");
    Link(snapshot() / "data", other);
    EXPECT_THAT(WeightOf(model), FailsWith("outside the model's")) << name;
    Link(repository() / "blobs/cc03", other);
    Link(snapshot() / "data", repository() / "blobs/cc03");
    EXPECT_THAT(WeightOf(model), FailsWith("outside the model's")) << name;
  }
  Download("data", "\7\6", Place::kSharedStore, "bb02");
  ABSL_EXPECT_OK(WeightOf(model));
  fs::remove(folder() / "hub/blobs/.huggingface-shared-blobs");
  EXPECT_THAT(WeightOf(model), FailsWith("outside the model's"));
}

TEST_F(HubCacheTest, AFolderOfBlobsThatIsALinkAdmitsNothing) {
  const fs::path model = Download("m.onnx", External("data"), Place::kSnapshot, "aa01");
  Link(repository() / "blobs", Write("private/bb02", "no").parent_path());
  Link(snapshot() / "data", repository() / "blobs/bb02");
  EXPECT_THAT(WeightOf(model), FailsWith("outside the model's"));
}

TEST_F(HubCacheTest, ALocationNamesNoBlob) {
  Download("other", "no", Place::kSharedStore, "aa02");
  EXPECT_THAT(WeightOf(Download("a.onnx", External("aa02"), Place::kSharedStore, "aa01")),
              FailsWith("No such file"));
  EXPECT_THAT(
      WeightOf(Download("b.onnx", External("../../../blobs/aa02"), Place::kRepository, "bb")),
      FailsWith("outside the model's"));
}

TEST_F(OnnxFileTest, NamesWhatIsWrongWithExternalData) {
  Write("model/w.bin", "\1\2");
  Write("model/pointer", kLfsPointer);
  ASSERT_EQ(mkfifo((folder() / "model/pipe").c_str(), 0600), 0);
  EXPECT_THAT(WeightOfModel(External("gone")), FailsWith("'w'", "'gone'", "No such file"));
  EXPECT_THAT(WeightOfModel(External("")), FailsWith("no file name"));
  EXPECT_THAT(WeightOfModel(External("pipe")), FailsWith("not a regular file"));
  EXPECT_THAT(WeightOfModel(External("pointer")), FailsWith("Git LFS pointer"));
  EXPECT_THAT(WeightOfModel(External("w.bin", "1")), FailsWith("truncated"));
  EXPECT_THAT(WeightOfModel(External("w.bin", "18446744073709551615")), FailsWith("truncated"));
  EXPECT_THAT(WeightOfModel(External("w.bin", "0", int64_t{1} << 40)), FailsWith("truncated"));
  EXPECT_THAT(WeightOfModel(External("w.bin", "-1")), FailsWith("offset '-1'"));
  EXPECT_THAT(OnnxModel::Parse(External("w.bin")), FailsWith("loaded from a file"));
}

TEST_F(OnnxFileTest, ReadsTiedWeightsOnceButNoFileManyTimesOver) {
  Write("model/w.bin", std::string(100, 'w'));
  std::string tied;
  std::string shifted;
  for (int i = 0; i < 10; ++i) {
    tied += Initializer(absl::StrCat("w", i), "w.bin", "0", 90);
    shifted += Initializer(absl::StrCat("w", i), "w.bin", absl::StrCat(i), 90);
  }
  constexpr std::string_view kAll = "() => (w0, w1, w2, w3, w4, w5, w6, w7, w8, w9) {}";
  ABSL_EXPECT_OK(WeightOfModel(ModelBytes(kAll, 21, tied)));
  EXPECT_THAT(WeightOfModel(ModelBytes(kAll, 21, shifted)), FailsWith("overlap"));
}

}  // namespace
}  // namespace fusegraph::test
