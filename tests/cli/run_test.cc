// `fusegraph run`, as a user meets it.

#include <cstdint>
#include <filesystem>
#include <fstream>
#include <set>
#include <string>
#include <vector>

#include "absl/status/status_matchers.h"
#include "absl/strings/numbers.h"
#include "fusegraph/io/npy.h"
#include "fusegraph/io/safetensors.h"
#include "fusegraph/tests/cli/process.h"
#include "fusegraph/tests/io/scratch_folder.h"
#include "fusegraph/tests/support/arrays.h"
#include "fusegraph/tests/support/matchers.h"

namespace fusegraph::test {
namespace {

using testing::AllOf;
using testing::Each;
using testing::HasSubstr;
using testing::Not;

// Just enough of onnx.proto to write a model, by its field numbers.

std::string Varint(uint64_t n) {
  return n < 0x80 ? std::string{static_cast<char>(n)}
                  : static_cast<char>(n | 0x80) + Varint(n >> 7);
}
std::string Field(int field, uint64_t value) { return Varint(field << 3) + Varint(value); }
std::string Field(int field, const std::string& bytes) {
  return Varint(field << 3 | 2) + Varint(bytes.size()) + bytes;
}

enum OnnxType : uint8_t { kFloat = 1, kInt64 = 7 };
using Texts = std::vector<std::string>;

std::string Input(const std::string& name, OnnxType type, const Texts& dims) {
  std::string shape;
  for (const std::string& dim : dims) {
    uint64_t size = 0;
    shape += Field(1, absl::SimpleAtoi(dim, &size) ? Field(1, size) : Field(2, dim));
  }
  return Field(11, Field(1, name) + Field(2, Field(1, Field(1, type) + Field(2, shape))));
}

std::string Output(const std::string& name, OnnxType type = kFloat) {
  return Field(12, Field(1, name) + Field(2, Field(1, Field(1, type))));
}

std::string Node(const std::string& op, const Texts& inputs, const std::string& output) {
  std::string node = Field(2, output) + Field(4, op);
  for (const std::string& input : inputs) node += Field(1, input);
  return Field(1, node);
}

std::string Initializer(const std::string& name, float value) {
  const std::string bytes(reinterpret_cast<const char*>(&value), sizeof(value));
  return Field(5, Field(2, kFloat) + Field(8, name) + Field(9, bytes));
}

class RunTest : public ScratchFolderTest {
 protected:
  void SetUp() override {
    ScratchFolderTest::SetUp();
    SetModel(Input("x", kFloat, {"batch", "3"}) + Input("bias", kFloat, {"3"}) +
             Node("Add", {"x", "bias"}, "sum") + Node("Relu", {"sum"}, "y") + Output("y"));
    SetInputs({{"x", x()}, {"bias", Floats({10, 20, -5})}});
  }

  static Array x() { return MakeArray(DType::kF32, {2, 3}, {1, 2, 3, 4, 5, 6}); }
  static Array Floats(const std::vector<Scalar>& values) { return MakeVector(DType::kF32, values); }

  void SetModel(const std::string& graph) const {
    std::ofstream(folder() / "m.onnx") << Field(1, 8) + Field(7, graph) + Field(8, Field(2, 17));
  }

  void SetInputs(const Arrays& inputs) const {
    ABSL_ASSERT_OK(WriteSafetensors(folder() / "in", {inputs}));
  }

  Outcome Command(const Texts& arguments) const {
    return RunProgram("cli/fusegraph", arguments, folder());
  }

  Outcome RunModel(Texts flags) const {
    flags.insert(flags.begin(), {"run", "m.onnx", "--device", "cpu"});
    return Command(flags);
  }

