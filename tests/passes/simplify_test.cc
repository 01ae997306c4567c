#include "compiler/passes/simplify.h"

#include <gtest/gtest.h>

#include "compiler/ir/ops.h"
#include "tests/text/test_graphs.h"

namespace graft {
namespace {

Function WithBody(const std::string& body) {
  const std::string statements = body.find("return") == std::string::npos ? "return " + body : body;
  return FunctionOf("(x: f32[2, 3], v: f32[3], s: f32[], i: i32[], b: bool[], d: f32[n]) {" +
                    statements + "}");
}

void Expect(const std::string& before, const std::string& after) {
  EXPECT_EQ(TextOf(OrDie(Simplify(WithBody(before)))), TextOf(WithBody(after))) << before;
}

void ExpectUnchanged(const std::string& body) { Expect(body, body); }

TEST(Simplify, FoldsSmallConstants) {
  Expect("add(v, mul(f32[3] [1, 2, 3], 2))", "add(v, f32[3] [2, 4, 6])");
  Expect("add(v, f32[3] [2, 2, 2])", "add(v, 2)");
  Expect("reduce(iota(type=i32[5]), with=add)", "10");
  Expect("dim_value(dim=3)", "i64[] 3");
  Expect("assert(less(1, 2), message=never) return x", "x");
  ExpectUnchanged("assert(false, message=always) return x");
  ExpectUnchanged("seed()");
}

TEST(Simplify, MakesNothingBig) {
  Expect("exp(f32[30000, 30000] 0)", "f32[30000, 30000] 1");
  ExpectUnchanged("less(iota(type=i32[99, 99]), iota(type=i32[99, 99], axis=1))");
  ExpectUnchanged("pad(f32[2] [1, 2], 0, low=[100000])");
  ExpectUnchanged("broadcast(f32[2] [1, 2], shape=[9, 2])");
  ExpectUnchanged("while(0) (k) { yield less(k, 2000000000) } (k) { yield add(k, 1) }");
}

// The ops that are left of `use(w)`, for large weights w.
std::string OpsOnWeights(Value (*use)(Value)) {
  Builder builder;
  Tensor weights(DType::kI8, {300, 400});
  weights.SetInteger(1, 3);
  const Function simplified =
      OrDie(Simplify(OrDie(builder.Finish("f", {}, {use(Constant(builder, weights))}))));
  std::string names;
  for (const Op* op : simplified.body.ops) {
    names += PrimitiveName(op->primitive) + " ";
    if (op->Is<ConstantOp>())
      names += std::to_string(op->As<ConstantOp>()->value.GetInteger(1)) + " ";
  }
  return names;
}

TEST(Simplify, ComputesOnWeightsButDoesNotMoveThem) {
  EXPECT_EQ(OpsOnWeights([](Value w) { return Transpose(Reshape(w, {400, 300}), {1, 0}); }),
            "constant 3 transpose ");
  EXPECT_EQ(OpsOnWeights([](Value w) {
              const Value scales = Iota(w.builder(), {DType::kF32, {400}}, 0) + 1.0;
              return Transpose((Convert(w, DType::kF32) - 1.0) * scales, {1, 0});
            }),
            "constant 4 transpose ");
  EXPECT_EQ(OpsOnWeights([](Value w) { return Concat({w, w}, 0) * 2.0; }), "constant 6 ");
}

TEST(Simplify, MergesEqualOps) {
  Expect("[add(v, f32[3] [1, 2, 3]), add(v, f32[3] [1, 2, 3])]",
         "y = add(v, f32[3] [1, 2, 3]) return [y, y]");
  Expect("[reduce(x, with=add), reduce(x, with=add)]", "y = reduce(x, with=add) return [y, y]");
  ExpectUnchanged("[reduce(x, 0, with=add), reduce(x, 0, with=max)]");
  ExpectUnchanged("[max(s, 0), max(s, -0)]");
  ExpectUnchanged("[case(i) { yield exp(s) } { yield exp(s) }, exp(s)]");
  ExpectUnchanged("[add(s, 2), reduce(x, 0) (p, q) { yield add(p, mul(q, 2)) }]");
}

TEST(Simplify, DropsIdentitiesThatKeepEveryFloat) {
  Expect("div(mul(1, sub(add(x, -0), 0)), 1)", "x");
  Expect("[add(0, i), mul(i, 0), and(b, true), or(b, true), not(not(b))]", "[i, 0, b, true, b]");
  Expect("[select(true, x, neg(x)), max(-inf, x)]", "[x, x]");
  Expect("pow(x, 2)", "mul(x, x)");
  for (const char* body : {"add(x, 0)", "sub(x, -0)", "mul(x, 0)", "sub(x, x)", "div(1, x)",
                           "mul(complex(s, s), c64[] 1)"}) {
    ExpectUnchanged(body);
  }
}

TEST(Simplify, CollapsesOnlyLosslessConversions) {
  Expect("convert(convert(x, to=f64), to=f32)", "x");
  Expect("convert(convert(i, to=i64), to=u8)", "convert(i, to=u8)");
  Expect("bitcast(bitcast(x, to=u8), to=f32)", "x");
  ExpectUnchanged("convert(convert(x, to=f16), to=f32)");
  ExpectUnchanged("convert(convert(i, to=u32), to=i64)");
  ExpectUnchanged("convert(convert(i, to=f64), to=i8)");
}

TEST(Simplify, CollapsesMovement) {
  Expect("reshape(reshape(x, shape=[6]), shape=[2, 3])", "x");
  Expect("transpose(transpose(x, permutation=[1, 0]), permutation=[1, 0])", "x");
  Expect("transpose(reshape(v, shape=[1, 3]), permutation=[1, 0])", "reshape(v, shape=[3, 1])");
  Expect("transpose(broadcast(broadcast(v, shape=[1, 3]), shape=[4, 3]), permutation=[1, 0])",
         "broadcast(v, shape=[3, 4], axes=[0])");
  Expect("slice(slice(v, starts=[2], sizes=[3], steps=[-1]), starts=[1], sizes=[2])",
         "slice(v, starts=[1], sizes=[2], steps=[-1])");
  Expect("slice(concat(d, v, axis=0), starts=[n], sizes=[3])", "v");
  Expect("gather(x, 7, axes=[0])", "slice(x, starts=[1, 0], sizes=[1, 3])");
  Expect("pad(v, s, low=[-1])", "slice(v, starts=[1], sizes=[2])");
  Expect("mul(broadcast(v, shape=[n, 3]), 2)", "broadcast(mul(v, 2), shape=[n, 3])");
  ExpectUnchanged("slice(concat(v, v, axis=0), starts=[2], sizes=[2])");
  ExpectUnchanged("reshape(broadcast(v, shape=[2, 3]), shape=[6])");
  ExpectUnchanged("add(broadcast(v, shape=[3, 3], axes=[0]), broadcast(v, shape=[3, 3]))");
}

TEST(Simplify, FoldsZeroPaddingIntoAConvolution) {
  const std::string start =
      "a = reshape(x, shape=[1, 2, 3]) w = reshape(x, shape=[1, 3, 2]) return ";
  Expect(start + "convolution(pad(a, 0, low=[0, 2, 0]), w, pad_low=[1])",
         start + "convolution(a, w, pad_low=[3])");
  ExpectUnchanged(start + "convolution(pad(a, 1, low=[0, 2, 0]), w)");
  ExpectUnchanged(start + "convolution(pad(a, 0, low=[1, 0, 0]), w)");
  ExpectUnchanged(start + "convolution(pad(a, 0, low=[0, -1, 0], high=[0, 1, 0]), w, pad_low=[1])");
}

TEST(Simplify, RemovesEmptyTensors) {
  const std::string start = "e = slice(x, sizes=[2, 0]) return ";
  Expect(start + "exp(e)", "f32[2, 0] 0");
  Expect(start + "concat(e, x, axis=1)", "x");
  Expect(start + "reduce(e, s, axes=[1], with=max)", "broadcast(s, shape=[2])");
  Expect(start + "dot(e, e, rhs_contracting=[1])", "f32[2, 2] 0");
  Expect(start + "pad(e, s, low=[0, 4])", "broadcast(s, shape=[2, 4])");
  Expect(start + "scatter(x, i, e, axes=[0], with=add)", "x");
}

TEST(Simplify, TrimsControlFlow) {
  Expect("case(5) { yield x } { yield neg(x) }", "neg(x)");
  Expect("p, q = case(i) { yield exp(s), s } { yield s, neg(s) } return q",
         "case(i) { yield s } { yield neg(s) }");
  Expect(R"(sum, same, unused = while(s, v, x) (p, q, r) { yield less(p, 9) } (p, q, r) {
              yield add(p, reduce(q, with=add)), q, add(r, p)
            }
            return [sum, same])",
         R"(step = reduce(v, with=add)
            return [while(s) (p) { yield less(p, 9) } (p) { yield add(p, step) }, v])");
  ExpectUnchanged(R"(p, q = while(s, neg(s)) (p, q) { yield less(p, 9) } (p, q) { yield q, exp(p) }
                     return p)");
  ExpectUnchanged(R"(while(i, s) (k, p) { yield less(k, 9) } (k, p) {
                       assert(less(p, 5), message=small)
                       yield add(k, 1), exp(p)
                     }
                     return x)");
  // If n is not 3, this fails only when the body runs.
  ExpectUnchanged("while(v) (p) { yield b } (p) { yield add(p, reshape(d, shape=[3])) }");
}

}  // namespace
}  // namespace graft
