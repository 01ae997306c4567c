// What tracing in C++ costs: recording an op, and a loop of equal steps.
#include <graft/trace.h>

#include <algorithm>
#include <chrono>
#include <cstdio>
#include <ctime>
#include <functional>

namespace {

namespace gt = graft::trace;
using gt::Tensor;

double ThreadSeconds() {
  timespec now;
  clock_gettime(CLOCK_THREAD_CPUTIME_ID, &now);
  return static_cast<double>(now.tv_sec) + 1e-9 * static_cast<double>(now.tv_nsec);
}

// Prints the thread's CPU time to record one op and to free it again, in the best of 5 rounds.
void TimeRecording(const char* name, const std::function<Tensor(const Tensor&, int)>& op) {
  constexpr int kOps = 50'000;
  double best = 1e9;
  for (int round = 0; round < 5; ++round) {
    const double start = ThreadSeconds();
    {
      Tensor x = gt::Ones({1, 64, 64});
      for (int i = 0; i < kOps; ++i) x = op(x, round * kOps + i);
    }
    best = std::min(best, ThreadSeconds() - start);
  }
  std::printf("record %-28s %6.2f us\n", name, best / kOps * 1e6);
}

// Gradient descent on least squares, reading the loss at each step.
void TimeSteps() {
  constexpr int kSteps = 100;
  const Tensor x = gt::Input(gt::RandomNormal(1, {512, 256}));
  const Tensor y = gt::Input(gt::RandomNormal(2, {512, 256}));
  Tensor w = gt::Zeros({256, 256});
  const gt::Statistics before = gt::GetStatistics();
  std::chrono::duration<double, std::milli> first{}, fastest = std::chrono::hours(1);
  for (int step = 0; step < kSteps; ++step) {
    const auto start = std::chrono::steady_clock::now();
    const Tensor error = MatMul(x, w) - y;
    const Tensor loss = Mean(Square(error));
    w -= 1e-4 * MatMul(Transpose(x), error);
    Eval(w, loss);
    const decltype(first) took = std::chrono::steady_clock::now() - start;
    if (step == 0) first = took;
    fastest = std::min(fastest, took);
  }
  const gt::Statistics after = gt::GetStatistics();
  std::printf("%d equal steps: %d compilation, %d compiled runs; first %.0f ms, fastest %.2f ms\n",
              kSteps, static_cast<int>(after.compilations - before.compilations),
              static_cast<int>(after.compiled_runs - before.compiled_runs), first.count(),
              fastest.count());
}

}  // namespace

int main() {
  const Tensor matrix = gt::Ones({64, 64});
  const Tensor bias = gt::Ones({64});
  const Tensor filter = gt::Ones({3, 64, 64});
  TimeRecording("x + x", [](const Tensor& x, int) { return x + x; });
  TimeRecording("x * number", [](const Tensor& x, int i) { return x * i; });
  TimeRecording("x + bias", [&](const Tensor& x, int) { return x + bias; });
  TimeRecording("MatMul", [&](const Tensor& x, int) { return MatMul(x, matrix); });
  TimeRecording("Conv", [&](const Tensor& x, int) { return Conv(x, filter, {.padding = 1}); });
  TimeRecording("LayerNorm", [&](const Tensor& x, int) { return LayerNorm(x, bias, bias); });
  TimeRecording("x[slice]", [](const Tensor& x, int) { return x[gt::Slice{0, 1}]; });
  TimeRecording("x[slice], never seen before",
                [](const Tensor& x, int i) { return x[gt::Slice{0, 1 + i}]; });
  TimeSteps();
}
