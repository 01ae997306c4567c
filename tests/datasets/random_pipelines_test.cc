// Seeded pipelines, against the same steps on lists, on the evaluator and in compiled code.
#include <gtest/gtest.h>

#include <algorithm>
#include <cstdint>
#include <deque>
#include <numeric>
#include <random>
#include <string>
#include <utility>
#include <vector>

#include "compiler/datasets/dataset.h"
#include "compiler/eval/evaluator.h"
#include "compiler/ir/ops.h"
#include "compiler/ir/verifier.h"
#include "tests/random/compiled_module.h"
#include "tests/text/test_graphs.h"

namespace graft {
namespace {

// An element is one i64 scalar, or one vector of them.
using Element = std::vector<int64_t>;
using List = std::vector<Element>;

struct Pipeline {
  Dataset dataset;
  List list;
  bool is_batched() const { return dataset.element_types().types[0].rank() == 1; }
};

int64_t Total(const Element& x) { return std::accumulate(x.begin(), x.end(), int64_t{0}); }
Value Total(Value x) { return Reduce(ScalarFn::kAdd, x, AllAxes(x.rank())); }

// Depends on each number, on their order, and on where each element ends.
constexpr int64_t kMask = (1 << 30) - 1;
int64_t Digest(const List& list) {
  int64_t digest = 1;
  for (const Element& x : list) {
    digest *= 31;
    for (int i = 0; i < std::ssize(x); ++i) digest += (x[i] + 1000) * (i + 1);
    digest &= kMask;
  }
  return digest;
}
Values AddToDigest(Builder& builder, const Values& x) {
  const Value flat = Reshape(x[1], {ElementCount(x[1].shape())});
  return {(x[0] * 31 + Total((flat + 1000) * (Iota(builder, flat.type(), 0) + 1))) & kMask};
}

class RandomPipeline {
 public:
  explicit RandomPipeline(int seed) : random_(seed) {
    const Pipeline pipeline = Make(1 + seed % 5);
    const Value one = IntegerScalar(builder_, DType::kI64, 1);
    const Value reduced = pipeline.dataset.Reduce({one}, {AddToDigest})[0];
    const Values results = {reduced, Iterate(DatasetIterator(pipeline.dataset), one)};
    if (const std::optional<Dim>& length = pipeline.dataset.length()) {
      EXPECT_EQ(*length, Dim(std::ssize(pipeline.list))) << steps;
    }
    const Signature signature = {FlatTree(names_), FlatTree({"reduced", "iterated"})};
    function = OrDie(builder_.Finish("f" + std::to_string(seed), signature, results));
    const int64_t digest = Digest(pipeline.list);
    expected.assign(2, Tensor::FromIntegers(DType::kI64, {}, {&digest, 1}));
  }

  Function function;
  std::vector<Tensor> arguments;
  std::vector<Tensor> expected;
  std::string steps;

 private:
  int64_t Between(int low, int high) {
    return low + static_cast<int>(random_() % (high - low + 1));
  }

  Value Argument(const Tensor& tensor, const TensorType& type) {
    names_.push_back("x" + std::to_string(names_.size()));
    arguments.push_back(tensor);
    return builder_.AddParameter(type);
  }
  // An argument or a constant.
  Value Number(int64_t value) {
    const Tensor tensor = Tensor::FromIntegers(DType::kI64, {}, {&value, 1});
    const bool is_fixed = Between(0, 1) == 0;
    steps += (is_fixed ? " " : " $") + std::to_string(value);
    return is_fixed ? Constant(builder_, tensor) : Argument(tensor, tensor.type());
  }

  Value Iterate(const DatasetIterator& start, Value digest) {
    return While(
        builder_, Joined({Scalar(builder_, DType::kBool, 1), digest}, start.values()),
        [](const Values& state) { return state[0]; },
        [&](const Values& state) {
          DatasetIterator iterator = start.WithValues({state.begin() + 2, state.end()});
          const OptionalElement next = iterator.GetNextAsOptional();
          const Values folded = If(
              next.has_value(), [&] { return AddToDigest(builder_, {state[1], next.Get()[0]}); },
              [&] { return Values{state[1]}; });
          return Joined({next.has_value(), folded[0]}, iterator.values());
        })[1];
  }

