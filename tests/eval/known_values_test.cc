#include "compiler/eval/known_values.h"

#include <gtest/gtest.h>

#include "compiler/eval/evaluator.h"
#include "compiler/ir/ops.h"
#include "tests/text/test_graphs.h"

namespace graft {
namespace {

Function WithSizes(const std::string& expression) {
  return FunctionOf(R"((x: bool[n, m], k: i64[1]) {
      n = dim_value(dim=n)
      m = dim_value(dim=m)
      f = convert(n, to=f32)
      shape = concat(reshape(n, shape=[1]), i64[1] [3], reshape(m, shape=[1]), axis=0)
      return )" + expression +
                    "}");
}

// Also checks the expressions against the evaluator.
std::string DimsOf(const std::string& expression) {
  const Function function = WithSizes(expression);
  const auto dims = KnownValues().DimsOf(function.body.results[0]);
  if (!dims) return "unknown";
  for (int64_t n = 0; n < 24; ++n) {
    for (int64_t m : {1, 2, 7}) {
      const Tensor actual =
          OrDie(Evaluate({}, function, {{DType::kBool, {n, m}}, {DType::kI64, {1}}}))[0];
      for (size_t i = 0; i < dims->size(); ++i) {
        const Dim value =
            (*dims)[i].Substitute([&](const std::string& name) { return name == "n" ? n : m; });
        EXPECT_EQ(value.constant(), actual.GetInteger(i)) << expression << " at " << n << ", " << m;
      }
    }
  }
  return ToString(*dims);
}

std::string ConstantOf(const std::string& expression) {
  const Function function = WithSizes(expression);
  const std::optional<Tensor> constant = KnownValues().ConstantOf(function.body.results[0]);
  return constant ? TextOf({*constant}) : "unknown";
}

TEST(KnownValues, FollowsShapeArithmetic) {
  EXPECT_EQ(DimsOf("gather(shape, i32[2] [2, 0], axes=[0])"), "[m, n]");
  EXPECT_EQ(DimsOf("reduce(shape, with=mul)"), "[3*m*n]");
  EXPECT_EQ(DimsOf("select(equal(shape, -1), 1, shape)"), "[n, 3, m]");
  EXPECT_EQ(DimsOf("min(n, 9223372036854775807)"), "[n]");
  EXPECT_EQ(DimsOf("div(convert(n, to=i32), 2)"), "[floordiv(n, 2)]");
  EXPECT_EQ(DimsOf("slice(concat(k, shape, axis=0), starts=[1], sizes=[1])"), "[n]");
  EXPECT_EQ(DimsOf("scatter(shape, 1, i64[1] [5], axes=[0], with=replace)"), "[n, 5, m]");
  EXPECT_EQ(DimsOf("select(and(not_equal(sign(n), 1), not_equal(rem(n, 4), 0)), i64[] 1, 0)"),
            "[0]");
}

TEST(KnownValues, FollowsExactFloats) {
  EXPECT_EQ(DimsOf("convert(floor(mul(f, 2)), to=i64)"), "[2*n]");
  EXPECT_EQ(DimsOf("convert(mul(f, 0.5), to=i64)"), "[floordiv(n, 2)]");
  EXPECT_EQ(DimsOf("convert(ceil(div(f, 3)), to=i64)"), "[floordiv(n + 2, 3)]");
}

TEST(KnownValues, AgreesWithTheEvaluatorWhereSignsAreOpen) {
  for (const char* expression :
       {"div(sub(n, 9), 4)", "div(n, -3)", "rem(sub(n, 9), 4)", "rem(n, m)", "abs(sub(n, m))",
        "select(less(n, m), n, neg(m))", "or(equal(n, 3), less_equal(m, n))",
        "convert(div(sub(f, 10), 3), to=i32)", "convert(sub(n, 2), to=bool)"}) {
    EXPECT_NE(DimsOf(expression), "unknown") << expression;
  }
}

TEST(KnownValues, DeclinesWhatWrapsOrRounds) {
  for (const char* expression :
       {"k", "add(k, n)", "convert(n, to=i8)", "convert(sub(n, 1), to=u32)",
        "add(n, 9223372036854775807)", "mul(convert(n, to=i32), 1664525000)",
        "convert(mul(f, 0.7), to=i64)", "convert(mul(div(f, 3), 3), to=i64)",
        "convert(convert(n, to=f16), to=i64)", "div(n, 0)",
        "convert(mul(f, 0.99951171875), to=i64)", "u64[] 18446744073709551615"}) {
    EXPECT_EQ(DimsOf(expression), "unknown") << expression;
  }
}

TEST(KnownValues, EvaluatesConstantsWithinLimits) {
  EXPECT_EQ(ConstantOf("sqrt(f32[2] [4, 9])"), "f32[2] 2 3\n");
  EXPECT_EQ(ConstantOf("mul(gather(convert(shape, to=f32), 1, axes=[0]), 0.7)"), "f32[1] 2.1\n");
  EXPECT_EQ(ConstantOf("while(1) (i) { yield less(i, 9) } (i) { yield add(i, i) }"), "i32[] 16\n");
  EXPECT_EQ(ConstantOf("while(1) (i) { yield true } (i) { yield i }"), "unknown");
  EXPECT_EQ(ConstantOf("f32[40000, 40000] 1"), "unknown");
  EXPECT_EQ(ConstantOf("seed()"), "unknown");
  EXPECT_EQ(ConstantOf("n"), "unknown");
}

TEST(KnownValues, FollowsLongChainsWhileBuilding) {
  Builder builder;
  KnownValues known;
  Value size = DimValue(builder, builder.AddParameter({DType::kF32, {Dim::Symbol("n")}}).dim(0));
  for (int i = 0; i < 50000; ++i) size = size + 1.0;
  EXPECT_EQ(ToString(known.DimsOf(size).value()), "[n + 50000]");
  EXPECT_EQ(ToString(known.DimsOf(size - 50000.0).value()), "[n]");
}

}  // namespace
}  // namespace graft
