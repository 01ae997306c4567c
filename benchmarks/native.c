/* What the benchmark cannot time from Python: calls that take microseconds, and a core's peak. */
#include <stdint.h>
#include <time.h>

typedef void* word;
typedef intptr_t (*any_function)(word, word, word, word, word, word, word, word);

static double milliseconds(void) {
  struct timespec now;
  clock_gettime(CLOCK_MONOTONIC, &now);
  return (double)now.tv_sec * 1e3 + (double)now.tv_nsec * 1e-6;
}

/* `function` takes up to eight words. */
void time_calls(any_function function, const word* w, int runs, double* times) {
  for (int i = 0; i < runs; ++i) {
    const double start = milliseconds();
    function(w[0], w[1], w[2], w[3], w[4], w[5], w[6], w[7]);
    times[i] = milliseconds() - start;
  }
}

#if defined(__AVX512F__)
enum { kLanes = 16 };
#elif defined(__AVX__)
enum { kLanes = 8 };
#else
enum { kLanes = 4 };
#endif
typedef float vector __attribute__((vector_size(kLanes * sizeof(float))));

/* Runs enough independent chains of multiply-adds to fill the core, for some milliseconds. */
double peak_gflops(void) {
  enum { kChains = 12, kSteps = 2000000 };
  static volatile float opaque = 0.5F;
  const vector factor = opaque - (vector){0};
  vector sums[kChains];
  for (int i = 0; i < kChains; ++i) sums[i] = factor * opaque;
  const double start = milliseconds();
  for (int step = 0; step < kSteps; ++step) {
#pragma GCC unroll 12
    for (int i = 0; i < kChains; ++i) sums[i] = sums[i] * factor + factor;
  }
  for (int i = 1; i < kChains; ++i) sums[0] += sums[i];
  float total = 0;
  for (int lane = 0; lane < kLanes; ++lane) total += sums[0][lane];
  static volatile float sink;
  sink += total;
  return 2e-6 * kLanes * kChains * kSteps / (milliseconds() - start);
}