  Pipeline Source() {
    List list;
    if (Between(0, 2) > 0) {
      steps += "\nrange";
      const int64_t start = Between(-3, 3);
      const int64_t step = Between(0, 3) == 0 ? -2 : Between(1, 3);
      const int64_t stop = start + step * Between(-1, 9) + Between(0, 1);
      for (int64_t i = start; step > 0 ? i < stop : i > stop; i += step) list.push_back({i});
      const Values bounds = {Number(start), Number(stop), Number(step)};
      return {Dataset::Range(bounds[0], bounds[1], bounds[2]), list};
    }
    Element numbers(Between(0, 8));
    steps += "\nslices " + std::to_string(numbers.size());
    for (int64_t& number : numbers) list.push_back({number = Between(-9, 9)});
    const Tensor tensor = Tensor::FromIntegers(DType::kI64, {std::ssize(numbers)}, numbers);
    return {Dataset::FromTensorSlices(builder_, {Argument(tensor, tensor.type())}), list};
  }

  Pipeline Make(int depth) {
    if (depth == 0) return Source();
    Pipeline p = Make(depth - 1);
    using Step = void (RandomPipeline::*)(Pipeline&);
    const std::vector<Step> choices = {&RandomPipeline::Map,         &RandomPipeline::Filter,
                                       &RandomPipeline::Scan,        &RandomPipeline::Rebatch,
                                       &RandomPipeline::Cut,         &RandomPipeline::Repeat,
                                       &RandomPipeline::Rebatch,     &RandomPipeline::Zip,
                                       &RandomPipeline::Concatenate, &RandomPipeline::FlatMap};
    (this->*choices[random_() % choices.size()])(p);
    return p;
  }

  void Map(Pipeline& p) {
    const bool has_effects = Between(0, 1) == 0;
    steps += has_effects ? "\nchecked map" : "\nmap";
    const auto body = [has_effects](Builder&, const Values& x) {
      if (has_effects) Assert(NotEqual(x[1], 0), "the capture is lost");
      return Values{x[0] * 2 + x[1]};
    };
    p.dataset = p.dataset.Map({body, {Number(3)}});
    for (Element& x : p.list) std::ranges::for_each(x, [](int64_t& v) { v = v * 2 + 3; });
  }

  void Filter(Pipeline& p) {
    const bool stops = Between(0, 2) == 0;
    steps += stops ? "\ntake_while" : "\nfilter";
    const DatasetFunction keeps = {
        [](Builder&, const Values& x) { return Values{NotEqual(Total(x[0]) & 3, 1)}; }};
    const auto fails = [](const Element& x) { return (Total(x) & 3) == 1; };
    p.dataset = stops ? p.dataset.TakeWhile(keeps) : p.dataset.Filter(keeps);
    if (stops) p.list.erase(std::ranges::find_if(p.list, fails), p.list.end());
    std::erase_if(p.list, fails);
  }

  void Scan(Pipeline& p) {
    steps += "\nscan";
    p.dataset = p.dataset.Scan({Number(1)}, {[](Builder&, const Values& x) {
                                 return Values{x[0] + Total(x[1]), x[1] + x[0]};
                               }});
    int64_t state = 1;
    for (Element& x : p.list) {
      const int64_t before = std::exchange(state, state + Total(x));
      for (int64_t& v : x) v += before;
    }
  }

  void Unbatch(Pipeline& p) {
    if (!p.is_batched()) return;
    steps += "\nunbatch";
    p.dataset = p.dataset.Unbatch();
    for (const Element& x : std::exchange(p.list, {})) {
      for (int64_t v : x) p.list.push_back({v});
    }
  }

