#include "compiler/ir/dim.h"

#include <gtest/gtest.h>

#include <algorithm>
#include <cstdint>
#include <functional>
#include <random>

namespace graft {
namespace {

const Dim kN = Dim::Symbol("n");
const Dim kM = Dim::Symbol("m");

TEST(Dim, HasOneSpellingForEqualPolynomials) {
  EXPECT_EQ((kN + 1) * (kN - 1), kN * kN - 1);
  EXPECT_EQ(kN * kM - kM * kN, 0);
  EXPECT_EQ((kM * 2 + kN * kM - 3).ToString(), "m*n + 2*m - 3");
  EXPECT_EQ(Dim::Symbol("batch size").ToString(), "\"batch size\"");
}

TEST(Dim, SimplifiesTheSizesOfStridedWindows) {
  EXPECT_EQ(FloorDiv(kN * 6 + 7, 3), kN * 2 + 2);
  EXPECT_EQ(CeilDiv(CeilDiv(kN, 2), 2), CeilDiv(kN, 4));
  EXPECT_EQ(Mod(kN * 8, 4), 0);
  EXPECT_EQ(DivideExactly((kN + 1) * (kM - 2) * 12, (kM - 2) * 3), kN * 4 + 4);
  EXPECT_EQ(DivideExactly(kN + 1, kN), std::nullopt);
}

TEST(Dim, ProvesOnlyWhatAlwaysHolds) {
  EXPECT_EQ(Min(kN, INT64_MAX), kN);
  EXPECT_EQ(Max(kN, INT64_MIN), kN);
  EXPECT_TRUE(ProvablyLessEqual(Min(kN, 512), kN));
  EXPECT_TRUE(ProvablyLessEqual(kN, CeilDiv(kN, 16) * 16));
  EXPECT_FALSE(ProvablyLessEqual(1, kN));
  EXPECT_FALSE(ProvablyLessEqual(kN, kN * kM));
}

// A dimension, and the same computation on plain integers.
struct Formula {
  Dim dim;
  std::function<int64_t(int64_t n, int64_t m)> value;
};

Formula RandomFormula(std::mt19937& random, int depth) {
  const int64_t number = static_cast<int64_t>(random() % 13) - 4;
  const unsigned choice = depth == 0 ? random() % 3 : 3 + random() % 6;
  if (choice == 0) return {kN, [](int64_t n, int64_t) { return n; }};
  if (choice == 1) return {kM, [](int64_t, int64_t m) { return m; }};
  if (choice == 2) return {number, [=](int64_t, int64_t) { return number; }};
  const Formula a = RandomFormula(random, depth - 1);
  const Formula b = RandomFormula(random, static_cast<int>(random() % depth));
  const auto join = [&](const Dim& dim, int64_t (*combine)(int64_t, int64_t)) {
    return Formula{dim,
                   [=](int64_t n, int64_t m) { return combine(a.value(n, m), b.value(n, m)); }};
  };
  switch (choice) {
    case 3:
      return join(a.dim + b.dim, [](int64_t x, int64_t y) { return x + y; });
    case 4:
      return join(a.dim - b.dim, [](int64_t x, int64_t y) { return x - y; });
    case 5:
      return join(a.dim * b.dim, [](int64_t x, int64_t y) { return x * y; });
    case 6:
      return join(Min(a.dim, b.dim), [](int64_t x, int64_t y) { return std::min(x, y); });
    case 7:
      return join(Max(a.dim, b.dim), [](int64_t x, int64_t y) { return std::max(x, y); });
    default:
      const int64_t divisor = number + 5;
      return {FloorDiv(a.dim, divisor), [=](int64_t n, int64_t m) {
                const int64_t x = a.value(n, m);
                return (x - ((x % divisor) + divisor) % divisor) / divisor;
              }};
  }
}

TEST(Dim, KeepsItsValueThroughSimplification) {
  std::mt19937 random(1);
  for (int round = 0; round < 1500; ++round) {
    const Formula a = RandomFormula(random, 3);
    const Formula b = RandomFormula(random, 2);
    const bool is_proved = ProvablyLessEqual(a.dim, b.dim);
    for (int64_t n : {0, 1, 2, 7, 100}) {
      for (int64_t m : {0, 1, 5, 33}) {
        const Dim value =
            a.dim.Substitute([&](const std::string& name) { return Dim(name == "n" ? n : m); });
        ASSERT_EQ(value.constant(), a.value(n, m)) << a.dim.ToString() << " at " << n << ", " << m;
        ASSERT_TRUE(!is_proved || a.value(n, m) <= b.value(n, m))
            << a.dim.ToString() << " <= " << b.dim.ToString();
      }
    }
  }
}

}  // namespace
}  // namespace graft