  Arrays OutputsOf(Texts flags) const {
    flags.insert(flags.end(), {"--outputs", "out"});
    EXPECT_THAT(RunModel(flags), Succeeds());
    return ReadSafetensors(folder() / "out").value_or(Safetensors()).tensors;
  }
};

TEST_F(RunTest, AnIndexOutOfRangeFailsTheRunButAGeneratedOneIsInRange) {
  SetModel(Input("table", kFloat, {"3"}) + Input("ids", kInt64, {"20"}) +
           Node("Gather", {"table", "ids"}, "y") + Output("y"));
  EXPECT_THAT(RunModel({}), Succeeds());
  SetInputs({{"table", Floats({1, 2, 3})}, {"ids", Filled(DType::kI64, {20}, 3)}});
  EXPECT_THAT(RunModel({"--inputs", "in", "--outputs", "out"}), FailsSaying("Gather(", "index 3"));
  EXPECT_FALSE(std::filesystem::exists(folder() / "out"));
  EXPECT_THAT(OutputsOf({"--inputs", "in", "--clamp-indices"})["y"].ToDoubles(), Each(3));
}

TEST_F(RunTest, EveryCommandTakesAModelThatReadsASizeBack) {
  SetModel(Input("ids", kInt64, {"4"}) + Node("Unique", {"ids"}, "distinct") +
           Node("ReduceSum", {"distinct"}, "sum") + Node("ConstantOfShape", {"sum"}, "y") +
           Output("y"));
  SetInputs({{"ids", MakeVector(DType::kI64, {3, 1, 3, 5})}});
  EXPECT_EQ(OutputsOf({"--inputs", "in"})["y"].dims(), Dims{9});
  EXPECT_THAT(Command({"plan", "m.onnx", "--inputs", "in"}).err, HasSubstr("= 9"));
  for (const char* command : {"bench", "profile"}) {
    EXPECT_THAT(Command({command, "m.onnx", "--inputs", "in", "--seconds", "0"}), Succeeds());
  }
  EXPECT_THAT(Command({"compile", "m.onnx", "--output", "m.fgx"}), Succeeds());
  EXPECT_THAT(Command({"run", "m.fgx", "--inputs", "in"}).out, HasSubstr("f32[9]"));
}

TEST_F(RunTest, HelpAndVersionGoToStandardOutput) {
  for (const auto& [arguments, text] :
       std::vector<std::pair<Texts, std::string>>{{{"--version"}, "fusegraph 0."},
                                                  {{"--help"}, "run"},
                                                  {{"run", "-h"}, "NAME=FILE.npy"}}) {
    const Outcome outcome = Command(arguments);
    EXPECT_THAT(outcome, Succeeds());
    EXPECT_THAT(outcome.out, HasSubstr(text));
    EXPECT_EQ(outcome.err, "");
  }
}

TEST_F(RunTest, NamesAFaultyFlag) {
  EXPECT_THAT(Command({}), FailsSaying("name a command"));
  EXPECT_THAT(Command({"rnu"}), FailsSaying("rnu"));
  EXPECT_THAT(Command({"run"}), FailsSaying("model is required"));
  EXPECT_THAT(RunModel({"--fusion", "most"}), FailsSaying("none|pointwise|full"));
  EXPECT_THAT(RunModel({"--seed", "-1"}), FailsSaying("--seed", "-1"));
  EXPECT_THAT(RunModel({"--outputs", ""}), FailsSaying("--outputs"));
  EXPECT_THAT(RunModel({"--dim", "batch"}), FailsSaying("NAME=N"));
  EXPECT_THAT(RunModel({"--dim", "batch=1", "--dim", "batch=2"}), FailsSaying("twice"));
  EXPECT_THAT(RunModel({"--dim", "btach=2"}), FailsSaying("btach"));
  EXPECT_THAT(RunModel({"--input", "x.npy"}), FailsSaying("NAME=FILE.npy"));
  for (const Texts& flags : std::vector<Texts>{{"--dim", "batch"},
                                               {"--input-dims", "x=1,"},
                                               {"--threads", "-1"},
                                               {"--narrow-arguments"},
                                               {"--kernel-cache-bytes", "much"}}) {
    EXPECT_THAT(RunModel(flags), AllOf(FailsSaying(flags[0]), IsMisuse()));
  }
  EXPECT_THAT(Command({"run", "m.onnx", "--device", "cuda:"}), IsMisuse());
}

TEST_F(RunTest, TakesACountOfThreads) {
  EXPECT_THAT(RunModel({"--threads", "3"}).out, HasSubstr("3 threads"));
  EXPECT_THAT(RunModel({"--threads", "5000"}), FailsSaying("4096"));
}

TEST_F(RunTest, SaysInOneShortLineThatThereIsNoGpu) {
  const auto without_gpu = [&](const Texts& flags) {
    Texts arguments = {"-c", R"(export CUDA_VISIBLE_DEVICES=; exec "$0" run m.onnx "$@")",
                       std::filesystem::absolute("cli/fusegraph")};
    arguments.insert(arguments.end(), flags.begin(), flags.end());
    return RunProgram("/bin/sh", arguments, folder());
  };
  const std::string out = without_gpu({"--threads", "3"}).out;
  EXPECT_THAT(out.substr(0, out.find('\n')),
              AllOf(HasSubstr("3 threads"), HasSubstr("no GPU"), testing::SizeIs(testing::Le(80))));
  const Outcome refused = without_gpu({"--device", "cuda"});
  EXPECT_THAT(refused, FailsSaying("no GPU"));
  EXPECT_EQ(refused.err.find('\n'), refused.err.size() - 1);
  EXPECT_LE(refused.err.size(), 100);
  EXPECT_THAT(without_gpu({"-v"}).err, HasSubstr("no GPU: "));
  EXPECT_THAT(RunModel({}).out, Not(HasSubstr("no GPU")));
}

TEST_F(RunTest, TakesWholeShapes) {
  SetModel(Input("x", kFloat, {"batch", "?"}) + Input("z", kFloat, {"batch", "1"}) +
           Node("Neg", {"x"}, "y") + Node("Neg", {"z"}, "w") + Output("y") + Output("w"));
  Arrays out = OutputsOf({"--input-dims", "x=4,5"});
  EXPECT_THAT(out["y"], HasShape(DType::kF32, {4, 5}));
  EXPECT_THAT(out["w"], HasShape(DType::kF32, {4, 1}));
  SetInputs({{"x", x()}, {"z", Filled(DType::kF32, {2, 1}, 0)}});
  EXPECT_THAT(RunModel({"--inputs", "in", "--input-dims", "x=4,5"}), FailsSaying("another shape"));
}

TEST_F(RunTest, FixesTheInputsThatItIsToldTo) {
  ABSL_ASSERT_OK(WriteNpy(folder() / "x.npy", x()));
  EXPECT_THAT(OutputsOf({"--inputs", "in", "--fixed-input", "bias"})["y"],
              ValuesAre({11, 22, 0, 14, 25, 1}));
  EXPECT_THAT(RunModel({"--fixed-input", "x=x.npy"}).err,
              AllOf(HasSubstr("bias: f32[3]"), Not(HasSubstr("x: f32"))));
  EXPECT_THAT(RunModel({"--fixed-input", "bias"}), FailsSaying("no value for 'bias'"));
  EXPECT_THAT(RunModel({"--fixed-input", "bais"}), FailsSaying("no input 'bais'"));
  const auto plan_with = [&](const std::string& fixed) {
    return Command({"plan", "m.onnx", "--inputs", "in", "--format", "json", "--fixed-input", fixed})
        .out;
  };
  EXPECT_NE(plan_with("x"), plan_with("bias"));
}

TEST_F(RunTest, NarrowsItsArguments) {
  const Texts narrow = {"--inputs", "in", "--precision", "bf16", "--narrow-arguments"};
  EXPECT_THAT(RunModel(narrow), FailsSaying("is f32", "must be bf16"));
  SetInputs(
      {{"x", Filled(DType::kBF16, {1, 3}, 1)}, {"bias", MakeVector(DType::kBF16, {1, 2, -3})}});
  EXPECT_THAT(OutputsOf(narrow)["y"], ArrayIs(MakeArray(DType::kBF16, {1, 3}, {2, 3, 0})));
}

TEST_F(RunTest, APrefixNamesTheGraphButNotTheFiles) {
  EXPECT_THAT(OutputsOf({"--inputs", "in", "--prefix", "m/", "--cut", "m/sum"})["y"],
              ValuesAre({11, 22, 0, 14, 25, 1}));
  EXPECT_THAT(OutputsOf({"--prefix", "mask/"})["y"], ArrayIs(OutputsOf({})["y"]));
}

TEST_F(RunTest, AnUnusedInputNeedsNoValue) {
  SetModel(Input("x", kFloat, {"1"}) + Input("idle", kFloat, {"2"}) + Input("open", kFloat, {"n"}) +
           Node("Neg", {"x"}, "y") + Output("y"));
  SetInputs({{"x", Floats({5})}});
  EXPECT_THAT(OutputsOf({"--inputs", "in"})["y"], ValuesAre({-5}));
  SetInputs({{"x", Floats({6})}, {"open", Floats({1, 2})}});
  EXPECT_THAT(OutputsOf({"--inputs", "in"})["y"], ValuesAre({-6}));
}

TEST_F(RunTest, SavesThoughNobodyReadsWhatItSays) {
  // The pipe's only reader is closed before the command starts.
  const std::string script = R"(mkfifo pipe && exec 3<>pipe 4>pipe 3<&- &&
                                exec "$0" run m.onnx --device cpu --outputs out >&4 2>&4)";
  RunProgram("/bin/sh", {"-c", script, std::filesystem::absolute("cli/fusegraph")}, folder());
  ABSL_EXPECT_OK(ReadSafetensors(folder() / "out"));
}

TEST_F(RunTest, SavesAndSummarisesTheOutputsOnTheDefaultDevice) {
  const Outcome outcome = Command({"run", "m.onnx", "--inputs", "in", "--outputs", "out"});
  ASSERT_THAT(outcome, Succeeds());
  EXPECT_THAT(outcome.out,
              HasSubstr("y: f32[2, 3] = 11, 22, 0, 14, ...; min 0, mean 12.167, max 25"));
  EXPECT_EQ(outcome.err, "");
  EXPECT_THAT(ReadSafetensors(folder() / "out")->tensors["y"], ValuesAre({11, 22, 0, 14, 25, 1}));
}

TEST_F(RunTest, WithNoOutputsFlagOnlySummarises) {
  SetInputs({{"x", x()}, {"bias", Floats({kNan, kInf, 0})}});
  const Outcome outcome = RunModel({"--inputs", "in"});
  EXPECT_THAT(outcome.out, HasSubstr("min 3, mean 4.5, max 6; 2 NaN; 2 infinite"));
  EXPECT_THAT(outcome.err, HasSubstr("--outputs"));
  EXPECT_EQ(CountFiles(), 2);
}

TEST_F(RunTest, FusionAndPrecisionTakeEffect) {
  EXPECT_THAT(RunModel({"--fusion", "none"}).out, HasSubstr("2 kernels"));
  EXPECT_THAT(RunModel({}).out, HasSubstr("1 kernel "));

  SetModel(Input("a", kFloat, {"1"}) + Input("b", kFloat, {"1", "1"}) +
           Node("MatMul", {"a", "b"}, "y") + Output("y"));
  SetInputs({{"a", Floats({257})}, {"b", Filled(DType::kF32, {1, 1}, 1)}});
  EXPECT_THAT(OutputsOf({"--inputs", "in", "--precision", "f16"})["y"], ArrayIs(Floats({257})));
  EXPECT_THAT(OutputsOf({"--inputs", "in", "--precision", "bf16"})["y"], ArrayIs(Floats({256})));
}

TEST_F(RunTest, AnNpyInputReplacesOneInTheFile) {
  ABSL_ASSERT_OK(WriteNpy(folder() / "b=0.npy", Floats({0, 0, 0})));
  ABSL_ASSERT_OK(WriteNpy(folder() / "x.npy", x()));
  EXPECT_THAT(OutputsOf({"--input", "bias=b=0.npy", "--inputs", "in"})["y"], ArrayIs(x()));
  EXPECT_THAT(OutputsOf({"--input", "bias=b=0.npy", "--input=x=x.npy"})["y"], ArrayIs(x()));
  EXPECT_THAT(RunModel({"--input", "x=x.npy"}), FailsSaying("no value", "bias: f32[3]"));
  EXPECT_THAT(RunModel({"--input", "X=x.npy"}), FailsSaying("no input 'X'", "x: f32[batch, 3]"));
  EXPECT_THAT(RunModel({"--input", "x=absent.npy"}), FailsSaying("absent.npy"));
}

TEST_F(RunTest, HoldsTheInputsAgainstTheModel) {
  const Array bias = Floats({1, 2, 3});
  EXPECT_THAT(RunModel({"--inputs", "in", "--dim", "batch=5"}), FailsSaying("batch"));
  SetInputs({{"x", x()}, {"bais", bias}});
  EXPECT_THAT(RunModel({"--inputs", "in"}), FailsSaying("bias: f32[3]", "'bais'"));
  SetInputs({{"x", x()}, {"bias", MakeVector(DType::kF64, {1, 2, 3})}});
  EXPECT_THAT(RunModel({"--inputs", "in"}), FailsSaying("'bias' is f64[3]", "f32[3]"));
  SetInputs({{"x", x()}, {"bias", Floats({1, 2})}});
  EXPECT_THAT(RunModel({"--inputs", "in"}), FailsSaying("bias"));

  SetInputs({{"x", x()}, {"bias", bias}, {"labels", bias}});
  const Outcome outcome = RunModel({"--inputs", "in"});
  EXPECT_THAT(outcome, Succeeds());
  EXPECT_THAT(outcome.err, HasSubstr("'labels'. Ignoring"));
}

TEST_F(RunTest, GeneratesInputsFromTheSeedAndSaysSo) {
  EXPECT_THAT(RunModel({}).err, AllOf(HasSubstr("size of 1 for batch"), HasSubstr("generated")));
  const Array first = OutputsOf({"--dim", "batch=8", "--seed", "1"})["y"];
  EXPECT_THAT(first, HasShape(DType::kF32, {8, 3}));
  EXPECT_THAT(OutputsOf({"--dim", "batch=8", "--seed", "1"})["y"], ArrayIs(first));
  EXPECT_THAT(OutputsOf({"--dim", "batch=8", "--seed", "4294967297"})["y"], Not(ArrayIs(first)));
}

TEST_F(RunTest, GeneratedInputsSuitATransformer) {
  std::string graph;
  for (const char* name : {"input_ids", "attention_mask", "token_type_ids", "position_ids"}) {
    graph += Input(name, kInt64, {"2", "3"}) + Output(name, kInt64);
  }
  SetModel(graph);
  Arrays inputs = OutputsOf({});
  const std::vector<double> ids = inputs["input_ids"].ToDoubles();
  EXPECT_THAT(ids, Each(AllOf(testing::Ge(0), testing::Lt(100))));
  EXPECT_GT(std::set(ids.begin(), ids.end()).size(), 1);
  EXPECT_THAT(inputs["attention_mask"], ValuesAre({1, 1, 1, 1, 1, 1}));
  EXPECT_THAT(inputs["token_type_ids"], ValuesAre({0, 0, 0, 0, 0, 0}));
  EXPECT_THAT(inputs["position_ids"], ValuesAre({0, 1, 2, 0, 1, 2}));
}

TEST_F(RunTest, FixesAnInputThatDecidesAShape) {
  SetModel(Input("x", kFloat, {"2", "3"}) + Input("to", kInt64, {"2"}) +
           Node("Reshape", {"x", "to"}, "y") + Output("y"));
  SetInputs({{"x", x()}, {"to", MakeVector(DType::kI64, {-1, 2})}});
  EXPECT_THAT(OutputsOf({"--inputs", "in"})["y"], HasShape(DType::kF32, {3, 2}));
  EXPECT_THAT(RunModel({}), FailsSaying("to: i64[2]", "decide a shape"));
  ABSL_ASSERT_OK(WriteNpy(folder() / "to.npy", MakeVector(DType::kI64, {6, 1})));
  EXPECT_THAT(OutputsOf({"--fixed-input", "to=to.npy"})["y"], HasShape(DType::kF32, {6, 1}));
}

TEST_F(RunTest, AnInitializerIsADefault) {
  SetModel(Input("x", kFloat, {"1"}) + Input("k", kFloat, {}) + Initializer("k", 2) +
           Node("Mul", {"x", "k"}, "y") + Output("y"));
  SetInputs({{"x", Floats({5})}});
  EXPECT_THAT(OutputsOf({"--inputs", "in"})["y"], ValuesAre({10}));
  SetInputs({{"x", Floats({5})}, {"k", MakeArray(DType::kF32, {}, {3})}});
  EXPECT_THAT(OutputsOf({"--inputs", "in"})["y"], ValuesAre({15}));
}

TEST_F(RunTest, AFailureLeavesTheOldOutputs) {
  SetContents("old");
  std::ofstream(folder() / "m.onnx") << "version https://git-lfs.github.com/spec/v1\n";
  EXPECT_THAT(RunModel({"--outputs", "file"}), FailsSaying("m.onnx", "LFS"));
  EXPECT_EQ(Contents(), "old");
  EXPECT_EQ(CountFiles(), 3);
}

TEST_F(RunTest, ChecksTheDestinationBeforeItOpensTheModel) {
  EXPECT_THAT(Command({"run", "absent.onnx", "--outputs", "no/out"}), FailsSaying("no/out: "));
  EXPECT_THAT(Command({"run", "absent.onnx", "--outputs", "y.npy"}), FailsSaying("safetensors"));
}

TEST_F(RunTest, WritesOverNothingThatItReads) {
  const std::string weights = Field(2, kFloat) + Field(8, "k") +
                              Field(13, Field(1, "location") + Field(2, "file")) + Field(14, 1);
  SetModel(Field(5, weights) + Input("x", kFloat, {"2", "3"}) + Node("Add", {"x", "k"}, "y") +
           Output("y"));
  SetContents("four");
  EXPECT_THAT(RunModel({"--outputs", "./m.onnx"}), FailsSaying("overwrite the model"));
  EXPECT_THAT(RunModel({"--outputs", "file"}), FailsSaying("overwrite the model"));
  EXPECT_THAT(RunModel({"--inputs", "in", "--outputs", "in"}), FailsSaying("overwrite the inputs"));
  EXPECT_EQ(Contents(), "four");
}

TEST_F(RunTest, WritesOverNoShardOfItsInputs) {
  std::filesystem::create_directory(folder() / "d");
  std::filesystem::rename(folder() / "in", folder() / "d/in.safetensors");
  const auto saving_to = [&](const std::string& path) {
    return RunModel({"--inputs", "d", "--outputs", path});
  };
  EXPECT_THAT(saving_to("d/in.safetensors"), FailsSaying("overwrite the inputs"));
  std::filesystem::rename(folder() / "d/in.safetensors", folder() / "d/shard");
  std::ofstream(folder() / "d/m.safetensors.index.json") << R"({"weight_map": {"x": "shard"}})";
  EXPECT_THAT(saving_to("d/shard"), FailsSaying("overwrite the inputs"));
  EXPECT_THAT(saving_to("d/m.safetensors.index.json"), FailsSaying("overwrite the inputs"));
  EXPECT_THAT(saving_to("d/out"), Succeeds());
  EXPECT_THAT(saving_to("d/out"), Succeeds());
}

TEST_F(RunTest, WritesOverNoInputWhateverItsName) {
  SetModel(Input("a=b", kFloat, {"1"}) + Node("Neg", {"a=b"}, "y") + Output("y"));
  ABSL_ASSERT_OK(WriteNpy(folder() / "c=q.npy", Floats({1})));
  for (const char* flag : {"--input", "--fixed-input"}) {
    EXPECT_THAT(Command({"plan", "m.onnx", flag, "a=b=c=q.npy", "--output", "c=q.npy"}),
                FailsSaying("overwrite the inputs"));
  }
}

TEST_F(RunTest, NamesStayTextInTheLog) {
  const std::string name = "a\xc2\x9b\xc2\x85\xff";
  SetModel(Input("x", kFloat, {"1"}) + Node("Neg", {"x"}, name) + Node("Neg", {name}, "y") +
           Output("y"));
  EXPECT_THAT(Command({"plan", "m.onnx", "-vv"}).err, HasSubstr(R"('a\xc2\x9b\xc2\x85\xff')"));
}

TEST_F(RunTest, NamesStayText) {
  const std::string name = "\x1b[2J\r=é";
  SetModel(Input(name, kFloat, {name}) + Node("Relu", {name}, name + "\n") + Output(name + "\n"));
  const Outcome outcome = RunModel({"--outputs", "out"});
  EXPECT_THAT(outcome.out, HasSubstr(R"(\x1b[2J\x0d=é\x0a: f32[1])"));
  EXPECT_TRUE(ReadSafetensors(folder() / "out")->tensors.contains(name + "\n"));
  const std::string all = outcome.out + outcome.err + RunModel({"--inputs", "in"}).err;
  EXPECT_EQ(all.find_first_of("\x1b\r"), std::string::npos);
}

}  // namespace
}  // namespace fusegraph::test
