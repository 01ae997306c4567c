// Groups, other trees, and the modules that are exported over them.
#include <array>
#include <cstdlib>
#include <filesystem>
#include <fstream>
#include <functional>
#include <iterator>
#include <map>
#include <optional>
#include <string>
#include <tuple>
#include <unordered_map>
#include <utility>
#include <vector>

#include "tests/trace/testing.h"

namespace graft::trace {
namespace {

namespace fs = std::filesystem;

struct Empty {
  GRAFT_FIELDS();
};

struct Simple {
  TensorOf<kF32> w, b;
  GRAFT_FIELDS(w, b);
};

struct Mixed {
  TensorOf<kF32> real;
  TensorOf<kI32> whole;
  GRAFT_FIELDS(real, whole);
};

struct Nested {
  Simple simple;
  Empty nothing;
  Mixed mixed;
  GRAFT_FIELDS(simple, nothing, mixed);
};

template <typename T, typename U>
struct Generic {
  T t;
  U u;
  GRAFT_FIELDS(t, u);
};

struct UltraNested {
  Generic<Simple, Mixed> a;
  Generic<Mixed, Simple> b;
  GRAFT_FIELDS(a, b);
};

struct Layer {
  Tensor weights;
  std::optional<Tensor> bias = std::nullopt;
  std::vector<Layer> inner = {};
  int setting = 0;
  GRAFT_FIELDS(weights, bias, inner);
};

std::vector<int> Numbers(const std::vector<Tensor>& leaves) {
  std::vector<int> numbers;
  numbers.reserve(leaves.size());
  for (const Tensor& leaf : leaves) numbers.push_back(leaf.item<int>());
  return numbers;
}

template <typename T>
void ExpectRoundTrip(const T& group, const std::vector<int>& numbers) {
  const std::vector<Tensor> leaves = Flatten(group);
  EXPECT_EQ(Numbers(leaves), numbers);
  const T rebuilt = Unflatten<T>(leaves);
  EXPECT_TRUE(TreeEqual(rebuilt, group));
  for (size_t i = 0; i < leaves.size(); ++i) {
    EXPECT_TRUE(Flatten(rebuilt)[i].Is(leaves[i]));
    EXPECT_EQ(leaves[i].dtype(), LeafTypes<T>()[i]);
  }
}

TEST(Groups, KnowTheirLeafTypesWithoutAnInstance) {
  EXPECT_THAT(LeafTypes<Empty>(), ElementsAre());
  EXPECT_THAT(LeafTypes<Simple>(), ElementsAre(kF32, kF32));
  EXPECT_THAT(LeafTypes<Mixed>(), ElementsAre(kF32, kI32));
  EXPECT_THAT(LeafTypes<Nested>(), ElementsAre(kF32, kF32, kF32, kI32));
  EXPECT_THAT(LeafTypes<UltraNested>(),
              ElementsAre(kF32, kF32, kF32, kI32, kF32, kI32, kF32, kF32));
  using Containers = std::pair<std::array<Mixed, 2>, std::tuple<TensorOf<kString>>>;
  EXPECT_THAT(LeafTypes<Containers>(), ElementsAre(kF32, kI32, kF32, kI32, kString));
}

TEST(Groups, FlattenInOrderAndAreRebuilt) {
  ExpectRoundTrip(Empty(), {});
  ExpectRoundTrip(Simple{1, 2}, {1, 2});
  ExpectRoundTrip(Mixed{1, 2}, {1, 2});
  ExpectRoundTrip(Nested{{1, 2}, {}, {3, 4}}, {1, 2, 3, 4});
  ExpectRoundTrip(UltraNested{{{1, 2}, {3, 4}}, {{5, 6}, {7, 8}}}, {1, 2, 3, 4, 5, 6, 7, 8});
  EXPECT_THAT(StructureOf(Nested()).Paths(),
              ElementsAre("simple/w", "simple/b", "mixed/real", "mixed/whole"));
}

TEST(Groups, RefuseAWrongCountOrType) {
  const Tensor real = 1.0F;
  EXPECT_REFUSED(Unflatten<Mixed>({real}), "the tree has 2 leaves, and is given 1");
  EXPECT_REFUSED(Unflatten<Empty>({real}), "the tree has 0 leaves, and is given 1");
  EXPECT_REFUSED(Unflatten<Mixed>({real, real}), "expected a tensor of i32, got f32[]");
  EXPECT_REFUSED((Mixed{real, real}), "expected a tensor of i32, got f32[]");
}

TEST(Trees, CompareByStructureAndValue) {
  EXPECT_TRUE(TreeEqual(Simple{1, 2}, Simple{1, Input(1.0F) + 1}));
  EXPECT_TRUE(TreeEqual(Tensor({"a"}), Tensor({"a"})));
  EXPECT_FALSE(TreeEqual(Simple{1, 2}, Simple{1, 3}));
  EXPECT_FALSE(TreeEqual(Simple{1, 2}, Mixed{1, 2}));
  EXPECT_FALSE(TreeEqual(Ones({2}), Ones({1})));
}

TEST(Trees, IncludeTheStandardContainers) {
  const auto tree =
      std::tuple(std::array<Tensor, 2>{1, 2}, std::map<std::string, Tensor>{{"z", 4}, {"a/b", 3}},
                 std::unordered_map<int, Tensor>{{10, 6}, {9, 5}}, std::optional<Tensor>(),
                 Layer{.weights = 7, .bias = 8, .inner = {{.weights = 9}}, .setting = 42});
  EXPECT_THAT(Numbers(Flatten(tree)), ElementsAre(1, 2, 3, 4, 5, 6, 7, 8, 9));
  EXPECT_EQ(StructureOf(tree).ToString(),
            "([*, *], {\"a/b\": *, \"z\": *}, {\"9\": *, \"10\": *}, none, "
            "{weights: *, bias: *, inner: [{weights: *, bias: none, inner: []}]})");
  EXPECT_EQ(StructureOf(tree).Paths()[2], "1/a~1b");

  const auto squares = TreeMap([](const Tensor& x) { return x * x; }, tree);
  const auto sums = TreeMap([](const Tensor& x, const Tensor& y) { return x + y; }, tree, squares);
  EXPECT_THAT(Numbers(Flatten(sums)), ElementsAre(2, 6, 12, 20, 30, 42, 56, 72, 90));
  EXPECT_EQ(std::get<Layer>(sums).setting, 42);
}

TEST(Trees, MapOnlyOverEqualStructures) {
  const std::map<std::string, Tensor> a = {{"x", 1}};
  const std::map<std::string, Tensor> b = {{"y", 1}};
  EXPECT_REFUSED(TreeMap(std::plus(), a, b), "has the structure {\"y\": *}, expected {\"x\": *}");
}

class Export : public ::testing::Test {
 protected:
  Export() {
    std::string name = fs::temp_directory_path() / "graft-trace-test-XXXXXX";
    folder_ = mkdtemp(name.data());
    const Tensor offset = Tensor({10.0F, 20.0F}) * 2;
    const auto affine = [&](const Simple& params, const Tensor& x) {
      return Mixed{x * params.w + params.b + offset, SizeValue(x.dim(0))};
    };
    module_.Add("affine", affine, {"params", "x"}, Simple{0, 0},
                Placeholder({Size::Named("n"), 2}));
  }
  ~Export() override { fs::remove_all(folder_); }

