// The calls on descriptors, against what cuDNN's gave.

#include <bit>
#include <cstring>
#include <map>
#include <string>
#include <string_view>
#include <vector>

#include "fusegraph/tests/c/c_test.h"
#include "fusegraph/tests/support/cudnn/recorded_case.h"
#include "fusegraph/tests/support/cudnn/verdicts.h"

namespace fusegraph::test {
namespace {

using enum DType;

fgDataType_t CType(DType dtype) {
  static const auto& types = *new std::map<DType, fgDataType_t>{
      {kI8, FG_DATA_INT8},       {kU8, FG_DATA_UINT8},     {kI32, FG_DATA_INT32},
      {kI64, FG_DATA_INT64},     {kBool, FG_DATA_BOOLEAN}, {kF16, FG_DATA_HALF},
      {kBF16, FG_DATA_BFLOAT16}, {kF32, FG_DATA_FLOAT},    {kF64, FG_DATA_DOUBLE}};
  return types.at(dtype);
}

template <typename Mode>
int32_t CMode(const std::optional<Mode>& mode) {
  return static_cast<int32_t>(mode.value()) + 1;
}

class DescriptorTest : public CTest {
 protected:
  struct Placed {
    fgTensorDescriptor_t desc = nullptr;
    void* data = nullptr;
    TensorSpec spec;
  };

  void SetUp() override {
    CTest::SetUp();
    if (IsSkipped()) return;
    handle = Make(fgDestroy, [&](fgHandle_t* out) { return fgCreateOnDevice(out, c_device); });
  }

  Placed Place(const RecordedTensor& tensor) {
    const auto& [values, strides] = tensor;
    const std::vector<int> dims(values.dims().begin(), values.dims().end());
    const std::vector<int> steps(strides.begin(), strides.end());
    fgTensorDescriptor_t desc = Make(fgDestroyTensorDescriptor, fgCreateTensorDescriptor);
    FG_EXPECT_SUCCESS(fgSetTensorNdDescriptor(desc, CType(values.dtype()), std::ssize(dims),
                                              dims.data(), steps.data()));
    return {desc, Upload(values, strides), {"", values.dtype(), values.dims(), strides}};
  }

  Placed Blank(const RecordedTensor& like) {
    return Place({Filled(like.values.dtype(), like.values.dims(), 1), like.strides});
  }

  Array ValuesOf(const Placed& at) {
    return Download(at.data, at.spec.dtype, at.spec.dims, at.spec.strides);
  }

  // Those that cuDNN ran, and that we do not refuse on purpose.
  void ForEachLine(std::string_view op, const auto& replay) {
    int count = 0;
    for (const RecordedCase& line : RecordedCases()) {
      if (line.op() != op || !line.succeeded()) continue;
      if (std::ranges::count(kDeliberateDifferences, line.id(), &Verdict::id) > 0) continue;
      SCOPED_TRACE(line.id());
      replay(line);
      ++count;
    }
    EXPECT_GT(count, 5);
  }

  // Runs `call` on a line's tensors and factors, by name.
  void ReplayTensorOp(std::string_view op, const std::string& result, const auto& call) {
    ForEachLine(op, [&](const RecordedCase& line) {
      std::map<std::string, Placed> at;
      for (const auto& item : line.inputs().items()) at[item.key()] = Place(line.Input(item.key()));
      for (const char* name : {"x", "a", "b"}) {
        if (line.Text("alias").find(std::string("=") + name) != std::string::npos)
          at[name] = at[result];
      }
      const DType source = at[at.contains("x") ? "x" : at.contains("a") ? "a" : result].spec.dtype;
      std::map<std::string, uint64_t> factors;
      for (const std::string name : {"alpha", "alpha1", "alpha2", "beta", "value"}) {
        const double value = line.Number(name, 0);
        factors[name] = source == kF64 ? std::bit_cast<uint64_t>(value)
                                       : std::bit_cast<uint32_t>(static_cast<float>(value));
      }
      FG_EXPECT_SUCCESS(call(line, at, factors));
      // cuDNN sums in its own order.
      EXPECT_THAT(ValuesOf(at[result]),
                  ArrayNear(line.Output(result).values, {.ulps = op == "reduce" ? 2.0 : 0.0}));
    });
  }

