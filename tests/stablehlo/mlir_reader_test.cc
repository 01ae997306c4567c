#include <cmath>
#include <string>

#include "frontends/stablehlo/jax_names.h"
#include "frontends/stablehlo/syntax.h"
#include "frontends/stablehlo/vhlo.h"
#include "gmock/gmock.h"
#include "gtest/gtest.h"

namespace graft::stablehlo {
namespace {

using ::testing::ElementsAre;
using ::testing::HasSubstr;

mlir::Document Parse(const std::string& text) {
  absl::StatusOr<mlir::Document> document = ParseText(text, "m.mlir");
  EXPECT_TRUE(document.ok()) << document.status();
  return std::move(document).value();
}

std::string ErrorOf(const std::string& text) {
  return std::string(ParseText(text, "m.mlir").status().message());
}

std::string WithAttribute(const std::string& value) {
  return "\"test.op\"() {value = " + value + "} : () -> ()";
}

Tensor Elements(const std::string& dense) {
  const mlir::Document document = Parse(WithAttribute(dense));
  return document.top_level().operations[0]->attributes[0].value->elements.value();
}

Extents IntegersOf(const Tensor& tensor) {
  Extents values(tensor.element_count());
  for (size_t i = 0; i < values.size(); ++i) values[i] = tensor.GetInteger(i);
  return values;
}

std::string Repeated(const std::string& text, int count) {
  std::string all;
  for (int i = 0; i < count; ++i) all += text;
  return all;
}

TEST(MlirText, ReadsGenericOpsOfAnyDialect) {
  const mlir::Document document = Parse(R"mlir(
    %pair:2 = "a.source"() <{n = -3 : i32}> {"odd key", skipped = #a.b<"}" -> [<>]>}
        : () -> (tensor<?x0x3xcomplex<f64>>, !a.handle<i1>) loc(#later)
    "a.sink"(%pair#1) ({ ^entry(%x: i32): "a.use"(%x, %pair) : (i32, i32) -> () }) : (i1) -> ()
    #later = loc("name"(callsite("dir/f.py":7:1 to :9 at "g.py":1:1))))mlir");
  const mlir::Operation& source = *document.top_level().operations[0];
  const mlir::Operation& sink = *document.top_level().operations[1];
  EXPECT_EQ(mlir::Find(source.attributes, "n")->integer, -3);
  EXPECT_EQ(mlir::Find(source.attributes, "odd key")->kind, mlir::Attribute::Kind::kUnit);
  EXPECT_EQ(ToString(document.TypeOf(source.results[0])), "tensor<?x0x3xcomplex<f64>>");
  EXPECT_EQ(mlir::LocationName(source.location), "name");
  EXPECT_EQ(mlir::SourceLine(source.location), "f.py:7");
  EXPECT_EQ(sink.line, 4);
  EXPECT_THAT(sink.operands, ElementsAre(source.results[1]));
  EXPECT_THAT(sink.regions[0].operations[0]->operands,
              ElementsAre(sink.regions[0].arguments[0].value, source.results[0]));
}

TEST(MlirText, ReadsDenseElements) {
  EXPECT_THAT(IntegersOf(Elements("dense<[[1, -2], [255, 0x7F]]> : tensor<2x2xi8>")),
              ElementsAre(1, -2, -1, 127));
  EXPECT_THAT(IntegersOf(Elements("dense<\"0x0100FEFF\"> : tensor<2xi16>")), ElementsAre(1, -2));
  EXPECT_THAT(IntegersOf(Elements("dense<\"0x010001\"> : tensor<3xi1>")), ElementsAre(1, 0, 1));
  EXPECT_THAT(IntegersOf(Elements("dense<\"0x06\"> : tensor<3xi1>")), ElementsAre(0, 1, 1));
  EXPECT_EQ(Elements("dense<18446744073709551615> : tensor<ui64>").Load<uint64_t>(0), UINT64_MAX);
  EXPECT_EQ(Elements("dense<0xFF80> : tensor<bf16>").GetDouble(0), -INFINITY);
  EXPECT_EQ(Elements("dense<(1.0, -2.5e-1)> : tensor<complex<f32>>").Load<float>(1), -0.25);
  EXPECT_EQ(Elements("dense<> : tensor<2x0xf32>").element_count(), 0);
}

TEST(MlirText, ReadsResources) {
  const std::string op = WithAttribute("dense_resource<w> : tensor<2xi16>");
  const mlir::Document document =
      Parse(op + R"({-# dialect_resources: { builtin: { w: "0x020000000100FEFF" } } #-})");
  EXPECT_THAT(IntegersOf(document.top_level().operations[0]->attributes[0].value->elements.value()),
              ElementsAre(1, -2));
  EXPECT_THAT(ErrorOf(op + R"({-# dialect_resources: { builtin: { w: "0x02" } } #-})"),
              HasSubstr("does not match tensor<2xi16>"));
}

TEST(MlirText, KeepsASplatAsOneElement) {
  EXPECT_EQ(Elements("dense<1.5> : tensor<1000000x1000000xf32>").element_count(), 1);
}

TEST(MlirText, RefusesElementsThatDoNotFitTheirType) {
  for (const char* dense :
       {"dense<[1, 2]> : tensor<3xi32>", "dense<[1, 2]> : tensor<1xi32>", "dense<256> : tensor<i8>",
        "dense<1.5> : tensor<i32>", "dense<[1]> : tensor<9999999999xi32>", "dense<> : tensor<1xi1>",
        "dense<\"0x010203\"> : tensor<2xi16>", "dense<1> : tensor<?xi32>"}) {
    EXPECT_THAT(ErrorOf(WithAttribute(dense)), HasSubstr("m.mlir:1:")) << dense;
  }
}

TEST(MlirText, PointsAtASyntaxError) {
  EXPECT_EQ(ErrorOf("module {\n  func.func @f(%x tensor<f32>)\n}"),
            "m.mlir:2:19: expected ':'\n"
            "  func.func @f(%x tensor<f32>)\n"
            "                  ^");
  EXPECT_THAT(ErrorOf("module {"), HasSubstr("the file ends"));
}

TEST(MlirText, EndsAValuesScopeWithItsRegion) {
  EXPECT_THAT(ErrorOf(R"("a"() ({ %x = "b"() : () -> i1 }) : () -> ()  "c"(%x) : (i1) -> ())"),
              HasSubstr("%x is not defined"));
}

TEST(MlirText, RefusesDeepNesting) {
  for (const std::string& text :
       {Repeated("module {", 9999), WithAttribute(Repeated("[", 9999)),
        WithAttribute(Repeated("{a = ", 9999)), WithAttribute(Repeated("tuple<", 9999)),
        WithAttribute(Repeated("() -> (", 9999)), WithAttribute(Repeated("#stablehlo<a ", 9999)),
        "#a = loc(" + Repeated("\"name\"(", 9999)}) {
    EXPECT_THAT(ErrorOf(text), HasSubstr("deeper than the limit")) << text.substr(0, 40);
  }
}

TEST(MlirText, SurvivesALocationThatContainsItself) {
  const mlir::Document document = Parse(R"("a"() : () -> () loc(#a)  #a = loc("n"(#a)))");
  EXPECT_EQ(mlir::SourceLine(document.top_level().operations[0]->location), "");
}

TEST(MlirBytecode, RefusesNewerVersionsAndTruncation) {
  const auto error = [](const std::string& bytes) { return ReadVhlo(bytes).status().ToString(); };
  EXPECT_THAT(error("ML\xEFR\x0F"), HasSubstr("version 7 is newer"));
  EXPECT_THAT(error("ML\xEFR\x0Dproducer"), HasSubstr("ends too soon"));
}

TEST(JaxNames, GiveTrees) {
  const Signature signature = {
      *ArgumentsFromNames({"s.m[0]", "s.m[2]", R"(s.d['a\'\xe9'])", "args[0]", "kwargs['k']"}),
      *ResultFromNames({"result[0][<flat index 0>]", "result[1][-1]"})};
  EXPECT_THAT(signature.ArgumentPaths(), ElementsAre("s/m/0", "s/m/2", "s/d/a'é", "args_0", "k"));
  EXPECT_THAT(signature.ResultPaths(), ElementsAre("result/0/0", "result/1/-1"));
}

TEST(JaxNames, ThatMakeNoTreeAreNumbered) {
  EXPECT_THAT(ArgumentsFromNames({"a[0]", "b", "a[1]"})->keys, ElementsAre("arg0", "arg1", "arg2"));
  EXPECT_THAT(ArgumentsFromNames({"a", "a.b"})->keys, ElementsAre("arg0", "arg1"));
  EXPECT_THAT(ArgumentsFromNames({"a['b", "c"})->keys, ElementsAre("arg0", "c"));
  EXPECT_EQ(ResultFromNames({"result", "result"})->kind, Tree::Kind::kTuple);
}

}  // namespace
}  // namespace graft::stablehlo
