// Expected values are worked out from the definitions of the primitives.
#include "compiler/eval/evaluator.h"

#include <gtest/gtest.h>

#include "tests/text/test_graphs.h"

namespace graft {
namespace {

std::string Outcome(const std::string& functions, const std::string& arguments, uint64_t seed = 0) {
  const Module module = ModuleOf(functions);
  const auto results = Evaluate(module, module.functions.back(), TensorsOf(arguments), seed);
  return results.ok() ? TextOf(*results) : ErrorOf(results);
}

// `body` may use x, which is i32[2, 3] [[1, 2, 3], [4, 5, 6]].
void Expect(const std::string& body, const std::string& expected) {
  const std::string statements = body.find("return") == std::string::npos ? "return " + body : body;
  EXPECT_EQ(
      Outcome("function f(x: i32[2, 3]) {" + statements + "}", "i32[2, 3] [1, 2, 3, 4, 5, 6]"),
      TextOf(TensorsOf(expected)))
      << body;
}

TEST(Evaluator, Integers) {
  Expect("add(i8[2] [127, -128], i8[2] [1, -1])", "i8[2] [-128, 127]");
  Expect("mul(i4[2] [7, -8], i4[2] [3, -1])", "i4[2] [5, -8]");
  Expect("div(i32[4] [-7, 7, 5, -2147483648], i32[4] [2, -2, 0, -1])",
         "i32[4] [-3, -3, -1, -2147483648]");
  Expect("div(i64[] -9223372036854775808, -1)", "i64[] -9223372036854775808");
  Expect("div(u8[2] [200, 5], u8[2] [3, 0])", "u8[2] [66, 255]");
  Expect("rem(i32[4] [-7, 7, 5, -2147483648], i32[4] [2, -2, 0, -1])", "i32[4] [-1, 1, 5, 0]");
  Expect("pow(i32[5] [3, 2, 1, -1, 0], i32[5] [4, -1, -5, -3, 0])", "i32[5] [81, 0, 1, -1, 1]");
  Expect("abs(i8[2] [-128, -3])", "i8[2] [-128, 3]");
  Expect("sign(i16[3] [-9, 0, 9])", "i16[3] [-1, 0, 1]");
  Expect("less(u64[] 1, 18446744073709551615)", "true");
  Expect("popcount(i16[2] [-1, 5])", "i16[2] [16, 2]");
  Expect("count_leading_zeros(i8[3] [0, 1, -1])", "i8[3] [8, 7, 0]");
  Expect("shift_left(1, i32[3] [31, 32, -1])", "i32[3] [-2147483648, 0, 0]");
  Expect("shift_right_logical(-2, i8[2] [1, 8])", "i8[2] [127, 0]");
  Expect("shift_right_arithmetic(128, u8[2] [1, 9])", "u8[2] [192, 255]");
  Expect("[add(true, true), not(true), not(u2[] 1)]", "true, false, u2[] 2");
}

TEST(Evaluator, Floats) {
  Expect("max(f32[4] [nan, 1, -0, 0], f32[4] [1, nan, 0, -0])", "f32[4] [nan, nan, 0, 0]");
  Expect("min(f32[3] [nan, -0, 0], f32[3] [1, 0, -0])", "f32[3] [nan, -0, -0]");
  Expect("round_even(f32[3] [0.5, -2.5, 3.5])", "f32[3] [0, -2, 4]");
  Expect("round_away(f32[3] [0.5, -2.5, 0.49999997])", "f32[3] [1, -3, 0]");
  Expect("rem(f64[2] [-5.5, 1], f64[2] [2, 0])", "f64[2] [-1.5, nan]");
  Expect("sign(f32[3] [-0, nan, -4])", "f32[3] [-0, nan, -1]");
  Expect("logistic(f32[3] [-inf, 0, inf])", "f32[3] [0, 0.5, 1]");
  Expect("[equal(nan, nan), not_equal(nan, nan), less_equal(nan, 1)]", "false, true, false");
  Expect("add(bf16[2] [256, 258], 1)", "bf16[2] [256, 260]");
  Expect("mul(c64[] (1, 2), c64[] (3, 4))", "c64[] (-5, 10)");
  Expect("[abs(c64[] (3, 4)), sqrt(c128[] (-4, -0))]", "5.0, c128[] (0, -2)");
  Expect("max(c64[2] [(1, 2), (1, 9)], c64[2] [(1, 3), (2, 0)])", "c64[2] [(1, 3), (2, 0)]");
}

TEST(Evaluator, Conversions) {
  Expect("convert(f32[4] [-1.9, 300, nan, -inf], to=i8)", "i8[4] [-1, 127, 0, -128]");
  Expect("convert(f32[2] [-1, 1e30], to=u64)", "u64[2] [0, 18446744073709551615]");
  Expect("convert(i32[2] [-1, 300], to=u8)", "u8[2] [255, 44]");
  Expect("convert(f32[3] [-0, nan, 0.1], to=bool)", "bool[3] [false, true, true]");
  Expect("convert(f32[2] [65519, 65520], to=f16)", "f16[2] [65504, inf]");
  Expect("[convert(c64[] (0, 1), to=bool), convert(c64[] (2, 1), to=i32)]", "true, 2");
  // 2^60 + 2^36 + 1 is just above a tie, which rounding through f64 would lose.
  Expect("convert(i64[] 1152921573326323713, to=f32)", "f32[] 0x5d800001");
  Expect("reduce(convert(i4[600] -3, to=f32), with=add)", "-1800.0");
  Expect("bitcast(1.0, to=u8)", "u8[4] [0, 0, 128, 63]");
  Expect("bitcast(u16[1, 2] [1, 2], to=u32)", "u32[1] [131073]");
}

TEST(Evaluator, Movement) {
  Expect("iota(type=f32[2, 2], axis=1)", "f32[2, 2] [0, 1, 0, 1]");
  Expect("transpose(x, permutation=[1, 0])", "i32[3, 2] [1, 4, 2, 5, 3, 6]");
  Expect("broadcast(x, shape=[3, 2, 2], axes=[2, 0])",
         "i32[3, 2, 2] [1, 4, 1, 4, 2, 5, 2, 5, 3, 6, 3, 6]");
  Expect("slice(x, starts=[1, 2], sizes=[2, 2], steps=[-1, -2])", "i32[2, 2] [6, 4, 3, 1]");
  Expect("pad(x, 9, low=[-1, 1], high=[0, -2], interior=[0, 1])", "i32[1, 4] [9, 4, 9, 5]");
  Expect("pad(i32[0] [], 7, low=[2], interior=[3])", "i32[2] [7, 7]");
  Expect("concat(x, i32[2, 0] [], i32[2, 1] [7, 8], axis=1)", "i32[2, 4] [1, 2, 3, 7, 4, 5, 6, 8]");
  Expect(
      "t = transpose(iota(type=i32[70, 50]), permutation=[1, 0])"
      "return reduce(equal(t, iota(type=i32[50, 70], axis=1)), with=and)",
      "true");
}

TEST(Evaluator, GatherClampsAndScatterDrops) {
  Expect("gather(x, i8[2] [-4, 9], axes=[1], sizes=[1, 2])", "i32[2, 1, 2] [1, 2, 2, 3]");
  Expect("gather(x, u64[] 18446744073709551615, axes=[0])", "i32[1, 3] [4, 5, 6]");
  Expect("scatter(x, i32[4] [0, 1, 2, -1], i32[4, 1, 2] 10, axes=[1], with=add)",
         "i32[2, 3] [11, 22, 13, 4, 5, 6]");
  Expect(
      "return [scatter(x, i32[2] 1, i32[2] 1, i32[2, 1, 1] [7, 8], axes=[0, 1], with=replace), x]",
      "i32[2, 3] [1, 2, 3, 4, 8, 6], i32[2, 3] [1, 2, 3, 4, 5, 6]");
}

TEST(Evaluator, Reductions) {
  Expect("reduce(x, 10, axes=[0], with=add)", "i32[3] [15, 17, 19]");
  Expect("reduce(x, 0) (a, b) { yield add(mul(a, 10), b) }", "123456");
  Expect("reduce(f32[2, 0] [], axes=[1], with=max)", "f32[2] -inf");
  Expect("reduce(bf16[1000] 1, with=add)", "bf16[] 1000");
  Expect("a, b = reduce(x, neg(x), 0, 7) (p, q, r, s) { yield q, r } return [a, b]", "5, 6");
  Expect(
      "reduce_window(x, 0, sizes=[1, 2], dilations=[1, 2], strides=[2, 1], pad_low=[0, 1],"
      "with=add)",
      "i32[1, 2] [2, 4]");
  Expect("reduce_window(i32[1] [5], 1, sizes=[2], pad_high=[1], with=add)", "i32[1] [7]");
  Expect("scan(x, axis=1, with=sub)", "i32[2, 3] [1, -1, -4, 4, -1, -7]");
  Expect("k, v = sort(i32[4] [2, 1, 2, 1], iota(type=i32[4]), axis=0, with=less) return v",
         "i32[4] [1, 3, 0, 2]");
  Expect("sort(x, axis=0) (a, b) { yield less(b, a) }", "i32[2, 3] [4, 5, 6, 1, 2, 3]");
}

TEST(Evaluator, Contractions) {
  Expect("dot(x, x, rhs_contracting=[1])", "i32[2, 2] [14, 32, 32, 77]");
  Expect("dot(x, x, lhs_batch=[1], lhs_contracting=[0], rhs_contracting=[0])",
         "i32[3] [17, 29, 45]");
  Expect("[dot(i8[2] 100, i8[2] 2), dot(i8[2] 100, i8[2] 2, result=i32)]", "i8[] -112, 400");
  Expect("dot(bool[2] true, bool[2] true)", "true");
  Expect("dot(c64[1] (0, 1), c64[1] (0, 1))", "c64[] (-1, 0)");
  Expect("dot(f32[2, 0] [], f32[0] [])", "f32[2] 0");
  Expect(
      "convolution(reshape(x, shape=[1, 3, 2]), i32[2, 1, 2] [1, 10, 2, 20], groups=2,"
      "pad_low=[1], strides=[2])",
      "i32[1, 2, 2] [2, 40, 13, 160]");
  Expect("convolution(reshape(x, shape=[1, 3, 2]), i32[2, 2, 1] [1, 2, 3, 4], dilations=[2])",
         "i32[1, 1, 1] [44]");
}

TEST(Evaluator, ControlFlow) {
  Expect("a, b = while(0, 1) (a, b) { yield less(a, 50) } (a, b) { yield b, add(a, b) } return a",
         "55");
  Expect("[case(0) { yield 1 } { yield 2 }, case(-1) { yield 1 } { yield 2 }]", "1, 2");
  // The state starts as a value that the body also reads, so it cannot change in place.
  Expect(
      "y = neg(x) i, z = while(0, y) (i, z) { yield less(i, 2) } (i, z) {"
      "  row = gather(y, sub(1, i), axes=[0])"
      "  yield add(i, 1), scatter(z, i, row, axes=[0], with=replace)"
      "} return z",
      "i32[2, 3] [-4, -5, -6, -1, -2, -3]");
}

TEST(Evaluator, SymbolsAndChecks) {
  const std::string functions = R"(
      private function twice(x: i32[k]) { return concat(x, x, axis=0) }
      function f(x: i32[n], y: i32[n], count: i64[]) {
        require(nonnegative=n - 1, message="too short")
        assert(not_equal(count, 2), message="not two")
        bind_dim(count, symbol=k, bound=2*n)
        return [slice(call(x, callee=twice), sizes=[k]), dim_value(dim=n*k), seed()]
      })";
  EXPECT_EQ(Outcome(functions, "i32[2] [1, 2], i32[2] 0, i64[] 3", 9),
            "i32[3] 1 2 1\ni64[] 6\nu64[] 9\n");
  EXPECT_EQ(Outcome(functions, "i32[0] 0, i32[0] 0, i64[] 0"), "too short");
  EXPECT_EQ(Outcome(functions, "i32[2] 0, i32[2] 0, i64[] 2"), "not two");
  EXPECT_EQ(Outcome(functions, "i32[2] 0, i32[2] 0, i64[] 5"), "the size k is 5, outside 0 to 4");
  EXPECT_EQ(Outcome(functions, "i32[2] 0, i32[3] 0, i64[] 0"), "y: expected i32[2], got i32[3]");
  EXPECT_EQ(Outcome(functions, "i32[2] 0"), "f takes 3 tensors, not 1");
}

}  // namespace
}  // namespace graft
