// A model with variables through the C++ layer, with the runtime under ThreadSanitizer.
#include "stateful.h"

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <array>
#include <span>
#include <string>
#include <thread>
#include <vector>

#include "graft/runtime.hpp"

namespace graft::runtime {
namespace {

TEST(Stateful, AContextOwnsAndGrowsTheState) {
  Context context;
  const std::string text(100'000, 'x');
  const std::array names = {String(text), String("second")};
  ASSERT_TRUE(context.WriteVariable(stateful_model, "names", std::span(names)).ok());

  Runner push(*graft_find_function(&stateful_model, "push"));
  graft_string name = String("third");
  for (const std::string& expected : std::vector<std::string>{text, "second", "third", text}) {
    ASSERT_TRUE(push.Run(context, Value::Tuple({Value::Leaf(std::span(&name, 1), {})})).ok());
    name = Elements<graft_string>(push.results()[0])[0];
    EXPECT_TRUE(View(name) == expected);
  }

  std::array<int32_t, 1> count;
  ASSERT_TRUE(context.ReadVariable(stateful_model, "count", std::span(count)).ok());
  EXPECT_EQ(count[0], 14);
  ASSERT_TRUE(context.ResetState(stateful_model).ok());
  ASSERT_TRUE(context.ReadVariable(stateful_model, "count", std::span(count)).ok());
  EXPECT_EQ(count[0], 10);
}

// The results of a run of calls from a fresh state, one after another.
std::vector<float> ProjectRepeatedly(const Pool& pool) {
  Context context(pool);
  Runner runner(*graft_find_function(&stateful_model, "project"));
  std::vector<float> x(256 * 256), all;
  for (size_t i = 0; i < x.size(); ++i) x[i] = static_cast<float>(i % 7) / 4096;
  for (int call = 0; call < 10; ++call) {
    EXPECT_TRUE(runner.Run(context, Value::Tuple({Value::Leaf(x, {256, 256})})).ok());
    const std::span<const float> y = Elements<float>(runner.results()[0]);
    all.insert(all.end(), y.begin(), y.end());
  }
  return all;
}

TEST(Stateful, EightThreadsGetEqualResults) {
  const std::vector<float> alone = ProjectRepeatedly(Pool(1));
  ASSERT_NE(alone.front(), alone[256 * 256]) << "the state should change the result";
  const Pool shared(3);
  std::vector<std::jthread> threads(8);
  for (std::jthread& thread : threads) {
    thread = std::jthread([&] { EXPECT_TRUE(ProjectRepeatedly(shared) == alone); });
  }
}

}  // namespace
}  // namespace graft::runtime
