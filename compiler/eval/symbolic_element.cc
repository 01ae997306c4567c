#include "compiler/eval/symbolic_element.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <numeric>
#include <set>

#include "compiler/eval/elementwise.h"
#include "compiler/eval/movement.h"

namespace graft::eval {
namespace {

using enum ScalarFn;

constexpr int64_t kMaxComplexity = 256;
constexpr int64_t kMaxDenominator = 1 << 12;
// Stands in for larger constants, which models use to mean "to the end".
constexpr int64_t kHuge = int64_t{1} << 61;

bool IsWideFloat(DType dtype) { return dtype == DType::kF32 || dtype == DType::kF64; }

// Whether the expression is the kind of size that `dtype` holds without wrapping or rounding.
bool Fits(const Ratio& ratio, DType dtype) {
  const Dim& dim = ratio.numerator;
  if (dim.complexity() > kMaxComplexity || ratio.denominator > kMaxDenominator) return false;
  if (dtype == DType::kBool) return true;
  if (!IsInteger(dtype) && !IsWideFloat(dtype)) return false;
  if (IsUnsigned(dtype) && !ProvablyLessEqual(0, dim)) return false;
  if (BitWidth(dtype) < 32) {
    return ProvablyLessEqual(IntegerMin(dtype), dim) &&
           ProvablyLessEqual(dim, static_cast<int64_t>(IntegerMax(dtype)));
  }
  const int64_t limit = int64_t{1} << (IsFloat(dtype) ? 12 : BitWidth(dtype) == 32 ? 24 : 32);
  const auto is_modest = [](int64_t x, int64_t bound) { return -bound <= x && x <= bound; };
  return is_modest(dim.constant(), limit * 64) &&
         std::ranges::all_of(dim.terms(), [&](const Dim::Term& term) {
           // A factor with many significant bits would make a float product round.
           const int zeros = std::countr_zero(static_cast<uint64_t>(term.coefficient));
           return is_modest(term.coefficient, limit) &&
                  (!IsFloat(dtype) || is_modest(term.coefficient >> zeros, 127));
         });
}

// 1 if a < b, and otherwise 0.
Dim IsLess(const Dim& a, const Dim& b) {
  if (ProvablyLess(a, b)) return 1;
  if (ProvablyLessEqual(b, a)) return 0;
  return Clamp(b - a, 0, 1);
}

// The product of two values that are each 0 or 1.
Dim Both(const Dim& a, const Dim& b) {
  if (a == b) return a;
  // Where one says that a symbol is zero, the other matters only at that value.
  // This undoes the sign tests with which floor division is spelled.
  for (const auto& [test, other] : {std::pair(a, b), std::pair(b, a)}) {
    std::set<std::string> symbols;
    test.CollectSymbols(symbols);
    for (const std::string& symbol : symbols) {
      if (test != 1 - IsLess(0, Dim::Symbol(symbol))) continue;
      return test * other.Substitute([&](const std::string& name) {
        return name == symbol ? std::optional<Dim>(0) : std::nullopt;
      });
    }
  }
  return a * b;
}

Dim IsDifferent(const Dim& a, const Dim& b) {
  // A value that is 0 or 1 is its own test, which keeps expressions short.
  for (const Dim& difference : {a - b, b - a}) {
    if (ProvablyLessEqual(0, difference) && ProvablyLessEqual(difference, 1)) return difference;
  }
  return IsLess(a, b) + IsLess(b, a);
}

std::optional<Dim> TruncatedQuotient(const Dim& a, const Dim& b) {
  if (b == 0) return std::nullopt;
  if (ProvablyLessEqual(0, b)) {
    if (std::optional<Dim> exact = DivideExactly(a, b)) return exact;
    return FloorDiv(Max(a, 0), b) - FloorDiv(Max(-a, 0), b);
  }
  if (!ProvablyLess(b, 0)) return std::nullopt;
  return TruncatedQuotient(-a, -b);
}

std::optional<Dim> BoolFunction(ScalarFn fn, const Dim& a, const Dim& b) {
  if (fn == kNot) return 1 - a;
  if (fn == kAnd || fn == kMul || fn == kMin) return Both(a, b);
  if (fn == kOr || fn == kAdd || fn == kMax) return a + b - Both(a, b);
  if (fn == kXor || fn == kNotEqual) return a + b - 2 * Both(a, b);
  if (fn == kEqual) return 1 - a - b + 2 * Both(a, b);
  return std::nullopt;
}

std::optional<Dim> IntegerFunction(ScalarFn fn, const Dim& a, const Dim& b) {
  switch (fn) {
    case kNeg:
      return -a;
    case kAbs:
      return Max(a, -a);
    case kSign:
      return IsLess(0, a) - IsLess(a, 0);
    case kAdd:
      return a + b;
    case kSub:
      return a - b;
    case kMul:
      return a * b;
    case kDiv:
      return TruncatedQuotient(a, b);
    case kRem: {
      const std::optional<Dim> quotient = TruncatedQuotient(a, b);
      if (!quotient) return std::nullopt;
      return a - b * *quotient;
    }
    case kPow:
      return b == 2 ? std::optional(a * a) : std::nullopt;
    case kMax:
      return Max(a, b);
    case kMin:
      return Min(a, b);
    case kEqual:
      return 1 - IsDifferent(a, b);
    case kNotEqual:
      return IsDifferent(a, b);
    case kLess:
      return IsLess(a, b);
    case kLessEqual:
      return 1 - IsLess(b, a);
    default:
      return std::nullopt;
  }
}

std::optional<Ratio> Whole(std::optional<Dim> dim) {
  if (!dim) return std::nullopt;
  return Ratio{*std::move(dim)};
}

Ratio Reduced(const Dim& numerator, int64_t denominator) {
  if (std::optional<Dim> whole = DivideExactly(numerator, denominator)) return {*whole};
  return {numerator, denominator, !std::has_single_bit(static_cast<uint64_t>(denominator))};
}

std::optional<Ratio> FloatFunction(ScalarFn fn, const Ratio& a, const Ratio& b) {
  if (fn == kFloor) return Ratio{FloorDiv(a.numerator, a.denominator)};
  if (fn == kCeil) return Ratio{CeilDiv(a.numerator, a.denominator)};
  if (fn == kNeg) return Ratio{-a.numerator, a.denominator, a.rounded};
  // A rounding error cannot cross an integer when another integer is added, but
  // any other arithmetic might carry it over one.
  const bool shifts = (fn == kAdd || fn == kSub) && (a.denominator == 1 || b.denominator == 1);
  if ((a.rounded || b.rounded) && !shifts) return std::nullopt;

  const Dim x = a.numerator * b.denominator;
  const Dim y = b.numerator * a.denominator;
  const int64_t common = a.denominator * b.denominator;
  switch (fn) {
    case kAdd:
    case kSub:
    case kMax:
    case kMin:
      return Reduced(*IntegerFunction(fn, x, y), common);
    case kMul:
      return Reduced(a.numerator * b.numerator, common);
    case kDiv:
      if (!y.is_constant() || y == 0) return std::nullopt;
      return Reduced(y.constant() < 0 ? -x : x, std::abs(y.constant()));
    case kEqual:
    case kNotEqual:
    case kLess:
    case kLessEqual:
      return Whole(IntegerFunction(fn, x, y));
    default:
      return std::nullopt;
  }
}

std::optional<Ratio> ConvertRatio(const Ratio& x, DType from, DType to) {
  if (to == DType::kBool) return Ratio{IsDifferent(x.numerator, 0)};
  if (IsFloat(from) && IsInteger(to)) return Whole(TruncatedQuotient(x.numerator, x.denominator));
  return x;
}

SymbolicElement Choose(const SymbolicElement& condition, const SymbolicElement& if_true,
                       const SymbolicElement& if_false) {
  if (condition.literal) return condition.literal->GetInteger(0) != 0 ? if_true : if_false;
  const std::optional<Ratio> a = if_true.AsRatio();
  const std::optional<Ratio> b = if_false.AsRatio();
  const DType dtype = if_true.dtype;
  if (!condition.expression || !a || !b || IsFloat(dtype) || !Fits(*a, dtype) || !Fits(*b, dtype)) {
    return {dtype};
  }
  const Dim& weight = condition.expression->numerator;
  return SymbolicElement::FromRatio(dtype,
                                    Ratio{b->numerator + weight * (a->numerator - b->numerator)});
}

Tensor ApplyToLiterals(const Primitive& primitive, DType result,
                       const std::vector<SymbolicElement>& operands) {
  const auto* elementwise = std::get_if<ElementwiseOp>(&primitive);
  if (elementwise == nullptr) return Converted(*operands[0].literal, result);
  Tensor value(result, {});
  ApplyToRun(elementwise->fn, operands[0].dtype,
             {operands.front().literal->data(), operands.back().literal->data()},
             value.mutable_data(), 1);
  return value;
}

bool OnlyCompares(ScalarFn fn) {
  return fn == kMin || fn == kMax || ResultDType(fn, DType::kI64) == DType::kBool;
}

}  // namespace

SymbolicElement SymbolicElement::FromRatio(DType dtype, std::optional<Ratio> ratio) {
  if (!ratio || !Fits(*ratio, dtype)) return {dtype};
  // A float stays an expression, since the sign of a zero is not known.
  if (!ratio->numerator.is_constant() || IsFloat(dtype)) return {dtype, {}, std::move(ratio)};
  const int64_t value = ratio->numerator.constant();
  return {dtype, Tensor::FromIntegers(dtype, {}, {&value, 1})};
}

std::optional<Ratio> SymbolicElement::AsRatio() const {
  if (!literal) return expression;
  if (IsComplex(dtype) || dtype == DType::kString) return std::nullopt;
  if (!IsFloat(dtype)) return Ratio{std::clamp(IndexAt(*literal, 0), -kHuge, kHuge)};
  const double scaled = literal->GetDouble(0) * kMaxDenominator;
  if (!(std::abs(scaled) < 0x1p40) || scaled != std::floor(scaled)) return std::nullopt;
  const auto numerator = static_cast<int64_t>(scaled);
  const int64_t common = std::gcd(numerator, kMaxDenominator);
  return Ratio{numerator / common, kMaxDenominator / common};
}

SymbolicElement ApplySymbolic(const Primitive& primitive, DType result,
                              const std::vector<SymbolicElement>& operands) {
  const auto* elementwise = std::get_if<ElementwiseOp>(&primitive);
  if (elementwise != nullptr && elementwise->fn == kSelect) {
    return Choose(operands[0], operands[1], operands[2]);
  }
  if (operands.front().literal && operands.back().literal) {
    return {result, ApplyToLiterals(primitive, result, operands)};
  }
  const DType dtype = operands[0].dtype;
  const std::optional<Ratio> a = operands.front().AsRatio();
  const std::optional<Ratio> b = operands.back().AsRatio();
  if (!a || !b) return {result};
  if (elementwise == nullptr) {
    return SymbolicElement::FromRatio(result, ConvertRatio(*a, dtype, result));
  }
  const ScalarFn fn = elementwise->fn;
  if (!OnlyCompares(fn) && (!Fits(*a, dtype) || !Fits(*b, dtype))) return {result};
  if (IsFloat(dtype)) return SymbolicElement::FromRatio(result, FloatFunction(fn, *a, *b));
  auto* const function = dtype == DType::kBool ? &BoolFunction : &IntegerFunction;
  return SymbolicElement::FromRatio(result, Whole(function(fn, a->numerator, b->numerator)));
}

}  // namespace graft::eval
