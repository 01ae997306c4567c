#include "compiler/datasets/dataset.h"

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <cstdint>
#include <limits>
#include <string>
#include <vector>

#include "compiler/eval/evaluator.h"
#include "compiler/ir/ops.h"
#include "compiler/ir/verifier.h"
#include "tests/text/test_graphs.h"

namespace graft {
namespace {

using ::testing::HasSubstr;

DatasetFunction Fn(const RegionFn& body, std::optional<size_t> arity = {}, Values captures = {}) {
  return {[body](Builder&, const Values& x) { return body(x); }, std::move(captures), arity};
}

Values Add(const Values& x) { return {x[0] + x[1]}; }

class DatasetTest : public ::testing::Test {
 protected:
  // Values that folding cannot see.
  Value Argument(const std::string& text) {
    arguments_.push_back(TensorsOf(text).front());
    return builder_.AddParameter(arguments_.back().type());
  }
  Value Given(int64_t value) { return Argument("i64[] " + std::to_string(value)); }
  Value Fixed(int64_t value) { return IntegerScalar(builder_, DType::kI64, value); }
  Dataset Range(int64_t start, int64_t stop, int64_t step = 1) {
    const Value first = Given(start);
    const Value last = Given(stop);
    return Dataset::Range(first, last, Given(step));
  }
  Value Sum(const Dataset& dataset) { return dataset.Reduce({Fixed(0)}, Fn(Add))[0]; }
  Value Count(const Dataset& dataset) {
    return dataset.Reduce({Fixed(0)}, Fn([](const Values& x) { return Values{x[0] + 1}; }, 1))[0];
  }

  // The results as text, or the error.
  std::string Run(const Values& results) {
    Signature signature = {.result = {.kind = Tree::Kind::kTuple}};
    signature.result.children.resize(results.size());
    std::vector<std::string> names(arguments_.size());
    for (size_t i = 0; i < names.size(); ++i) names[i] = "x" + std::to_string(i);
    signature.arguments = FlatTree(names);
    const absl::StatusOr<Function> function = builder_.Finish("f", signature, results);
    if (!function.ok()) return "when built: " + ErrorOf(function);
    module_.functions = {*function};
    EXPECT_EQ(Verify(module_), absl::OkStatus());
    const auto values = Evaluate(module_, *function, arguments_);
    return values.ok() ? TextOf(*values) : "when run: " + ErrorOf(values);
  }
  static std::string Text(const std::string& values) { return TextOf(TensorsOf(values)); }

  template <typename P>
  int CountOps() const {
    int count = 0;
    ForEachOp(module_.functions[0].body, [&](const Op& op) { count += op.Is<P>(); });
    return count;
  }

