#include <algorithm>

#include "gmock/gmock.h"
#include "graft/runtime.hpp"
#include "tests/runtime/described.h"

namespace graft {
namespace {

using ::testing::ElementsAre;
using ::testing::HasSubstr;
using Node = runtime::Value;

constexpr float kA[] = {1, 2}, kB[] = {3, 4};
constexpr int32_t kCount[] = {5};

Node Floats(const float (&values)[2]) { return Node::Leaf(values, {2}); }

std::string FlattenError(const std::string& type, Node value) {
  const Described model("p: " + type);
  std::vector<graft_tensor> leaves;
  const runtime::Status status = Node::Tuple({std::move(value)}).Flatten(model.arguments(), leaves);
  EXPECT_EQ(status.code, GRAFT_BAD_ARGUMENT);
  return status.message;
}

TEST(Flatten, BindsKeysInAnyOrder) {
  const Described model("p: {b: f32[2], a: [f32[2], none, ()]}, count: i32[]");
  const Node p = Node::Dict(
      {{"b", Floats(kB)}, {"a", Node::List({Floats(kA), Node::None(), Node::Tuple({})})}});
  const Node arguments = Node::NamedTuple({{"count", Node::Leaf(kCount, {})}, {"p", p}});
  std::vector<graft_tensor> leaves;
  ASSERT_TRUE(arguments.Flatten(model.arguments(), leaves).ok());
  EXPECT_EQ(leaves[0].data, kA);
  EXPECT_EQ(leaves[1].data, kB);
  EXPECT_THAT(runtime::Elements<int32_t>(leaves[2]), ElementsAre(5));
  EXPECT_TRUE(runtime::Elements<float>(leaves[2]).empty());
}

TEST(Flatten, NamesTheKeyAtFault) {
  const std::string type = R"({"x/y": [{a: f32[2], b: f32[2]}]})";
  const auto wrap = [](Node::Fields fields) {
    return Node::Dict({{"x/y", Node::List({Node::Dict(std::move(fields))})}});
  };
  EXPECT_EQ(FlattenError(type, wrap({{"a", Floats(kA)}})),
            R"(p/x~1y/0: missing key "b"; the keys are "a", "b")");
  EXPECT_THAT(FlattenError(type, wrap({{"a", Floats(kA)}, {"c", Floats(kA)}})),
              HasSubstr(R"(p/x~1y/0: extra key "c")"));
  EXPECT_THAT(FlattenError(type, wrap({{"a", Floats(kA)}, {"a", Floats(kB)}})),
              HasSubstr(R"(p/x~1y/0: repeated key "a")"));
}

TEST(Flatten, SaysWhatWasExpectedAndWhatCame) {
  EXPECT_EQ(FlattenError("[f32[2]]", Node::List({})), "p: expected 1 item, got 0");
  EXPECT_EQ(FlattenError("[]", Node::Tuple({})), "p: expected a list, got a tuple");
  EXPECT_EQ(FlattenError("none", Floats(kA)), "p: expected none, got a tensor");
  EXPECT_EQ(FlattenError("f32[2]", Node::Dict({})), "p: expected f32[2], got a dict");
  EXPECT_EQ(FlattenError("i32[2]", Floats(kA)), "p: expected i32[2], got f32[2]");
  EXPECT_EQ(FlattenError("f32[n, 1]", Node::Leaf(kA, {1, 2})),
            "p: expected f32[n, 1], got f32[1, 2]");
  EXPECT_EQ(FlattenError("f32[n]", Node::Leaf(kA, {-2})), "p: expected f32[n], got f32[-2]");
  EXPECT_EQ(FlattenError("f32[n]", Node::Leaf(kA, {3})),
            "p: expected f32[n], got f32[3] with no data");
}

TEST(Flatten, FindsARepeatedKeyAmongThousands) {
  std::string type = "{";
  Node::Fields fields;
  for (int i = 20000; i > 10000; --i) {
    type += "k" + std::to_string(i) + ": none,";
    fields.emplace_back("k" + std::to_string(i), Node::None());
  }
  fields[0].first = "k19999";
  EXPECT_THAT(FlattenError(type + "}", Node::Dict(fields)), HasSubstr(R"(repeated key "k19999")"));
}

TEST(Unflatten, InvertsFlatten) {
  const Described model("p: named State(z: f32[2], a: ({}, f32[2]))");
  const int64_t shape[] = {2};
  const graft_tensor leaves[] = {{GRAFT_F32, 1, shape, kA}, {GRAFT_F32, 1, shape, kB}};
  std::vector<graft_value> values(model.arguments().node_count);
  ASSERT_EQ(graft_unflatten(&model.arguments(), leaves, 2, values.data(), nullptr), GRAFT_OK);
  const graft_value& a = values[0].children[0].children[1];
  EXPECT_STREQ(a.key, "a");
  EXPECT_EQ(a.children[0].kind, GRAFT_DICT);
  EXPECT_EQ(a.children[1].tensor.data, kB);

  graft_tensor again[2];
  ASSERT_EQ(graft_flatten(&model.arguments(), values.data(), again, nullptr), GRAFT_OK);
  EXPECT_EQ(again[0].data, kA);
  EXPECT_EQ(again[1].data, kB);

  graft_message message;
  EXPECT_EQ(graft_unflatten(&model.arguments(), leaves, 1, values.data(), &message),
            GRAFT_BAD_ARGUMENT);
  EXPECT_STREQ(message.text, "arguments: expected 2 leaves, got 1");
}

TEST(Descriptor, FindsLeavesByPathAndListsTheirTypes) {
  const Described model(R"(z: f32[], p: {"a/b": i8[n], "~": [u4[2], bf16[]]})", "return (z,)");
  std::vector<std::string> types;
  for (const graft_leaf& leaf : runtime::Leaves(model.arguments())) {
    EXPECT_EQ(graft_find_leaf(&model.arguments(), leaf.path), types.size());
    types.emplace_back(leaf.type);
  }
  EXPECT_THAT(types, ElementsAre("f32[]", "i8[n]", "u4[2]", "bf16[]"));
  EXPECT_EQ(graft_find_leaf(&model.arguments(), "p/~0/1"), 3);
  EXPECT_EQ(graft_find_leaf(&model.arguments(), "p/a/b"), -1);
  EXPECT_EQ(graft_find_leaf(&model.result(), "result/0"), 0);
}

TEST(Descriptor, AgreesWithTheCompilerOnEveryType) {
  for (int i = 0; i < kDTypeCount; ++i) {
    EXPECT_EQ(graft_dtype_name(static_cast<graft_dtype>(i)), DTypeName(static_cast<DType>(i)));
    EXPECT_EQ(graft_dtype_size(static_cast<graft_dtype>(i)), ByteSize(static_cast<DType>(i)));
  }
}

std::string Difference(const std::string& expected, const std::string& actual) {
  graft_message message = {};
  const graft_status status = graft_compare_structures(
      &Described("p: " + expected).arguments(), &Described("p: " + actual).arguments(), &message);
  EXPECT_EQ(status == GRAFT_OK, message.text[0] == '\0');
  return message.text;
}

TEST(CompareStructures, LooksAtContainersAndKeysOnly) {
  EXPECT_EQ(Difference("{a: [f32[]], b: none}", "{b: none, a: [i8[3]]}"), "");
  EXPECT_EQ(Difference("{a: [f32[]]}", "{a: (f32[],)}"), "p/a: expected a list, got a tuple");
  EXPECT_EQ(Difference("[none, none]", "[none]"), "p: expected 2 items, got 1");
  EXPECT_THAT(Difference("{a: none, b: none}", "{b: none}"), HasSubstr(R"(missing key "a")"));
  EXPECT_THAT(Difference("{}", "{b: none}"), HasSubstr(R"(extra key "b")"));
  EXPECT_THAT(Difference("named(a: none, b: none)", "named(b: none, a: none)"),
              HasSubstr(R"(misplaced key "a")"));
}

TEST(InferDims, NamesBothLeavesOfAConflict) {
  const Described model("x: f32[n, m], y: f32[m]");
  const int64_t wide[] = {1, 2}, tall[] = {2, 1};
  graft_tensor leaves[] = {{GRAFT_F32, 2, wide, kA}, {GRAFT_F32, 1, tall, kB}};
  int64_t dims[2];
  graft_message message;
  ASSERT_EQ(graft_infer_dims(&model.function(), leaves, dims, &message), GRAFT_OK);
  EXPECT_THAT(dims, ElementsAre(1, 2));
  leaves[0].shape = tall;
  EXPECT_EQ(graft_infer_dims(&model.function(), leaves, dims, &message), GRAFT_BAD_DIMENSIONS);
  EXPECT_STREQ(message.text, "y: expected f32[m], got f32[2], but m is 1 in x");
}

// Gives `count` ones, and needs as many bytes of workspace, neither known in advance.
graft_function Ones(const Described& model) {
  graft_function function = model.function();
  function.sizes = [](const graft_function*, const int64_t*, size_t* size, int64_t* extents,
                      const char**) {
    *size = 0;
    extents[0] = -1;
    return GRAFT_OK;
  };
  function.call = [](const graft_function*, graft_context* context, const int64_t*,
                     const void* const* arguments, void* const* results, const size_t* capacities,
                     int64_t* extents) {
    const int64_t count = *static_cast<const int64_t*>(arguments[0]);
    context->workspace_needed = std::max<int64_t>(count, 0);
    if (context->workspace_size < count) return GRAFT_WORKSPACE_TOO_SMALL;
    extents[0] = count;
    if (capacities[0] < count) return GRAFT_RESULT_TOO_SMALL;
    std::fill_n(static_cast<uint8_t*>(context->workspace), count, 1);
    std::fill_n(static_cast<uint8_t*>(results[0]), count, 1);
    return GRAFT_OK;
  };
  return function;
}

TEST(Runner, GrowsUntilTheCallFits) {
  const Described model("count: i64[]", "bind_dim(count, symbol=m) return u8[m] 1");
  const graft_function function = Ones(model);
  runtime::Runner runner(function);
  runtime::Context context;
  for (const int64_t count : {3'000'000, 0, 7}) {
    ASSERT_TRUE(runner.Run(context, Node::Tuple({Node::Leaf(std::span(&count, 1), {})})).ok());
    EXPECT_THAT(runtime::Shape(*runner.FindResult("result")), ElementsAre(count));
    EXPECT_EQ(std::ranges::count(runtime::Elements<uint8_t>(runner.results()[0]), 1), count);
  }
  EXPECT_EQ(context->workspace, nullptr);

  // A function that never has enough, and does not say how much would do, is not retried for ever.
  const int64_t never[] = {-1};
  EXPECT_EQ(runner.Run(context, Node::Tuple({Node::Leaf(never, {})})).code,
            GRAFT_WORKSPACE_TOO_SMALL);
  EXPECT_TRUE(runner.results().empty());
}

}  // namespace
}  // namespace graft
