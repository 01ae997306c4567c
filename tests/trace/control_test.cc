// Branches, loops and datasets.
#include <cstdint>
#include <functional>
#include <string>
#include <tuple>
#include <utility>
#include <vector>

#include "tests/trace/testing.h"

namespace graft::trace {
namespace {

struct Moments {
  Tensor count, sum;
  GRAFT_FIELDS(count, sum);
};

Tensor Total(const Dataset<>& dataset) {
  return dataset.Reduce(Tensor(0, kI64),
                        [](const Tensor& a, const Tensor& x) { return a + Sum(x); });
}

Tensor CollatzSteps(const Tensor& start) {
  return While(
             std::pair(start, Tensor(0)), [](const Tensor& n, const Tensor&) { return n != 1; },
             [](const Tensor& n, const Tensor& steps) {
               return std::pair(
                   Cond(n % 2 == 0, [&] { return n / 2; }, [&] { return 3 * n + 1; }), steps + 1);
             })
      .second;
}

// The digits of the result are the sizes of the batches.
Tensor BatchSizes(const Tensor& count) {
  const auto state = While(
      std::tuple(Range(count).Batch(4).Iterate(), Tensor(true), Tensor(0)),
      [](const Iterator<>&, const Tensor& more, const Tensor&) { return more; },
      [](Iterator<> iterator, const Tensor&, const Tensor& digits) {
        const MaybeElement<Tensor> next = iterator.TryNext();
        const Tensor longer = digits * 10 + Sum(next.value >= 0);
        return std::tuple(iterator, next.has_value, Where(next.has_value, longer, digits));
      });
  return std::get<2>(state);
}

std::vector<Tensor> Examples() {
  const Tensor rows = Reshape(Input(Arange(10, kF32)), {5, 2});
  const Tensor scale = Input(2.0F);
  const Moments moments =
      FromSlices(rows)
          .Map([&](const Tensor& row) { return row * scale; })
          .Batch(2)
          .Reduce(Moments{0, Zeros({2})}, [](const Moments& m, const Tensor& batch) {
            return Moments{m.count + SizeValue(batch.dim(0)), m.sum + Sum(batch, 0)};
          });
  const Tensor ten = Input(int64_t{10});
  const auto running = [](const Tensor& a, const Tensor& x) { return std::pair(a + x, a + x); };
  return {
      CollatzSteps(Input(27)),
      For(Input(5), Tensor(1),
          [](const Tensor& i, const Tensor& product) { return product * (i + 1); }),
      BatchSizes(ten),
      moments.count,
      moments.sum,
      Total(Range(9, -4, -3)),
      Total(Range(ten).Filter([](const Tensor& x) { return x % 2 == 1; }).Skip(1).Take(3)),
      Total(Range(1, ten).Scan(Tensor(0, kI64), running).TakeWhile([&](const Tensor& x) {
        return x <= ten;
      })),
      Total(Zip(Range(ten), Range(2).Repeat()).Map(std::multiplies())),
      Total(Range(3).Concatenate(FromTensors(ten)).Enumerate(1).Map(std::multiplies())),
      Total(Range(ten).Batch(4, true).Map([](const Tensor& x) { return x - x[0]; }).Unbatch()),
  };
}

TEST(Control, GivesTheSameOnTheEvaluatorAndCompiled) {
  for (Execution execution : {Execution::kEvaluator, Execution::kCompiled}) {
    const std::vector<Tensor> results = Examples();
    const UsingExecution using_execution(execution);
    Eval(results);
    std::string text;
    for (const Tensor& result : results) text += result.ToString() + " ";
    EXPECT_EQ(text, "111* 120* 442* 5* [40.0, 50.0]* 15* 15* 20* 25* 48* 12* ");
  }
}

TEST(Control, EqualLoopsShareAProgram) {
  Eval(CollatzSteps(Input(3)));
  const int64_t programs = GetStatistics().programs;
  EXPECT_EQ(CollatzSteps(Input(6)).item<int>(), 8);
  EXPECT_EQ(GetStatistics().programs, programs);
}

TEST(Control, OnlyTheChosenBranchRuns) {
  const Tensor table = {10, 20};
  const auto look_up = [&](const Tensor& i) {
    return Cond(i < 2, [&] { return table[i]; }, [] { return Tensor(-1); }).item<int>();
  };
  EXPECT_EQ(look_up(Input(1)), 20);
  EXPECT_EQ(look_up(Input(5)), -1);
}

TEST(Control, RefusesWhatDoesNotFit) {
  const Tensor one = Input(1);
  const auto yes = [](const auto&) { return Tensor(true); };
  EXPECT_REFUSED(Cond(one, [&] { return one; }, [&] { return one; }), "must be a bool scalar");
  EXPECT_REFUSED(
      Cond(one > 0, [&] { return one; }, [] { return Ones({2}); }), "a branch's results");
  EXPECT_REFUSED(While(one, yes, [](const Tensor& x) { return Stack({x, x}); }),
                 "the body turns i32[] into i32[2]");
  EXPECT_REFUSED(While(std::vector{one}, yes, [](const auto&) { return std::vector<Tensor>(); }),
                 "the loop's next state has the structure [], expected [*]");
  EXPECT_REFUSED(Cond(
                     one > 0, [] { return Range(5).Take(1); }, [] { return Range(5).Skip(1); }),
                 "another pipeline");
  const auto partial = [] { return Range(5).Batch(2).Iterate().Next(); };
  EXPECT_REFUSED(Cond(one > 0, partial, partial), "cannot leave a branch");
  Tensor escaped;
  For(3, one, [&](const Tensor& i, const Tensor& x) { return escaped = x + i; });
  EXPECT_REFUSED(escaped.item<int>(), "depends on the arguments");
}

TEST(Datasets, ReduceMayLeaveTheElementOut) {
  using Pair = std::pair<Tensor, Tensor>;
  const auto step = [](const Pair& s) { return Pair(s.first + 1, s.first * s.second); };
  EXPECT_TRUE(TreeEqual(Range(1, 10).Reduce(Pair(1, 1), step), Pair(10, 362880)));
  const auto misfit = [](const Pair& s) { return s.first + s.second; };
  EXPECT_TRUE(TreeEqual(Range(0, 0).Reduce(Pair(1, 3), misfit), Pair(1, 3)));
  EXPECT_REFUSED(Eval(Range(0, 1).Reduce(Pair(1, 3), misfit)), "does not match its state");
}

TEST(Datasets, IteratorsGiveTreesAndPartialBatches) {
  Iterator<Moments> iterator = FromSlices(Moments{{1, 2, 3}, {"a", "b", "c"}}).Batch(2).Iterate();
  EXPECT_EQ(Text(iterator.Next().count), "i32[2] [1, 2]");
  Iterator<Moments> copy = iterator;
  EXPECT_EQ(Text(iterator.Next().sum), "string[1] [\"c\"]");
  EXPECT_FALSE(iterator.TryNext().has_value.item<bool>());
  EXPECT_REFUSED(Eval(iterator.Next()), "the iterator has no more elements");
  EXPECT_EQ(Text(copy.TryNext().value.count), "i32[1] [3]");
}

TEST(Datasets, RefuseBadSettings) {
  EXPECT_REFUSED(Range(0, 5, 0), "the step must not be zero");
  EXPECT_REFUSED(Eval(Total(Range(0, 5, Input(0)))), "step must not be zero");
  EXPECT_REFUSED(Range(5).Batch(0), "a batch size must be positive");
  EXPECT_REFUSED(Range(5).Filter([](const Tensor& x) { return x; }), "must give (bool[])");
  EXPECT_REFUSED(FromSlices(std::pair(Ones({2}), Ones({3}))), "a first axis of one size");
  EXPECT_REFUSED(Eval(Total(Range(5).Repeat())), "the dataset never ends");
}

}  // namespace
}  // namespace graft::trace