  fgHandle_t handle = nullptr;
};
FG_TEST_ON_EVERY_DEVICE(DescriptorTest);

TEST_P(DescriptorTest, TransformAndAdd) {
  for (const auto& [op, function] :
       {std::pair("transform", fgTransformTensor), std::pair("add_tensor", fgAddTensor)}) {
    ReplayTensorOp(op, "y", [&](const RecordedCase&, auto& at, auto& by) {
      return function(handle, &by["alpha"], at["x"].desc, at["x"].data, &by["beta"], at["y"].desc,
                      at["y"].data);
    });
  }
}

TEST_P(DescriptorTest, SetAndScale) {
  ReplayTensorOp("set", "y", [&](const RecordedCase&, auto& at, auto& by) {
    return fgSetTensor(handle, at["y"].desc, at["y"].data, &by["value"]);
  });
  ReplayTensorOp("scale", "y", [&](const RecordedCase&, auto& at, auto& by) {
    return fgScaleTensor(handle, at["y"].desc, at["y"].data, &by["alpha"]);
  });
}

TEST_P(DescriptorTest, OpTensor) {
  fgOpTensorDescriptor_t op = Make(fgDestroyOpTensorDescriptor, fgCreateOpTensorDescriptor);
  ReplayTensorOp("op_tensor", "c", [&](const RecordedCase& line, auto& at, auto& by) {
    FG_EXPECT_SUCCESS(fgSetOpTensorDescriptor(op, CMode(ParseOpTensorMode(line.Text("mode"))),
                                              CType(ParseDType(line.Text("compute")).value()),
                                              line.Number("propagate_nan", 1) != 0));
    return fgOpTensor(handle, op, &by["alpha1"], at["a"].desc, at["a"].data, &by["alpha2"],
                      at["b"].desc, at["b"].data, &by["beta"], at["c"].desc, at["c"].data);
  });
}

TEST_P(DescriptorTest, ReduceTensor) {
  auto* op = Make(fgDestroyReduceTensorDescriptor, fgCreateReduceTensorDescriptor);
  ReplayTensorOp("reduce", "c", [&](const RecordedCase& line, auto& at, auto& by) {
    const bool has_indices = line.params().at("indices");
    FG_EXPECT_SUCCESS(fgSetReduceTensorDescriptor(
        op, CMode(ParseReduceTensorMode(line.Text("mode"))),
        CType(ParseDType(line.Text("compute")).value()), line.Number("propagate_nan", 1) != 0,
        has_indices, FG_32BIT_INDICES));
    size_t bytes = 0;
    FG_EXPECT_SUCCESS(fgGetReductionIndicesSize(handle, op, at["a"].desc, at["c"].desc, &bytes));
    const Dims dims = {static_cast<int64_t>(bytes / 4)};
    void* indices = Upload(Filled(kI32, dims, -1));
    const fgStatus_t status =
        fgReduceTensor(handle, op, indices, bytes, nullptr, 0, &by["alpha"], at["a"].desc,
                       at["a"].data, &by["beta"], at["c"].desc, at["c"].data);
    if (has_indices) {
      EXPECT_THAT(Download(indices, kI32, dims), ValuesAre(line.Indices()));
    }
    return status;
  });
}

TEST_P(DescriptorTest, Pointwise) {
  ForEachLine("pointwise", [&](const RecordedCase& line) {
    auto* op = Make(fgDestroyPointwiseDescriptor, fgCreatePointwiseDescriptor);
    const auto set = [&](fgPointwiseAttribute_t attribute, auto value) {
      FG_EXPECT_SUCCESS(fgSetPointwiseAttribute(op, attribute, &value, sizeof(value)));
    };
    const std::string mode = line.Text("mode");
    set(FG_ATTR_POINTWISE_MODE, CMode(ParsePointwiseMode(mode)));
    set(FG_ATTR_POINTWISE_MATH_PREC, CType(ParseDType(line.Text("compute")).value()));
    set(FG_ATTR_POINTWISE_NAN_PROPAGATION, int32_t{mode.starts_with("relu")});
    set(FG_ATTR_POINTWISE_AXIS, static_cast<int64_t>(line.Number("axis", 0)));
    fgPointwiseAttribute_t attribute = FG_ATTR_POINTWISE_RELU_LOWER_CLIP;
    for (const char* name : {"lower_clip", "upper_clip", "lower_clip_slope", "elu_alpha",
                             "softplus_beta", "swish_beta"}) {
      if (line.params().contains(name)) set(attribute, line.Number(name, 0));
      ++attribute;
    }
    std::vector<Placed> in;
    for (const char* name : {"dy", "x", "b", "t"}) {
      if (line.inputs().contains(name)) in.push_back(Place(line.Input(name)));
    }
    in.resize(3);
    const RecordedTensor expected = line.Output(mode.ends_with("_bwd") ? "dx" : "y");
    const Placed y = Blank(expected);
    FG_EXPECT_SUCCESS(fgPointwise(handle, op, in[0].desc, in[0].data, in[1].desc, in[1].data,
                                  in[2].desc, in[2].data, y.desc, y.data));
    // Up to this, a line does not mark cuDNN as departing from the formula.
    EXPECT_THAT(ValuesOf(y), ArrayNear(expected.values, {4, 2e-5, 2e-5}));
  });
}

TEST_P(DescriptorTest, CudnnDropout) {
  auto* op = Make(fgDestroyDropoutDescriptor, fgCreateDropoutDescriptor);
  size_t states_bytes = 0;
  FG_ASSERT_SUCCESS(fgDropoutGetStatesSize(handle, &states_bytes));
  void* states = Upload(Filled(kU8, {static_cast<int64_t>(states_bytes)}, 0));
  ForEachLine("dropout", [&](const RecordedCase& line) {
    const auto ratio = static_cast<float>(line.Number("ratio", 0));
    FG_EXPECT_SUCCESS(fgSetDropoutDescriptor(op, handle, ratio, states, states_bytes, line.Seed()));
    const Placed x = Place(line.Input("x"));
    const Placed y = line.Text("alias") == "y=x" ? x : Blank(line.Output("y"));
    const Array mask = BytesFromHex(line.outputs().at("reserve_hex"));
    size_t bytes = 0;
    FG_EXPECT_SUCCESS(fgDropoutGetReserveSpaceSize(x.desc, &bytes));
    void* reserve = Upload(Filled(kU8, mask.dims(), 0));
    for (int call = 0; call < line.Number("call", 1); ++call) {
      FG_EXPECT_SUCCESS(
          fgDropoutForward(handle, op, x.desc, x.data, y.desc, y.data, reserve, bytes));
    }
    EXPECT_THAT(ValuesOf(y), ArrayIs(line.Output("y").values));
    EXPECT_THAT(Download(reserve, kU8, mask.dims()), ArrayIs(mask));

    const Placed dy = Place(line.Input("dy"));
    const Placed dx = Blank(line.Output("dx"));
    EXPECT_THAT(
        fgDropoutBackward(handle, op, dy.desc, dy.data, dx.desc, dx.data, reserve, bytes - 1),
        IsBadParam("reserve has"));
    FG_EXPECT_SUCCESS(
        fgDropoutBackward(handle, op, dy.desc, dy.data, dx.desc, dx.data, reserve, bytes));
    EXPECT_THAT(ValuesOf(dx), ArrayIs(line.Output("dx").values));
  });
}

TEST_P(DescriptorTest, MiopenDropoutRepeatsItsMaskUnlessTheStatesEvolve) {
  const Array seeded =
      SeedXorwowStates(XorwowVariant::kRocrand, 5, kMiopenXorwowStateCount).value();
  const Array ones = Filled(kF32, {4, 16}, 1);
  Output("y", Dropout(Input(ones), {.xorwow = XorwowVariant::kRocrand, .state = Input(seeded)}));
  const Array expected = RunOnce()["y"];

  auto* op = Make(fgDestroyDropoutDescriptor, fgCreateDropoutDescriptor);
  size_t bytes = 0;
  FG_ASSERT_SUCCESS(fgMiopenDropoutGetStatesSize(handle, &bytes));
  void* states = Upload(Filled(kU8, {static_cast<int64_t>(bytes)}, 0));
  const Placed x = Place({ones});
  const Placed y = Blank({ones});
  void* reserve = Upload(Filled(kU8, {64}, 0));
  const auto run = [&](const auto& pass, void* mask) {
    FG_EXPECT_SUCCESS(pass(handle, op, x.desc, x.desc, x.data, y.desc, y.data, mask, 64));
    return ValuesOf(y);
  };
  FG_ASSERT_SUCCESS(
      fgMiopenSetDropoutDescriptor(op, handle, 0.5, states, bytes, 5, false, false, 0));
  EXPECT_THAT(run(fgMiopenDropoutForward, nullptr), ArrayIs(expected));
  EXPECT_THAT(run(fgMiopenDropoutBackward, nullptr), ArrayIs(expected));

  FG_ASSERT_SUCCESS(
      fgMiopenRestoreDropoutDescriptor(op, handle, 0.5, states, bytes, 5, false, true, 0));
  EXPECT_THAT(run(fgMiopenDropoutForward, reserve), ArrayIs(expected));
  EXPECT_THAT(run(fgMiopenDropoutForward, nullptr), testing::Not(ArrayIs(expected)));
  EXPECT_THAT(run(fgMiopenDropoutBackward, reserve), ArrayIs(expected));
  EXPECT_THAT(
      fgMiopenDropoutBackward(handle, op, x.desc, x.desc, x.data, y.desc, y.data, nullptr, 0),
      IsBadParam("reserve is null"));

  FG_ASSERT_SUCCESS(
      fgMiopenRestoreDropoutDescriptor(op, handle, 0.5, states, bytes, 5, true, false, 0));
  EXPECT_THAT(run(fgMiopenDropoutForward, reserve), ArrayIs(expected));
}

TEST_P(DescriptorTest, FactorsChangeBetweenCallsThatShareAGraph) {
  const Placed y = Place({MakeVector(kI32, {1, (1 << 24) + 1})});
  for (const float alpha : {2.0F, 3.0F, 1.0F, -5.0F}) {
    FG_EXPECT_SUCCESS(fgScaleTensor(handle, y.desc, y.data, &alpha));
  }
  EXPECT_THAT(ValuesOf(y), ValuesAre({-30, -30 * ((1 << 24) + 1)}));
}

TEST_P(DescriptorTest, DescribesChannelsLastAndRefusesMismatches) {
  fgTensorDescriptor_t desc = Make(fgDestroyTensorDescriptor, fgCreateTensorDescriptor);
  const Placed y = Place({Filled(kF32, {1, 3, 4, 6}, 0)});
  const float one = 1;
  EXPECT_THAT(fgScaleTensor(handle, desc, y.data, &one), IsBadParam("has not been set"));
  EXPECT_THAT(fgSetTensor4dDescriptor(desc, FG_TENSOR_NHWC, FG_DATA_HALF, 2, -3, 4, 5),
              IsBadParam("negative"));
  FG_ASSERT_SUCCESS(fgSetTensor4dDescriptor(desc, FG_TENSOR_NHWC, FG_DATA_HALF, 2, 3, 4, 5));
  fgDataType_t dtype = 0;
  int rank = 0;
  int dims[3] = {};
  int strides[3] = {};
  FG_ASSERT_SUCCESS(fgGetTensorNdDescriptor(desc, 3, &dtype, &rank, dims, strides));
  EXPECT_EQ(rank, 4);
  EXPECT_THAT(strides, testing::ElementsAre(60, 1, 15));
  EXPECT_THAT(fgAddTensor(handle, &one, desc, y.data, &one, y.desc, y.data),
              IsBadParam("broadcast"));
  EXPECT_THAT(fgScaleTensor(handle, y.desc, nullptr, &one), IsBadParam("y is null"));
}

}  // namespace
}  // namespace fusegraph::test