  void Rebatch(Pipeline& p) {
    Unbatch(p);
    const int64_t size = Between(1, 4);
    const bool drops = Between(0, 2) == 0;
    steps += drops ? "\nwhole batches" : "\nbatch";
    p.dataset = p.dataset.Batch(Number(size), drops);
    for (const Element& x : std::exchange(p.list, {})) {
      if (p.list.empty() || std::ssize(p.list.back()) == size) p.list.emplace_back();
      p.list.back().push_back(x[0]);
    }
    if (drops && !p.list.empty() && std::ssize(p.list.back()) < size) p.list.pop_back();
  }

  void Cut(Pipeline& p) {
    const bool takes = Between(0, 1) == 0;
    const int64_t count = takes ? Between(-1, 7) : Between(-1, 3);
    steps += takes ? "\ntake" : "\nskip";
    p.dataset = takes ? p.dataset.Take(Number(count)) : p.dataset.Skip(Number(count));
    const auto cut =
        count < 0 ? p.list.end() : p.list.begin() + std::min(count, std::ssize(p.list));
    p.list = takes ? List(p.list.begin(), cut) : List(cut, p.list.end());
  }

  void Repeat(Pipeline& p) {
    const int64_t count = Between(-2, 3);
    steps += "\nrepeat";
    p.dataset = p.dataset.Repeat(Number(count));
    const List once = std::exchange(p.list, {});
    for (int i = 0; i < (count < 0 ? 11 : count); ++i) p.list = Joined(p.list, once);
    if (count >= 0) return;
    p.dataset = p.dataset.Take(Number(11));
    p.list.resize(std::min<size_t>(p.list.size(), 11));
  }

  void Zip(Pipeline& p) {
    const Pipeline other = Make(static_cast<int>(Between(0, 2)));
    steps += "\nzip and enumerate";
    p.dataset =
        Dataset::Zip(builder_, {p.dataset, other.dataset})
            .Enumerate(Number(5))
            .Map({[](Builder&, const Values& x) { return Values{x[1] + Total(x[2]) * x[0]}; }});
    p.list.resize(std::min(p.list.size(), other.list.size()));
    for (int i = 0; i < std::ssize(p.list); ++i) {
      for (int64_t& v : p.list[i]) v += Total(other.list[i]) * (5 + i);
    }
  }

  void Concatenate(Pipeline& p) {
    Pipeline other = Source();
    if (p.is_batched()) Rebatch(other);
    steps += "\nconcatenate";
    p = {p.dataset.Concatenate(other.dataset), Joined(p.list, other.list)};
  }

  void FlatMap(Pipeline& p) {
    steps += "\nflat_map";
    p.dataset = p.dataset.FlatMap({[](Builder&, const Values& x) {
      const Value first = Total(x[0]);
      return Dataset::Range(first, first + (first & 3), ScalarLike(first, 1));
    }});
    for (const Element& x : std::exchange(p.list, {})) {
      for (int64_t i = 0; i < (Total(x) & 3); ++i) p.list.push_back({Total(x) + i});
    }
  }

  std::mt19937_64 random_;
  Builder builder_;
  std::vector<std::string> names_;
};

std::string Outcome(const absl::StatusOr<std::vector<Tensor>>& results) {
  return results.ok() ? TextOf(*results) : ErrorOf(results);
}

TEST(RandomPipelines, MatchListsOnTheEvaluator) {
  for (int seed = 0; seed < 600; ++seed) {
    const RandomPipeline p(seed);
    const Module module = {{p.function}};
    ASSERT_EQ(Verify(module), absl::OkStatus()) << p.steps;
    ASSERT_EQ(Outcome(Evaluate(module, p.function, p.arguments)), TextOf(p.expected)) << p.steps;
  }
}

TEST(RandomPipelines, MatchListsInCompiledCode) {
  std::deque<RandomPipeline> pipelines;
  Module module;
  for (int seed = 0; seed < 25; ++seed) {
    module.functions.push_back(pipelines.emplace_back(seed).function);
  }
  const CompiledModule compiled = OrDie(CompiledModule::Compile(module, "host"));
  for (const RandomPipeline& p : pipelines) {
    EXPECT_EQ(Outcome(compiled.Call(p.function.name, p.arguments, p.expected)), TextOf(p.expected))
        << p.steps;
  }
}

}  // namespace
}  // namespace graft
