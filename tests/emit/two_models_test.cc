// A C++ program that links two models, and calls them through their descriptors too.
#include <thread>

#include "3d-net.h"
#include "free.h"
#include "gmock/gmock.h"
#include "graft/runtime.hpp"

namespace graft::runtime {
namespace {

using ::testing::ElementsAre;

TEST(TwoModels, TypedCall) {
  Context context;
  context.ReserveWorkspace(FREE_STEP_WORKSPACE_SIZE);
  const float before[] = {1, 2}, x[] = {10, 20};
  const int32_t count = 7;
  float after[2];
  int32_t next = 0;
  free_step_args args = {.state = {.total = before, .count = &count}};
  const free_step_results results = {.total = after, .count = &next};
  EXPECT_EQ(context.Explain(free_step(context.get(), &args, &results)).message, "x: null pointer");
  args.x = x;
  ASSERT_EQ(free_step(context.get(), &args, &results), GRAFT_OK);
  EXPECT_THAT(after, ElementsAre(11, 22));
  EXPECT_EQ(next, 8);
}

TEST(TwoModels, Descriptors) {
  EXPECT_EQ(graft_find_function(&free_model, "project"), nullptr);
  const graft_function& step = *graft_find_function(&free_model, "step");
  EXPECT_STREQ(step.result->nodes[0].type_name, "State");
  EXPECT_EQ(step.result->leaves[1].donor, graft_find_leaf(step.arguments, "state/count"));

  const graft_function& head = *graft_find_function(&model_3d_net_model, "head");
  EXPECT_STREQ(head.dim_names[0], "n");
  EXPECT_EQ(head.result->leaves[0].shape[0], GRAFT_EXTENT_FROM_DATA);
  const std::vector<int32_t> x = {1, 2, 3};
  const int64_t count[] = {2};
  Runner runner(head);
  Context context;
  const Status status = runner.Run(
      context, Value::NamedTuple({{"count", Value::Leaf(count, {})}, {"x", Value::Leaf(x, {3})}}));
  ASSERT_TRUE(status.ok()) << status.message;
  EXPECT_THAT(Elements<int32_t>(*runner.FindResult("result/first")), ElementsAre(2, 3));
}

TEST(TwoModels, ContextsRunAtTheSameTime) {
  const Pool pool(2);
  std::vector<std::jthread> threads;
  for (int batch : {1, 7, 100, 3000}) {
    threads.emplace_back([&pool, batch] {
      Runner runner(*graft_find_function(&model_3d_net_model, "project"));
      Context context(pool);
      const std::vector<float> ones(2 * batch, 1);
      for (int call = 0; call < 50; ++call) {
        ASSERT_TRUE(runner.Run(context, Value::Tuple({Value::Leaf(ones, {batch, 2})})).ok());
        ASSERT_THAT(Elements<float>(runner.results()[0]), ElementsAre(21 * batch));
      }
    });
  }
}

}  // namespace
}  // namespace graft::runtime
