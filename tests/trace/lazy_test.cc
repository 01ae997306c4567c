// Handles, liveness, and when traces run.
#include <cstdint>
#include <functional>
#include <optional>
#include <string>
#include <thread>
#include <utility>
#include <vector>

#include "tests/trace/testing.h"

namespace graft::trace {
namespace {

// A new thread numbers its operations from 0, and has no others.
void InNewThread(const std::function<void()>& body) { std::thread(body).join(); }

std::vector<int64_t> Ids(void (*for_each)(const std::function<void(const Operation&)>&)) {
  std::vector<int64_t> ids;
  for_each([&](const Operation& operation) { ids.push_back(operation.id()); });
  return ids;
}

int64_t Runs() { return GetStatistics().evaluator_runs + GetStatistics().compiled_runs; }

TEST(Handles, ConcreteOnesDescribeThemselves) {
  const Tensor constant = Constant(0.0F);
  EXPECT_EQ(constant.ToString(), "0.0");
  EXPECT_TRUE(constant.is_concrete());
  EXPECT_FALSE(constant.is_materialized());
  EXPECT_FALSE(constant.operation().has_value());

  const Tensor input = Input(0.0F);
  EXPECT_EQ(input.ToString(), "0.0*");
  EXPECT_TRUE(input.is_concrete());
  EXPECT_TRUE(input.is_materialized());
  EXPECT_FALSE(input.operation().has_value());
}

TEST(Handles, SymbolicOnesNameTheirOperationAndResult) {
  InNewThread([] {
    const Tensor third = Split(Tensor({1, 2, 3}), 3)[2];
    EXPECT_TRUE(third.is_symbolic());
    EXPECT_EQ(third.result_index(), 2);
    EXPECT_EQ(third.type(), "i32[1]");
    EXPECT_EQ(third.ToString(), "%0.2*");
    const Operation split = *third.operation();
    EXPECT_EQ(split.name(), "split");
    EXPECT_EQ(split.results()[2].ToString(), "%0.2");
    EXPECT_TRUE(split.results()[2].Is(third));
    EXPECT_EQ(Tensor(split.results()[0]).ToString(), "%0.0*");
    EXPECT_EQ((third + 5).operation()->ToString(), "%1 = add(%0.2, 5)");
  });
}

TEST(Liveness, EndsWithTheLastLiveHandle) {
  std::optional<Tensor> first = Input(1.0F) * 2;
  std::optional<Tensor> copy = first;
  const Operation product = *first->operation();
  const Tensor sum = *first + 1;
  const Handle operand = sum.operation()->operands()[0];
  EXPECT_TRUE(first->is_live());
  EXPECT_FALSE(operand.is_live());
  EXPECT_EQ(operand.operation(), product);
  first.reset();
  EXPECT_TRUE(product.is_live());
  copy.reset();
  EXPECT_FALSE(product.is_live());
  {
    const Tensor revived(operand);
    EXPECT_TRUE(product.is_live());
  }
  EXPECT_FALSE(product.is_live());
}

TEST(Liveness, VisitsLiveOperationsOrAllWithHandles) {
  InNewThread([] {
    const Tensor x = Input(1.0F);
    Tensor last = Exp(Sin(x));
    const Operation without_handles = *Cos(x).operation();
    const Tensor other = -x;
    EXPECT_THAT(Ids(ForEachLiveOperation), ElementsAre(1, 3));
    EXPECT_THAT(Ids(ForEachOperation), ElementsAre(0, 1, 3));
    last = x;
    EXPECT_THAT(Ids(ForEachOperation), ElementsAre(3));
  });
}

TEST(Concrete, AnyValueBecomesAConstantOrAnInput) {
  EXPECT_EQ(Constant(Tensor({1, 2})).ToString(), "[1, 2]");
  EXPECT_EQ(Input(std::vector<double>{0.5}).type(), "f64[1]");
  EXPECT_EQ(Constant(Input(2) * 3).ToString(), "6");
  EXPECT_EQ(Constant("hello").ToString(), "\"hello\"");
  EXPECT_EQ(Input(Tensor({"a", "b"})).ToString(), "[\"a\", \"b\"]*");

  const Dataset<> dataset = Range(Input(int64_t{2}) + 1);
  Iterator<> iterator = dataset.Iterate();
  iterator.Next();
  for (const Tensor& leaf : Flatten(std::pair(Constant(dataset), Constant(iterator)))) {
    EXPECT_TRUE(leaf.is_concrete() && !leaf.is_materialized());
  }
  for (const Tensor& leaf : Flatten(std::pair(Input(dataset), Input(iterator)))) {
    EXPECT_TRUE(leaf.is_materialized());
  }
  EXPECT_EQ(Constant(iterator).Next().item<int>(), 1);
  EXPECT_EQ(Input(iterator).Next().item<int>(), 1);
  EXPECT_EQ(Input(dataset).Skip(2).Iterate().Next().item<int>(), 2);
}

TEST(Reading, RunsOnceAndKeepsOnlyLiveResults) {
  InNewThread([] {
    const Tensor held = Input(2.0F) * 3;
    const Tensor result = (held + 1) * 2;
    const Operation temporary = *result.operation()->operands()[0].operation();
    const Tensor unrelated = Input(1.0F) + 1;
    const int64_t before = Runs();
    EXPECT_EQ(result.item<float>(), 14);
    EXPECT_EQ(result.ToString(), "14.0*");
    EXPECT_EQ(held.ToString(), "6.0*");
    EXPECT_EQ(held.item<float>() + result.item<float>(), 20);
    EXPECT_EQ(Runs(), before + 1);
    EXPECT_TRUE(temporary.results()[0].is_symbolic());
    EXPECT_THAT(Ids(ForEachOperation), ElementsAre(unrelated.operation()->id()));
  });
}

TEST(Reading, DoesNotRepeatWorkThatPendingOperationsAwait) {
  InNewThread([] {
    Tensor state = Input(0);
    for (int step = 0; step < 10; ++step) {
      const Tensor report = state * 2;
      state += 1;
      EXPECT_EQ(report.item<int>(), 2 * step);
      EXPECT_EQ(Ids(ForEachOperation).size(), 1);
    }
  });
}

TEST(Reading, AFailureLeavesTheGraphAsItWas) {
  const Tensor values = Tensor({1, 2, 3}) * 2;
  const Tensor outside = values[Input(3)];
  EXPECT_REFUSED(outside.item<int>(), "an index is out of range for an axis of size 3");
  EXPECT_TRUE(outside.is_symbolic());
  EXPECT_THAT(values.ToVector<int>(), ElementsAre(2, 4, 6));
  EXPECT_REFUSED((Placeholder({}) + 1).item<float>(), "depends on the placeholder at lazy_test.cc");
}

TEST(Programs, AreSharedByTracesThatDifferOnlyInInputs) {
  const auto run = [](const Tensor& x) { return (Atan(x) * 0 + x).item<float>(); };
  const Statistics before = GetStatistics();
  EXPECT_EQ(run(Input(1.0F)), 1);
  EXPECT_EQ(run(Input(2.0F)), 2);
  EXPECT_EQ(GetStatistics().programs, before.programs + 1);
  EXPECT_EQ(run(Constant(3.0F)), 3);
  EXPECT_EQ(run(Constant(4.0F)), 4);
  EXPECT_EQ(GetStatistics().programs, before.programs + 3);
  EXPECT_EQ(GetStatistics().compilations, before.compilations);
}

TEST(Programs, TellLargeConstantsApart) {
  for (int value = 1; value < 4; ++value) {
    EXPECT_EQ(Sum(Constant(std::vector<int>(1000, value))).item<int>(), 1000 * value);
  }
}

TEST(Programs, ALoopOfEqualStepsCompilesOnce) {
  const Tensor identity = Input(Eye(400));
  Tensor state = Zeros({400, 400});
  const Statistics before = GetStatistics();
  for (int step = 0; step < 100; ++step) {
    state = MatMul(state, identity) + 1;
    Eval(state);
  }
  EXPECT_EQ(GetStatistics().compilations, before.compilations + 1);
  EXPECT_EQ(GetStatistics().compiled_runs, before.compiled_runs + 100);
  EXPECT_EQ((state[{7, 9}].item<float>()), 100);
}

TEST(Programs, ALongLoopInASmallTraceIsCompiled) {
  const Statistics before = GetStatistics();
  const Tensor total = Range(Input(int64_t{1'000'000})).Reduce(Tensor(0, kI64), std::plus());
  EXPECT_EQ(total.item<int64_t>(), 499'999'500'000);
  EXPECT_EQ(GetStatistics().compilations, before.compilations + 1);
}

TEST(Programs, CompiledOnesTakeEmptyTensorsAndReportFailures) {
  const UsingExecution compiled(Execution::kCompiled);
  const Tensor empty = Tensor(std::vector<int>()) + 1;
  const auto pick = [&](int i) { return Concat({empty, Tensor({4, 5})})[Input(i)]; };
  EXPECT_EQ(pick(1).item<int>(), 5);
  EXPECT_TRUE(empty.is_materialized());
  EXPECT_REFUSED(pick(2).item<int>(), "an index is out of range");
  Iterator<> batches = Range(3).Batch(2).Iterate();
  EXPECT_EQ(Text(batches.Next()), "i64[2] [0, 1]");
  EXPECT_EQ(Text(batches.Next()), "i64[1] [2]");
}

TEST(Programs, AMissingCompilerIsAnErrorThatCanBeMended) {
  const UsingExecution compiled(Execution::kCompiled);
  const Tensor x = Input(5) % 3;
  SetCompiler("/no/such/graft");
  EXPECT_REFUSED(x.item<int>(), "cannot run /no/such/graft");
  SetCompiler("");
  EXPECT_EQ(x.item<int>(), 2);
  const Tensor words = {"a", "b"};
  EXPECT_THAT(Reverse(words).ToVector<std::string>(), ElementsAre("b", "a"));
}

TEST(Threads, TraceIndependentlyAndShareOneCompiledProgram) {
  const UsingExecution compiled(Execution::kCompiled);
  const Tensor shared = Input(Tensor({1, 2, 3}));
  const Statistics before = GetStatistics();
  std::vector<std::jthread> threads;
  threads.reserve(4);
  for (int t = 0; t < 4; ++t) {
    threads.emplace_back([&shared, t] {
      for (int step = 0; step < 50; ++step) {
        const Tensor total = Sum(shared * Input(t + step));
        EXPECT_THAT(Ids(ForEachOperation), ElementsAre(2 * step, 2 * step + 1));
        EXPECT_EQ(total.item<int>(), 6 * (t + step));
      }
    });
  }
  threads.clear();
  EXPECT_EQ(GetStatistics().compilations, before.compilations + 1);
}

TEST(Threads, MayReadAndDropEachOthersPendingTensors) {
  std::vector<Tensor> chain;
  InNewThread([&] {
    chain = {Input(0)};
    for (int i = 0; i < 300; ++i) chain.push_back(chain.back() + 2 - 1);
  });
  std::vector<std::jthread> threads;
  threads.reserve(4);
  for (int t = 0; t < 4; ++t) {
    threads.emplace_back([chain, t]() mutable {
      for (int i = t; i < 300; i += 3 + t) {
        EXPECT_EQ((std::exchange(chain[i], {}) * 2).item<int>(), 2 * i);
      }
    });
  }
  for (int i = 0; i < 100; ++i) EXPECT_TRUE(Ids(ForEachOperation).empty());
  chain.clear();
}

TEST(LongChains, AreFreedWithoutRecursion) {
  InNewThread([] {
    const Tensor start = Input(0) + 1;
    Tensor x = start;
    for (int i = 0; i < 1'000'000; ++i) x = -x;
    x = start;
    EXPECT_THAT(Ids(ForEachOperation), ElementsAre(0));
  });
}

TEST(LongChains, RunWithoutRecursion) {
  InNewThread([] {
    const Tensor one = Input(1);
    Tensor x = one;
    for (int i = 0; i < 1'000'000; ++i) x += one;
    EXPECT_EQ(x.item<int>(), 1'000'001);
    EXPECT_TRUE(Ids(ForEachOperation).empty());
  });
}

}  // namespace
}  // namespace graft::trace
