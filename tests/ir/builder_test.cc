#include "compiler/ir/builder.h"

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <cmath>

#include "compiler/ir/ops.h"
#include "compiler/ir/verifier.h"

namespace graft {
namespace {

using ::testing::HasSubstr;

constexpr DType kF32 = DType::kF32;

std::string ErrorIn(const Builder& builder) { return std::string(builder.status().message()); }

Function Finish(Builder& builder, const std::vector<std::string>& arguments, Value result) {
  return *builder.Finish("f", {.arguments = FlatTree(arguments)}, {result});
}

std::string ErrorIn(const Function& function) {
  return std::string(Verify({{function}}).message());
}

TEST(Builder, KeepsTheFirstErrorWithItsOrigin) {
  Builder builder;
  const Value x = builder.AddParameter({kF32, {2, 3}});
  builder.set_origin("layer 7");
  const Value bad = MatMul(x, x);
  Transpose(Reshape(bad, {5}), {4, 4});
  EXPECT_EQ(ErrorIn(builder),
            "layer 7: dot of f32[2, 3], f32[2, 3]: contracted sizes differ: 3 and 2");
}

TEST(Builder, LeavesUndecidedShapeRulesToRunTime) {
  Builder builder;
  const Value x = builder.AddParameter({kF32, {Dim::Symbol("n")}});
  const Value y = builder.AddParameter({kF32, {4}});
  const Function function = Finish(builder, {"x", "y"}, x + y + x);
  EXPECT_EQ(function.body.results[0].type().ToString(), "f32[4]");
  std::vector<std::string> required;
  ForEachOp(function.body, [&](const Op& op) {
    if (const auto* rule = op.As<RequireOp>()) required.push_back(rule->nonnegative.ToString());
  });
  EXPECT_THAT(required, ::testing::UnorderedElementsAre("n - 4", "-n + 4"));
}

TEST(Builder, RefusesTensorsPastTheLimits) {
  Builder too_large;
  Full(too_large, {kF32, {1 << 20, 1 << 20}}, 0);
  EXPECT_THAT(ErrorIn(too_large), HasSubstr("above the limit of 2147483647 elements"));
  Builder too_deep;
  Full(too_deep, {kF32, Shape(33, 1)}, 0);
  EXPECT_THAT(ErrorIn(too_deep), HasSubstr("rank 33 is above the limit"));
}

TEST(Builder, RefusesACombinerThatCaptures) {
  Builder builder;
  const Value x = builder.AddParameter({kF32, {4}});
  const Value outside = builder.AddParameter({kF32, {}});
  Reduce({x}, {outside}, {0}, [&](const Values& pair) { return Values{pair[0] + outside}; });
  EXPECT_THAT(ErrorIn(builder), HasSubstr("its region uses a value from outside"));
}

TEST(Verifier, FindsAValueThatLeftItsRegion) {
  Builder builder;
  const Value x = builder.AddParameter({kF32, {}});
  Value inner;
  If(IsNan(x), [&] { return Values{inner = -x}; }, [&] { return Values{x}; });
  EXPECT_THAT(ErrorIn(Finish(builder, {"x"}, inner)), HasSubstr("outside its scope"));
}

TEST(Verifier, FindsASymbolWithoutAValue) {
  Builder builder;
  const Value size = DimValue(builder, Dim::Symbol("n"));
  EXPECT_THAT(ErrorIn(Finish(builder, {}, size)), HasSubstr("the symbol n has no value"));
}

TEST(Verifier, FindsRecursionAndWrongSignatures) {
  Builder recursive;
  const Value x = recursive.AddParameter({kF32, {}});
  const Value again = recursive.CreateOne(CallOp{"f", {x.type()}}, {x});
  EXPECT_THAT(ErrorIn(Finish(recursive, {"x"}, again)), HasSubstr("calls itself"));
  Builder miscounted;
  const Value y = miscounted.AddParameter({kF32, {}});
  EXPECT_THAT(ErrorIn(Finish(miscounted, {"y", "z"}, y)), HasSubstr("leaves do not match"));
}

TEST(Signature, EscapesKeysInPaths) {
  const Tree list = {Tree::Kind::kList, {Tree{Tree::Kind::kNone}, Tree{}}};
  const Tree dict = {Tree::Kind::kDict, {list}, {"a/b~"}};
  const Signature signature = {.arguments = {Tree::Kind::kNamedTuple, {dict}, {"p"}},
                               .result = list};
  EXPECT_THAT(signature.ArgumentPaths(), ::testing::ElementsAre("p/a~1b~0/1"));
  EXPECT_THAT(signature.ResultPaths(), ::testing::ElementsAre("result/1"));
}

TEST(NarrowFloats, RoundTiesToEvenAndOverflowByTheirOwnRules) {
  EXPECT_EQ(EncodeNarrowFloat(DType::kF16, 2049), 0x6800);
  EXPECT_EQ(EncodeNarrowFloat(DType::kF16, 2051), 0x6802);
  EXPECT_EQ(EncodeNarrowFloat(DType::kF16, 65520), 0x7c00);
  EXPECT_EQ(EncodeNarrowFloat(DType::kF16, std::ldexp(1, -25)), 0);
  EXPECT_EQ(EncodeNarrowFloat(DType::kF8E4M3FN, 448), 0x7e);
  EXPECT_EQ(EncodeNarrowFloat(DType::kF8E4M3FN, 480), 0x7f);
  EXPECT_EQ(EncodeNarrowFloat(DType::kF8E5M2FNUZ, -0.0), 0);
  EXPECT_EQ(EncodeNarrowFloat(DType::kF4E2M1, -100), 0xf);
  EXPECT_EQ(DecodeNarrowFloat(DType::kF8E8M0, 0), std::ldexp(1.0F, -127));
}

TEST(NarrowFloats, EveryNumberSurvivesARoundTrip) {
  for (int i = 0; i < kDTypeCount; ++i) {
    const auto dtype = static_cast<DType>(i);
    for (int bits = 0; IsNarrowFloat(dtype) && bits < 1 << BitWidth(dtype); ++bits) {
      const float value = DecodeNarrowFloat(dtype, bits);
      ASSERT_TRUE(std::isnan(value) || EncodeNarrowFloat(dtype, value) == bits)
          << DTypeName(dtype) << " " << bits;
    }
  }
}

}  // namespace
}  // namespace graft