  Builder builder_;
  std::vector<Tensor> arguments_;
  Module module_;
};

TEST_F(DatasetTest, SumsRanges) {
  EXPECT_EQ(Run({Sum(Range(0, 10)), Sum(Range(9, -4, -3)), Sum(Range(0, 0)), Sum(Range(5, 0)),
                 Sum(Range(0, 5, -1))}),
            Text("i64[] 45, i64[] 15, i64[] 0, i64[] 0, i64[] 0"));
}

TEST_F(DatasetTest, CountsRangesThatSpanAllIntegers) {
  constexpr int64_t kMax = std::numeric_limits<int64_t>::max();
  EXPECT_EQ(Run({Count(Range(-kMax, kMax, kMax)), Count(Range(kMax, -kMax, -kMax)),
                 Count(Range(kMax - 1, kMax, 5)), Count(Range(-kMax, kMax).Take(Given(3)))}),
            Text("i64[] 2, i64[] 2, i64[] 1, i64[] 3"));
}

TEST_F(DatasetTest, ReduceMayLeaveTheElementOut) {
  const auto step = [](const Values& x) { return Values{x[0] + 1, x[0] * x[1]}; };
  EXPECT_EQ(Run(Range(1, 10).Reduce({Fixed(1), Fixed(1)}, Fn(step, 2))),
            Text("i64[] 10, i64[] 362880"));
}

TEST_F(DatasetTest, EmptyDatasetNeverCallsAFunctionThatDoesNotFit) {
  const Values state = {Fixed(1), Fixed(3)};
  const Dataset fixed = Dataset::Range(Fixed(0), Fixed(0), Fixed(1));
  EXPECT_EQ(Run(Joined(Range(0, 0).Reduce(state, Fn(Add, 2)), fixed.Reduce(state, Fn(Add, 2)))),
            Text("i64[] 1, i64[] 3, i64[] 1, i64[] 3"));
}

TEST_F(DatasetTest, CallingAFunctionThatDoesNotFitIsAnError) {
  EXPECT_EQ(Run(Range(0, 1).Reduce({Fixed(1), Fixed(3)}, Fn(Add, 2))),
            "when run: the function of reduce gives (i64[]), which does not match its state "
            "(i64[], i64[])");
}

TEST_F(DatasetTest, AMisfitThatIsSureToBeCalledIsAnErrorAtOnce) {
  const Dataset three = Dataset::Range(Fixed(0), Fixed(3), Fixed(1));
  EXPECT_THAT(Run(three.Reduce({Fixed(1)}, Fn(Add, 5))),
              HasSubstr("when built: the function of reduce takes 5 arguments"));
}

TEST_F(DatasetTest, ZeroStepIsAnErrorAtRunTime) {
  EXPECT_EQ(Run({Sum(Range(0, 0, 0))}), "when run: a range's step must not be zero");
}

TEST_F(DatasetTest, ConstantZeroStepIsAnErrorAtOnce) {
  EXPECT_EQ(Run({Sum(Dataset::Range(Fixed(0), Given(4), Fixed(0)))}),
            "when built: a range's step must not be zero");
}

TEST_F(DatasetTest, ReducingWithoutEndIsAnError) {
  EXPECT_EQ(Run({Sum(Range(0, 3).Repeat(Given(-1)).Skip(Given(4)))}),
            "when run: the dataset never ends");
}

TEST_F(DatasetTest, RepeatingNothingForeverEnds) {
  const auto never = Fn([](const Values& x) { return Values{Less(x[0], 0)}; });
  EXPECT_EQ(Run({Count(Range(0, 0).Repeat(Given(-1))),
                 Count(Range(0, 4).Filter(never).Repeat(Given(-1)))}),
            Text("i64[] 0, i64[] 0"));
}

TEST_F(DatasetTest, CommonPipelinesAreOneLoopWithoutBranches) {
  const Value scale = Given(3);
  const Dataset scaled =
      Range(0, 6).Map(Fn([](const Values& x) { return Values{x[0] * x[1]}; }, 1, {scale}));
  const Dataset rows = Dataset::FromTensorSlices(builder_, {Argument("i64[3] [1, 10, 100]")});
  const Dataset pairs =
      Dataset::Zip(builder_, {scaled.Skip(Given(1)), rows.Repeat(Given(-1))}).Take(Given(4));
  const auto step = [](const Values& x) { return Values{x[0] + x[1] + x[2] * x[3]}; };
  EXPECT_EQ(Run(pairs.Enumerate(Given(0)).Reduce({Fixed(0)}, Fn(step))),
            Text("i64[] 981"));  // 0 + 1 + 2 + 3 + 3 * 1 + 6 * 10 + 9 * 100 + 12 * 1
  EXPECT_EQ(CountOps<WhileOp>(), 1);
  EXPECT_EQ(CountOps<CaseOp>(), 0);
}

TEST_F(DatasetTest, FilteredReductionIsOneLoop) {
  const auto odd = Fn([](const Values& x) { return Values{Equal(x[0] & 1, 1)}; });
  EXPECT_EQ(Run({Sum(Range(0, 10).Filter(odd))}), Text("i64[] 25"));
  EXPECT_EQ(CountOps<WhileOp>(), 1);
}

TEST_F(DatasetTest, BatchesThatDivideEvenlyHaveAFixedShape) {
  const Dataset rows = Dataset::FromTensorSlices(builder_, {Argument("f32[6, 2] 1")});
  EXPECT_EQ(rows.Batch(Fixed(3), false).element_types().types[0].ToString(), "f32[3, 2]");
  EXPECT_EQ(rows.Batch(Fixed(4), true).element_types().types[0].ToString(), "f32[4, 2]");
  EXPECT_EQ(rows.Batch(Fixed(1'000'000'000), false).element_types().types[0].ToString(),
            "f32[6, 2]");
  const ElementTypes partial = rows.Batch(Fixed(4), false).element_types();
  EXPECT_TRUE(partial.Varies(partial.types[0].shape[0]));
  EXPECT_EQ(partial.Largest(partial.types[0].shape[0]), Dim(4));
}

TEST_F(DatasetTest, IteratorGivesBatchesOfBatches) {
  DatasetIterator iterator(Range(0, 10).Batch(Fixed(4), false).Batch(Fixed(2), false));
  const Values first = iterator.GetNext();
  EXPECT_EQ(Run(Joined(first, iterator.GetNextAsOptional().Get())),
            Text("i64[2, 4] [0, 1, 2, 3, 4, 5, 6, 7], i64[1, 2] [8, 9]"));
}

TEST_F(DatasetTest, BatchingUnequalShapesIsAnError) {
  EXPECT_EQ(Run({Count(Range(0, 6).Batch(Fixed(4), false).Batch(Fixed(2), false))}),
            "when run: cannot batch elements whose shapes differ");
}

TEST_F(DatasetTest, ReadingPastTheEndIsAnError) {
  DatasetIterator iterator(Dataset::FromTensors(builder_, {Given(7)}));
  iterator.GetNext();
  EXPECT_THAT(Run(iterator.GetNext()), HasSubstr("when run: the iterator has no more elements"));
}

TEST_F(DatasetTest, OptionalsStayEmptyPastTheEnd) {
  DatasetIterator iterator(Range(4, 5));
  Values flags(3);
  for (Value& flag : flags) flag = iterator.GetNextAsOptional().has_value();
  EXPECT_EQ(Run(flags), Text("true, false, false"));
}

TEST_F(DatasetTest, StringsPassThrough) {
  const std::vector<std::string> words = {"a", "bc", "def"};
  arguments_.push_back(Tensor::FromStrings({3}, words));
  const Value tensor = builder_.AddParameter(arguments_[0].type());
  DatasetIterator iterator(
      Dataset::FromTensorSlices(builder_, {tensor}).Batch(Fixed(2), false).Skip(Given(1)));
  const Value last = iterator.GetNextAsOptional().Get()[0];
  EXPECT_EQ(Run({Equal(last, SliceAxis(tensor, 0, 2, 1))}), Text("bool[1] true"));
}

TEST_F(DatasetTest, IteratorMovesToAnotherBuilder) {
  std::optional<DatasetIterator> made;
  {
    Builder other;
    const Value n = other.AddParameter({DType::kI64, {}});
    made.emplace(Dataset::Range(n, n, n));
  }
  const Values start_step_count = {Given(0), Given(2), Given(5)};
  DatasetIterator moved = made->WithValues(Joined(start_step_count, {Given(6), Given(2)}));
  EXPECT_TRUE(moved.dataset().SamePipeline(made->dataset()));
  const Values first = moved.GetNext();
  EXPECT_EQ(Run(Joined(first, moved.GetNext())), Text("i64[] 6, i64[] 8"));
}

TEST(DatasetErrors, BadOperandsFailTheBuilderAndNothingElse) {
  const auto keep = Fn([](const Values& x) { return x; });
  using Step = std::function<Dataset(Builder&, const Dataset&, Value)>;
  const std::vector<std::pair<Step, std::string>> cases = {
      {[](Builder&, const Dataset& d, Value v) { return d.Take(v); }, "an integer scalar"},
      {[](Builder& b, const Dataset& d, Value) { return d.Batch(Scalar(b, DType::kI64, 0), true); },
       "must be positive"},
      {[&](Builder&, const Dataset& d, Value) { return d.Filter(keep); }, "must give (bool[])"},
      {[&](Builder&, const Dataset& d, Value v) { return d.Scan({v, v}, Fn(Add)); }, "the state"},
      {[](Builder&, const Dataset& d, Value) { return d.Map(Fn(Add, 2)); }, "takes 2 arguments"},
      {[](Builder&, const Dataset& d, Value) { return d.Unbatch(); }, "holds a scalar"},
      {[](Builder& b, const Dataset&, Value) { return Dataset::Zip(b, {}); }, "no dataset to zip"},
      {[](Builder& b, const Dataset&, Value v) {
         return Dataset::FromTensorSlices(b, {v, Concat({v, v}, 0)});
       },
       "a first axis of one size"},
      {[](Builder& b, const Dataset& d, Value v) {
         return d.Concatenate(Dataset::FromTensors(b, {v}));
       },
       "cannot concatenate"},
      {[](Builder& b, Dataset d, Value) {
         for (int i = 0; i < 100; ++i) d = d.Concatenate(d);
         return Dataset::Zip(b, {d, d});
       },
       "above the limit"},
  };
  for (const auto& [step, message] : cases) {
    Builder builder;
    const Value vector = builder.AddParameter({DType::kF32, {3}});
    const Value two = Scalar(builder, DType::kI64, 2);
    const Dataset failed = step(builder, Dataset::FromTensorSlices(builder, {vector}), vector);
    const Dataset longer = failed.Map(keep).Batch(two, false).Repeat(two).Enumerate(two);
    DatasetIterator(longer).GetNext();
    EXPECT_EQ(longer.Reduce({two}, Fn(Add)).size(), 1);
    EXPECT_THAT(std::string(builder.status().message()), HasSubstr(message));
  }
}

}  // namespace
}  // namespace graft
