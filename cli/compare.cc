#include "cli/compare.h"

#include <algorithm>
#include <cmath>

#include "absl/strings/escaping.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"

namespace graft {
namespace {

std::string Position(int64_t index, const Extents& extents) {
  Shape position(extents.size());
  for (size_t axis = extents.size(); axis-- > 0; index /= extents[axis]) {
    position[axis] = index % extents[axis];
  }
  return ToString(position);
}

Verdict CompareIntegers(const Tensor& got, const Tensor& expected) {
  for (int64_t i = 0; i < got.element_count(); ++i) {
    if (got.GetInteger(i) == expected.GetInteger(i)) continue;
    return {false, absl::StrCat("at ", Position(i, got.extents()), ": ", got.GetInteger(i),
                                ", expected ", expected.GetInteger(i))};
  }
  return {true, "exact"};
}

Verdict CompareFloats(const Tensor& got, const Tensor& expected, double tolerance) {
  const DType part = RealPartType(got.dtype());
  const int parts = IsComplex(got.dtype()) ? 2 : 1;
  const Extents flat = {got.element_count() * parts};
  const Tensor a = got.Reinterpreted(part, flat), b = expected.Reinterpreted(part, flat);
  double largest = 0, worst = 0;
  int64_t worst_index = 0;
  for (int64_t i = 0; i < flat[0]; ++i) {
    const double x = a.GetDouble(i), y = b.GetDouble(i);
    if (std::isfinite(y)) largest = std::max(largest, std::abs(y));
    if (x == y || (std::isnan(x) && std::isnan(y))) continue;
    const double error = std::isnan(x - y) ? INFINITY : std::abs(x - y);
    if (error > worst) {
      worst = error;
      worst_index = i;
    }
  }
  if (worst == 0) return {true, "exact"};
  // A narrow float cannot be closer than its last place.
  tolerance = std::max(tolerance, std::ldexp(1.0, -FormatOf(part).mantissa_bits));
  Verdict verdict = {worst <= tolerance * largest,
                     absl::StrFormat("error %.2g of the largest value", worst / largest)};
  if (!verdict.matches) {
    absl::StrAppendFormat(&verdict.detail, ", at %s: %.9g, expected %.9g",
                          Position(worst_index / parts, got.extents()), a.GetDouble(worst_index),
                          b.GetDouble(worst_index));
  }
  return verdict;
}

Verdict CompareStrings(const Tensor& got, const Tensor& expected) {
  for (int64_t i = 0; i < got.element_count(); ++i) {
    if (got.GetString(i) == expected.GetString(i)) continue;
    return {false, absl::StrFormat(R"(at %s: "%s", expected "%s")", Position(i, got.extents()),
                                   absl::Utf8SafeCEscape(std::string(got.GetString(i))),
                                   absl::Utf8SafeCEscape(std::string(expected.GetString(i))))};
  }
  return {true, "exact"};
}

}  // namespace

Verdict Compare(const Tensor& got, const Tensor& expected, double tolerance) {
  if (got.type() != expected.type()) return {false, "expected " + expected.type().ToString()};
  if (got.dtype() == DType::kString) return CompareStrings(got, expected);
  return IsFloat(RealPartType(got.dtype())) ? CompareFloats(got, expected, tolerance)
                                            : CompareIntegers(got, expected);
}

}  // namespace graft