  std::string Read(const std::string& name) const {
    std::ifstream file(folder_ / name);
    return {std::istreambuf_iterator<char>(file), {}};
  }
  std::string OutputOf(const std::string& command) const {
    EXPECT_EQ(std::system(("cd '" + folder_.string() + "' && " + command + " > output").c_str()),
              0);
    return Read("output");
  }

  fs::path folder_;
  Module module_;
};

TEST_F(Export, SavesTextThatTheCommandRuns) {
  module_.Add(
      "count",
      [](const Tensor& n) {
        return Range(n).Batch(4).Reduce(Tensor(0), [](const Tensor& total, const Tensor& batch) {
          return total * 10 + SizeValue(batch.dim(0));
        });
      },
      {"n"}, Tensor(0));
  module_.Save(folder_ / "m.graft");
  EXPECT_EQ(Read("m.graft"), module_.ToString());
  EXPECT_EQ(OutputOf(GRAFT_TRACE_COMPILER " run m.graft --reference --function count '[10]'"),
            "442\n");
}

TEST_F(Export, CompilesToAnExecutable) {
  module_.Compile(folder_ / "program");
  std::string printed = OutputOf(R"(./program '[{"w": 2, "b": 1}, [[1, 2], [3, 4], [5, 6]]]')");
  std::erase_if(printed, [](char c) { return c == ' ' || c == '\n'; });
  EXPECT_THAT(printed, ::testing::ContainsRegex(
                           R"(^."real":..23(.0)?,45(.0)?.,.27(.0)?,49.*53(.0)?..,"whole":3.$)"));
}

TEST_F(Export, PutsFieldNamesInTheHeader) {
  module_.Compile(folder_ / "m.o", {.name = "net"});
  for (const char* word : {"net_affine(", "const float* w;", "int32_t* whole;", "int64_t n;"}) {
    EXPECT_THAT(Read("m.h"), HasSubstr(word));
  }
}

TEST_F(Export, FailuresNameTheirCauseAndWriteNothing) {
  const auto same = [](const Tensor& x) { return x; };
  const Tensor stray = Placeholder({});
  EXPECT_REFUSED(module_.Add("affine", same, {"x"}, stray), "already has one of that name");
  EXPECT_REFUSED(module_.Add("f", same, {"x", "y"}, stray), "1 arguments and 2 names");
  EXPECT_REFUSED(module_.Add("f", same, {"x"}, Tensor()), "the example has no tensor for x");
  EXPECT_REFUSED(module_.Add("f", [&] { return stray + 1; }, {}), "depends on the placeholder");
  EXPECT_REFUSED(module_.Add("f", [] { return Zeros({Size::Named("k")}); }, {}), "k has no value");
  EXPECT_REFUSED(module_.Add(
                     "f", [](const Tensor& x) { return Tensor(x.item<float>()); }, {"x"}, stray),
                 "depends on the arguments at tree_test.cc");
  EXPECT_REFUSED(module_.Compile(folder_ / "m.a", {.target = "abacus"}), "abacus");
  EXPECT_REFUSED(module_.Save(folder_ / "absent" / "m.graft"), "cannot write in");
  EXPECT_REFUSED(Module().Save(folder_ / "m.graft"), "the module has no function");
  EXPECT_TRUE(fs::is_empty(folder_));
}

}  // namespace
}  // namespace graft::trace
