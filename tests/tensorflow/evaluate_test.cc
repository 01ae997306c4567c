#include "frontends/tensorflow/evaluate.h"

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <optional>
#include <string>
#include <vector>

#include "frontends/tensorflow/readers.h"
#include "frontends/tensorflow/step.h"

namespace graft::tensorflow {
namespace {

using ::testing::HasSubstr;
using Results = std::vector<TensorOrDead>;

constexpr std::nullopt_t kDead = std::nullopt;

Tensor Filled(const Extents& extents, int64_t value, DType dtype = DType::kI32) {
  Tensor tensor(dtype, extents);
  for (int64_t i = 0; i < tensor.element_count(); ++i) tensor.SetInteger(i, value);
  return tensor;
}

Tensor Bool(bool value) { return Filled({}, value ? 1 : 0, DType::kBool); }

Results Evaluated(const std::string& op, const Results& operands, const Attributes& attributes = {},
                  const EvaluationOptions& options = {}) {
  const auto results = EvaluateNode(op, attributes, operands, options);
  EXPECT_TRUE(results.ok()) << results.status();
  return results.value_or(Results());
}

std::string Error(const std::string& op, const Results& operands,
                  const EvaluationOptions& options = {}) {
  return std::string(EvaluateNode(op, {}, operands, options).status().message());
}

TEST(EvaluateNode, ConstGivesItsValue) {
  const Tensor value = Filled({2, 2}, 7);
  EXPECT_EQ(Evaluated("Const", {}, {{"value", {TensorAttribute{{2, 2}, value}}}}), Results{value});
  EXPECT_EQ(Evaluated("Const", {}, {{"value", {TensorAttribute{{2, 2}, Filled({1}, 7)}}}}),
            Results{value});
}

TEST(EvaluateNode, AddsOnesAndTwos) {
  EXPECT_EQ(Evaluated("Add", {Filled({2, 2}, 1), Filled({2, 2}, 2)}), Results{Filled({2, 2}, 3)});
}

TEST(EvaluateNode, SwitchLeavesOneOutputDead) {
  const Tensor data = Filled({2, 2}, 5);
  const Attributes wrong_type = {{"T", {TypeAttribute{DType::kBool}}}};
  EXPECT_EQ(Evaluated("Switch", {data, Bool(true)}, wrong_type), (Results{kDead, data}));
  EXPECT_EQ(Evaluated("Switch", {data, Bool(false)}), (Results{data, kDead}));
}

TEST(EvaluateNode, DeadnessSpreadsUntilAMerge) {
  const Tensor data = Filled({3}, 5);
  EXPECT_EQ(Evaluated("AddV2", {data, kDead}), Results{kDead});
  EXPECT_EQ(Evaluated("Switch", {kDead, Bool(true)}), Results(2));
  EXPECT_EQ(Evaluated("Unpack", {kDead}, {{"num", {int64_t{3}}}}), Results(3));
  EXPECT_EQ(Evaluated("Merge", {kDead, data}), (Results{data, Filled({}, 1)}));
  EXPECT_EQ(Evaluated("Merge", {kDead, kDead}), Results(2));
}

TEST(EvaluateNode, RefusesInvalidOperands) {
  const Tensor data = Filled({2, 2}, 5);
  EXPECT_THAT(Error("Switch", {data, data}), HasSubstr("must be a scalar bool, not i32[2, 2]"));
  EXPECT_THAT(Error("Switch", {data, Filled({}, 1)}), HasSubstr("must be a scalar bool"));
  EXPECT_THAT(Error("Switch", {data, Filled({1}, 1, DType::kBool)}), HasSubstr("scalar bool"));
  EXPECT_THAT(Error("Switch", {data}), HasSubstr("too few"));
  EXPECT_THAT(Error("Add", {data, Filled({3}, 1)}), HasSubstr("Add: "));
  EXPECT_THAT(Error("Assert", {Bool(false)}), HasSubstr("assertion failed"));
  EXPECT_THAT(Error("Unheard", {data}), HasSubstr("Unheard: this op is not supported"));
}

TEST(EvaluateNode, StopsAtItsLimits) {
  EXPECT_THAT(Error("Fill", {Filled({2}, 40'000), Filled({}, 1)}, {.max_elements = 1000}),
              HasSubstr("more than 1000 elements"));
}

TEST(EvaluateNode, CallsGenericFunctions) {
  const auto file = ParseTfg(R"(
    tfg.func generic @Convert(%x: !tf_type.tensor {tfg.name = "x", tfg.type_attr = "T"})
        -> (!tf_type.tensor {tfg.name = "y", tfg.type_attr = "U"})
        attributes {tfg.func_attrs = {T = {function_type = "type"},
                                      U = {function_type = "type", default_value = i64}}} {
      %cast, %ctl = Cast(%x) {DstT = #tf_type.placeholder<"U">} : (!tf_type.tensor) -> (!tf_type.tensor)
      %y = get_result(%cast) "y" : 0
      return(%y) : !tf_type.tensor
    })",
                             "library.mlir");
  ASSERT_TRUE(file.ok()) << file.status();
  const EvaluationOptions options = {.library = &file->library};
  EXPECT_EQ(Evaluated("Convert", {Filled({}, 3)}, {}, options),
            Results{Filled({}, 3, DType::kI64)});
  EXPECT_EQ(Evaluated("Convert", {Filled({}, 3)}, {{"U", {TypeAttribute{DType::kF32}}}}, options),
            Results{Filled({}, 3, DType::kF32)});
}

TEST(EvaluateNode, EveryOpOfTheImporterSurvivesWrongOperands) {
  const Results kinds = {Filled({}, 1), Filled({2}, -1), Filled({0, 2}, 0, DType::kF32), Bool(true),
                         Tensor(DType::kString, {})};
  const Attributes attributes = {{"element_dtype", {TypeAttribute{DType::kF32}}}};
  for (const auto& family : {ControlSteps(), VariableSteps(), ListSteps(), DatasetSteps()}) {
    for (const StepEntry& entry : family) {
      for (size_t i = 0; i < 4 * kinds.size(); ++i) {
        const auto results = EvaluateNode(entry.name, attributes, Results(i % 4, kinds[i / 4]));
        EXPECT_NE(results.status().code(), absl::StatusCode::kInternal) << entry.name;
      }
    }
  }
}

}  // namespace
}  // namespace graft::tensorflow
