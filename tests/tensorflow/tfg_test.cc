// Graphs that are easier to write than to export: dead branches, and odd reductions.
#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <string>
#include <vector>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_replace.h"
#include "compiler/eval/evaluator.h"
#include "compiler/ir/verifier.h"
#include "compiler/support/status_macros.h"
#include "frontends/tensorflow/import.h"

namespace graft {
namespace {

using ::testing::HasSubstr;

// In the texts below, $ stands for an i64 scalar, and ~ for any tensor.
absl::StatusOr<Module> Imported(const std::string& text, const TensorFlowOptions& options = {}) {
  GRAFT_ASSIGN_OR_RETURN(
      Module module,
      ImportTfg(absl::StrReplaceAll(text, {{"$", "tensor<i64>"}, {"~", "tensor<*xi64>"}}),
                "model.mlir", options));
  GRAFT_RETURN_IF_ERROR(Verify(module));
  return module;
}

// The results' elements with spaces between, or the error.
std::string Call(const std::string& text, const std::vector<int64_t>& scalars = {},
                 const TensorFlowOptions& options = {}) {
  const absl::StatusOr<Module> module = Imported(text, options);
  if (!module.ok()) return std::string(module.status().message());
  const Function& function = module->functions.front();
  std::vector<Tensor> arguments;
  for (Value parameter : function.body.parameters) {
    arguments.emplace_back(parameter.dtype(), Extents());
    arguments.back().SetInteger(0, scalars.at(parameter.index()));
  }
  const auto results = Evaluate(*module, function, arguments);
  if (!results.ok()) return absl::StrCat("at run time: ", results.status().message());
  std::vector<std::string> words;
  for (const Tensor& tensor : *results) {
    for (int64_t i = 0; i < tensor.element_count(); ++i) {
      words.push_back(tensor.dtype() == DType::kString ? std::string(tensor.GetString(i))
                                                       : absl::StrCat(tensor.GetInteger(i)));
    }
  }
  return absl::StrJoin(words, " ");
}

std::string OpNames(const std::string& text) {
  const absl::StatusOr<Module> module = Imported(text);
  if (!module.ok()) return std::string(module.status().message());
  std::string names;
  ForEachOp(module->functions.front().body,
            [&](const Op& op) { names += PrimitiveName(op.primitive) + " "; });
  return names;
}

std::string Const(const std::string& name, int64_t value) {
  return absl::StrCat("%", name, ", %", name, ".ctl = Const {value = dense<", value,
                      "> : $} : () -> ($)\n");
}

// Squares x on the true side. The false side hangs on a control edge.
std::string Fork(const std::string& predicate, const std::string& fetched) {
  return absl::StrCat(R"(tfg.func @f(%x: $, %p: tensor<i1>) -> ($) {
    %true, %c0 = Const {value = dense<true> : tensor<i1>} : () -> (tensor<i1>)
    %false, %c1 = Const {value = dense<false> : tensor<i1>} : () -> (tensor<i1>)
    %fork:2, %c2 = Switch(%x, )",
                      predicate, R"() name("fork") {T = f32} : ($, tensor<i1>) -> (~, ~)
    %pivot, %c3 = Identity(%fork#0) : (~) -> (~)
    %seven, %c4 = Const [%c3] name("seven") {value = dense<7> : $} : () -> ($)
    %square, %c5 = Mul(%fork#1, %fork#1) [%x.ctl] name("square") : (~, ~) -> (~)
    %join:2, %c6 = Merge(%seven, %square) : ($, ~) -> (~, tensor<i32>)
    return()",
                      fetched, ") : $ }");
}

TEST(Deadness, ConstantPredicatesLeaveNoDeadCode) {
  EXPECT_EQ(Call(Fork("%true", "%join#0"), {3, 0}), "9");
  EXPECT_EQ(Call(Fork("%false", "%join#0"), {3, 0}), "7");
  EXPECT_EQ(Call(Fork("%true", "%join#1"), {3, 0}), "1");
  EXPECT_THAT(OpNames(Fork("%false", "%join#0")), testing::Not(testing::ContainsRegex("mul|case")));
}

TEST(Deadness, RunTimePredicatesBranch) {
  EXPECT_EQ(Call(Fork("%p", "%join#0"), {3, 1}), "9");
  EXPECT_EQ(Call(Fork("%p", "%join#0"), {3, 0}), "7");
  EXPECT_EQ(Call(Fork("%p", "%join#1"), {3, 0}), "0");
  EXPECT_EQ(Call(Fork("%p", "%join#1"), {3, 1}), "1");
  EXPECT_THAT(OpNames(Fork("%p", "%join#0")), testing::ContainsRegex("case .*mul"));
}

TEST(Deadness, FetchingADeadValueIsAnError) {
  EXPECT_THAT(Call(Fork("%true", "%seven"), {3, 0}),
              HasSubstr("model.mlir: Const \"seven\": output 0 is fetched, but it is dead"));
  EXPECT_THAT(Call(Fork("%false", "%fork#1"), {3, 0}), HasSubstr("dead"));
  EXPECT_EQ(Call(Fork("%p", "%square"), {3, 1}), "9");
  EXPECT_THAT(Call(Fork("%p", "%square"), {3, 0}), testing::ContainsRegex("at run time: .*dead"));
}

TEST(Deadness, PredicatesMustBeScalarBools) {
  EXPECT_THAT(Call(Fork("%x", "%join#0"), {3, 0}),
              HasSubstr("Switch \"fork\": the predicate must be a scalar bool"));
}

// The first Merge is live if either predicate is true, and the second joins it with the rest.
TEST(Deadness, MergesNeedNotPairWithSwitches) {
  const std::string text = R"(tfg.func @f(%x: $, %p: tensor<i1>, %q: tensor<i1>) -> ($) {
    %a:2, %c0 = Switch(%x, %p) : ($, tensor<i1>) -> (~, ~)
    %b:2, %c1 = Switch(%x, %q) : ($, tensor<i1>) -> (~, ~)
    %twice, %c2 = AddV2(%a#1, %a#1) : (~, ~) -> (~)
    %minus, %c3 = Neg(%b#1) : (~) -> (~)
    %either:2, %c4 = Merge(%twice, %minus) : (~, ~) -> (~, tensor<i32>)
    %more, %c5 = AddV2(%either#0, %x) : (~, $) -> (~)
    %neither, %c6 = Mul(%a#0, %b#0) : (~, ~) -> (~)
    %all:2, %c7 = Merge(%more, %neither) : (~, ~) -> (~, tensor<i32>)
    return(%all#0) : $ })";
  EXPECT_EQ(Call(text, {5, 0, 0}), "25");
  EXPECT_EQ(Call(text, {5, 1, 0}), "15");
  EXPECT_EQ(Call(text, {5, 0, 1}), "0");
  EXPECT_EQ(Call(text, {5, 1, 1}), "15");
}

constexpr char kGraph[] = R"(module {
  tfg.graph #tf_type.version<producer = 2129, min_consumer = 12> {
    %c0 = _Retval(%word) name("text") {T = !tf_type.string, index = 1 : i64} : tensor<2x!tf_type.string>
    %c1 = _Retval(%sum) [%c5] device("/CPU:0") name("sum") {index = 0 : i64} : ~
    %sum, %c2 = tfg.Sub(%a, %b) name("sub") {T = i32} : ($, $) -> (~) loc("here")
    %b, %c3 = _Arg name("b") {T = i64, index = 1 : i64} : () -> ($)
    %a, %c4 = "tfg._Arg"() {_mlir_name = "a", index = 0 : i64} : () -> ($, !tf_type.control)
    %c5 = NoOp [%c2, %c3] {_output_shapes = [#tf_type.shape<?x3>, #tf_type.shape<*>]}
    %word, %c6 = Const {value = dense<["x", "y\22"]> : tensor<2x!tf_type.string>} : () -> (tensor<2x!tf_type.string>)
  }
})";

TEST(Graphs, HaveForwardReferencesArgumentsAndResults) {
  EXPECT_EQ(Call(kGraph, {5, 3}), "2 x y\"");
  EXPECT_EQ(Call(kGraph, {9}, {.inputs = {"sub"}, .outputs = {"sub:0"}}), "9");
  EXPECT_THAT(Call(kGraph, {9}, {.inputs = {"a"}}), HasSubstr("_Arg \"b\": nothing feeds"));
  EXPECT_THAT(Call(kGraph, {}, {.outputs = {"c"}}), HasSubstr("--output: there is no node \"c\""));
}

TEST(Graphs, AreRefusedWhenCutShort) {
  const std::string text = kGraph;
  for (size_t size = 0; size < text.size(); size += 3) {
    EXPECT_THAT(Imported(text.substr(0, size)).status().message(), HasSubstr("model.mlir")) << size;
  }
}

TEST(Graphs, AreRefusedWithCyclesAndRecursion) {
  EXPECT_THAT(Call("tfg.func @f() -> ($) { %a, %c = Neg(%a) : ($) -> ($) return(%a) : $ }"),
              HasSubstr("cycle"));
  EXPECT_THAT(Call("tfg.func @f() -> ($) { %a, %c = f : () -> ($) return(%a) : $ }"),
              HasSubstr("recursive"));
  EXPECT_THAT(Call("tfg.func @f() -> ($) { return(%a) : $ }"),
              HasSubstr("model.mlir:1:41: %a is not defined"));
}

TEST(Folding, LeavesOnlyConstants) {
  EXPECT_EQ(OpNames("tfg.func @f() -> ($) {" + Const("a", 2) +
                    "%b, %c = Mul(%a, %a) : ($, $) -> ($) return(%b) : $ }"),
            "constant constant ");
}

constexpr char kReducers[] = R"(
  tfg.func generic @Sum(%x: !tf_type.tensor, %y: !tf_type.tensor) -> (!tf_type.tensor) {
    %sum, %c = Add(%x, %y) {T = #tf_type.placeholder<"T">} : (~, ~) -> (~)
    %z = get_result(%sum) "z" : 0
    return(%z) : ~
  }
  tfg.func private @Count(%x: $, %y: $) -> ($, $) {
    %one, %c0 = Const {value = dense<1> : $} : () -> ($)
    %next, %c1 = Add(%x, %one) : ($, $) -> ($)
    %product, %c2 = Mul(%x, %y) : ($, $) -> ($)
    return(%next, %product) : $, $
  })";

// Reduces range(start, stop, step), all of them arguments, from one or two constants.
std::string Reduction(const std::string& function, const std::vector<int64_t>& state,
                      const std::string& attributes = "") {
  const bool is_pair = state.size() == 2;
  return absl::StrCat(
      kReducers, "tfg.func @f(%start: $, %stop: $, %step: $) -> (", is_pair ? "$, $" : "$", ") {",
      Const("a", state.front()), Const("b", state.back()),
      "%range, %c0 = RangeDataset(%start, %stop, %step) : ($, $, $) -> (tensor<!tf_type.variant>)",
      "%r:", state.size(), ", %c1 = ReduceDataset(%range, %a", is_pair ? ", %b" : "", ") {",
      attributes, "f = #tf_type.func<@", function, ", {T = i64}>, Tstate = [i64",
      is_pair ? ", i64]} : (~, $, $) -> ($, $) return(%r#0, %r#1) : $, $ }"
              : "]} : (~, $) -> ($) return(%r#0) : $ }");
}

TEST(ReduceDataset, SumsARange) {
  EXPECT_EQ(Call(Reduction("Sum", {0}), {0, 10, 1}), "45");
  EXPECT_EQ(Call(Reduction("Sum", {0}, "use_inter_op_parallelism = false, "), {0, 10, 1}), "45");
}

TEST(ReduceDataset, MayLeaveTheElementOut) {
  EXPECT_EQ(Call(Reduction("Count", {1, 1}), {1, 10, 1}), "10 362880");
}

TEST(ReduceDataset, CallsNothingOnAnEmptyDataset) {
  EXPECT_EQ(Call(Reduction("Sum", {1, 3}), {0, 0, 1}), "1 3");
  EXPECT_THAT(Call(Reduction("Sum", {1, 3}), {0, 1, 1}), HasSubstr("does not match its state"));
}

TEST(ReduceDataset, RefusesAZeroStep) {
  EXPECT_THAT(Call(Reduction("Sum", {0}), {0, 10, 0}), HasSubstr("step"));
}

}  // namespace
}  // namespace graft
