// Built with ThreadSanitizer. Tasks write plain memory, so a missing ordering shows as a race.
#include <atomic>
#include <chrono>
#include <filesystem>
#include <fstream>
#include <functional>
#include <latch>
#include <thread>
#include <vector>

#include "graft/runtime.hpp"
#include "gtest/gtest.h"

namespace graft::runtime {
namespace {

using Body = std::function<void(int)>;

void ParallelFor(const Pool& pool, int first, int count, Body body) {
  const graft_task task = [](void* context, int index, uint8_t*) {
    (*static_cast<Body*>(context))(index);
    return 0;
  };
  pool.get()->parallel_for(pool.get(), task, &body, first, count, nullptr);
}

void ExpectEachIndexOnce(const Pool& pool, int rounds) {
  for (int round = 0; round < rounds; ++round) {
    const int first = round % 7 - 3, count = round % 41;
    std::vector<int> visits(count);
    ParallelFor(pool, first, count, [&](int index) { ++visits.at(index - first); });
    ASSERT_EQ(visits, std::vector<int>(count, 1));
  }
}

// Returns only if `threads` tasks run at once.
void MeetOnEveryThread(const Pool& pool, int threads) {
  std::latch all_here(threads);
  ParallelFor(pool, 0, threads, [&](int) { all_here.arrive_and_wait(); });
}

int RunningThreads() {
  int running = 0;
  for (const auto& task : std::filesystem::directory_iterator("/proc/self/task")) {
    std::string id, name, state;
    std::ifstream(task.path() / "stat") >> id >> name >> state;
    running += state == "R";
  }
  return running;
}

TEST(Pool, RunsEachIndexOnce) {
  for (int threads : {0, 1, 2, 5}) ExpectEachIndexOnce(Pool(threads), 3000);
}

TEST(Pool, WorkersSleepWhenIdleAndWakeForWork) {
  const Pool pool(4);
  for (int round = 0; round < 20; ++round) {
    MeetOnEveryThread(pool, 4);
    int polls = 0;
    for (; RunningThreads() > 1 && polls < 10'000; ++polls) {
      std::this_thread::sleep_for(std::chrono::milliseconds(1));
    }
    ASSERT_LT(polls, 10'000) << "workers are still spinning";
  }
}

TEST(Pool, OthersTakeOverTheShareOfAStuckThread) {
  const Pool pool(2);
  for (int stuck : {0, 50}) {
    std::latch all_others(99);
    std::atomic<int> done = 0;
    ParallelFor(pool, 0, 100, [&](int index) {
      index == stuck ? all_others.wait() : all_others.count_down();
      ++done;
    });
    EXPECT_EQ(done, 100);
  }
}

TEST(Pool, ABusyPoolLeavesTheLoopToItsCaller) {
  const Pool pool(2);
  std::latch occupied(2), released(1);
  const std::jthread first([&] {
    ParallelFor(pool, 0, 2, [&](int) {
      occupied.count_down();
      released.wait();
    });
  });
  occupied.wait();
  std::vector<std::thread::id> runners(10);
  ParallelFor(pool, 0, 10, [&](int index) { runners[index] = std::this_thread::get_id(); });
  released.count_down();
  EXPECT_EQ(runners, std::vector(10, std::this_thread::get_id()));
}

TEST(Pool, ServesSeveralCallers) {
  const Pool pool(3);
  std::vector<std::jthread> callers;
  for (int i = 0; i < 4; ++i) callers.emplace_back([&] { ExpectEachIndexOnce(pool, 2000); });
}

TEST(Pool, RefusesANegativeCount) { EXPECT_EQ(graft_pool_create(-1), nullptr); }

}  // namespace
}  // namespace graft::runtime
