#include "compiler/passes/complex_math.h"

#include <cmath>
#include <limits>

#include "compiler/ir/ops.h"

namespace graft {
namespace {

using enum ScalarFn;
using Parts = ComplexParts;

constexpr double kInfinity = std::numeric_limits<double>::infinity();

Value Sin(Value x) { return Apply(kSin, {x}); }
Value Cos(Value x) { return Apply(kCos, {x}); }
Value IsInfinite(Value x) { return Equal(Abs(x), kInfinity); }
Value IsFinite(Value x) { return Less(Abs(x), kInfinity); }
Value IsZero(Parts z) { return Equal(z.real, 0.0) & Equal(z.imag, 0.0); }

Value CopySign(Operand magnitude, Value sign) {
  const Value bits = Bitcast(sign, SignedType(BitWidth(sign.dtype())));
  const Value size = Abs(magnitude.TypedLike(sign));
  return Select(Less(bits, 0.0), -size, size);
}

// A product in which a zero `x` outweighs an infinite `y`.
Value TimesUnlessZero(Value x, Value y) { return Select(Equal(x, 0.0), x, x * y); }

Parts Choose(Value condition, Parts a, Parts b) {
  return {Select(condition, a.real, b.real), Select(condition, a.imag, b.imag)};
}

Parts Number(Parts like, double real) {
  return {ScalarLike(like.real, real), ScalarLike(like.real, 0)};
}

Parts Multiply(Parts a, Parts b) {
  return {a.real * b.real - a.imag * b.imag, a.real * b.imag + a.imag * b.real};
}

// |z| is `larger` * sqrt(1 + `squared_ratio`).
struct Magnitude {
  Value larger;
  Value squared_ratio;
};

Magnitude MagnitudeOf(Parts z) {
  const Value x = Abs(z.real);
  const Value y = Abs(z.imag);
  const Value is_infinite = IsInfinite(x) | IsInfinite(y);
  const Value larger = Select(is_infinite, kInfinity, Maximum(x, y));
  const Value ratio = Select(is_infinite | Equal(larger, 0.0), 0.0, Minimum(x, y) / larger);
  return {larger, ratio * ratio};
}

Value Modulus(Parts z) {
  const Magnitude size = MagnitudeOf(z);
  return size.larger * Sqrt(size.squared_ratio + 1.0);
}

// Smith's method, with C's results where that gives NaN for zeros and infinities.
Parts Divide(Parts n, Parts d) {
  const Value steep = Less(Abs(d.real), Abs(d.imag));
  const Value larger = Select(steep, d.imag, d.real);
  const Value smaller = Select(steep, d.real, d.imag);
  const Value ratio = smaller / larger;
  const Value scale = larger + smaller * ratio;
  const Parts turned = Choose(steep, {n.imag, -n.real}, n);
  const Value slope = Select(steep, -ratio, ratio);
  const Parts quotient = {(turned.real + turned.imag * slope) / scale,
                          (turned.imag - turned.real * slope) / scale};

  const auto direction = [](Parts z) {
    const auto unit = [](Value x) { return CopySign(Convert(IsInfinite(x), x.dtype()), x); };
    return Parts{unit(z.real), unit(z.imag)};
  };
  const auto is_infinite = [](Parts z) { return IsInfinite(z.real) | IsInfinite(z.imag); };
  const auto is_finite = [](Parts z) { return IsFinite(z.real) & IsFinite(z.imag); };
  const auto times = [](Parts z, Operand factor) {
    return Parts{z.real * factor, z.imag * factor};
  };
  const Parts conjugate = {d.real, -d.imag};
  Parts limit = Choose(is_finite(n) & is_infinite(d), times(Multiply(n, direction(conjugate)), 0.0),
                       quotient);
  limit = Choose(is_infinite(n) & is_finite(d), times(Multiply(direction(n), conjugate), kInfinity),
                 limit);
  limit = Choose(IsZero(d), times(n, CopySign(kInfinity, d.real)), limit);
  return Choose(IsNan(quotient.real) & IsNan(quotient.imag), limit, quotient);
}

Parts SquareRoot(Parts z) {
  // Scaling by a square keeps |x| + |z| among the normal numbers.
  const Value is_large = Less(1.0, Maximum(Abs(z.real), Abs(z.imag)));
  const Value root_of_scale = Select(is_large, ScalarLike(z.real, 0.5), 0x1p27);
  const Value scale = root_of_scale * root_of_scale;
  const Parts scaled = {z.real * scale, z.imag * scale};
  const Value major = Sqrt((Abs(scaled.real) + Modulus(scaled)) * 0.5) / root_of_scale;
  const Value minor = Select(Equal(major, 0.0), 0.0, Abs(z.imag) / (major * 2.0));
  const Value is_left = Less(z.real, 0.0);
  const Parts root = {Select(is_left, minor, major),
                      CopySign(Select(is_left, major, minor), z.imag)};
  return Choose(IsInfinite(z.imag), {Abs(z.imag), z.imag}, root);
}

Parts Exponential(Parts z) {
  // In two halves, e^x may overflow while its product with a cosine does not.
  const Value whole = Exp(z.real);
  const Value half = Exp(z.real * 0.5);
  const auto scaled = [&](Value x) {
    return Select(IsInfinite(whole), x * half * half, x * whole);
  };
  const Parts result = {scaled(Cos(z.imag)),
                        Select(Equal(z.imag, 0.0), z.imag, scaled(Sin(z.imag)))};
  const Value has_no_angle = IsInfinite(z.real) & Not(IsFinite(z.imag));
  return Choose(has_no_angle, {whole, Select(Less(z.real, 0.0), 0.0, result.imag)}, result);
}

Parts ExponentialMinusOne(Parts z) {
  const Parts plain = Exponential(z);
  const Value sine = Sin(z.imag * 0.5);
  const Value near_zero = Apply(kExpm1, {z.real}) * Cos(z.imag) - sine * sine * 2.0;
  return {Select(Less(Abs(z.real), 1.0), near_zero, plain.real - 1.0), plain.imag};
}

Parts Logarithm(Parts z) {
  const Magnitude size = MagnitudeOf(z);
  return {Log(size.larger) + Apply(kLog1p, {size.squared_ratio}) * 0.5,
          Apply(kAtan2, {z.imag, z.real})};
}

Parts LogarithmOfOnePlus(Parts z) {
  const Parts plain = Logarithm({z.real + 1.0, z.imag});
  const Value near_zero = Apply(kLog1p, {z.real * (z.real + 2.0) + z.imag * z.imag}) * 0.5;
  return {Select(Less(Maximum(Abs(z.real), Abs(z.imag)), 0.5), near_zero, plain.real), plain.imag};
}

Parts HyperbolicTangent(Parts z) {
  const Value sinh = Apply(kSinh, {z.real});
  const Value cos = Cos(z.imag);
  const Value sin_cos = Sin(z.imag) * cos;
  const Value scale = sinh * sinh + cos * cos;
  const Parts inner = {sinh * Apply(kCosh, {z.real}) / scale, sin_cos / scale};
  const Parts outer = {CopySign(1.0, z.real), sin_cos * 4.0 * Exp(Abs(z.real) * -2.0)};
  const Parts result = Choose(Less(20.0, Abs(z.real)), outer, inner);
  const Value is_real = Equal(z.imag, 0.0) | IsInfinite(z.real);
  return {Select(Equal(z.real, 0.0), z.real, result.real),
          Select(is_real & IsNan(result.imag), 0.0, result.imag)};
}

// In f64, since the error of the logarithm grows with the exponent.
Parts Power(Parts a, Parts b) {
  const auto converted = [](Parts z, DType to) {
    return Parts{Convert(z.real, to), Convert(z.imag, to)};
  };
  const Parts product = Multiply(converted(b, DType::kF64), Logarithm(converted(a, DType::kF64)));
  Parts power = converted(Exponential(product), a.real.dtype());
  const Value is_real = Equal(a.imag, 0.0);
  const Value grows = Less(0.0, b.real);
  power = Choose(IsZero(a) & grows, Number(a, 0), power);
  power = Choose(is_real & Equal(a.real, kInfinity) & Equal(b.imag, 0.0) & Not(IsNan(b.real)),
                 Choose(grows, Number(a, kInfinity), Number(a, 0)), power);
  return Choose(IsZero(b) | (is_real & Equal(a.real, 1.0)), Number(a, 1), power);
}

Value IsEqual(Parts a, Parts b) { return Equal(a.real, b.real) & Equal(a.imag, b.imag); }

Value IsLess(Parts a, Parts b) {
  return Less(a.real, b.real) | (Equal(a.real, b.real) & Less(a.imag, b.imag));
}

}  // namespace

ComplexParts ApplyComplex(ScalarFn fn, ComplexParts a, ComplexParts b) {
  const auto [x, y] = a;
  switch (fn) {
    case kNeg:
      return {-x, -y};
    case kAbs:
      return {Modulus(a)};
    case kSign: {
      const Value size = Modulus(a);
      return Choose(IsZero(a), a, {x / size, y / size});
    }
    case kSqrt:
      return SquareRoot(a);
    case kExp:
      return Exponential(a);
    case kExpm1:
      return ExponentialMinusOne(a);
    case kLog:
      return Logarithm(a);
    case kLog1p:
      return LogarithmOfOnePlus(a);
    case kSin:
      return {TimesUnlessZero(Sin(x), Apply(kCosh, {y})),
              TimesUnlessZero(Apply(kSinh, {y}), Cos(x))};
    case kCos:
      return {Cos(x) * Apply(kCosh, {y}),
              Select(Equal(y, 0.0), 0.0, TimesUnlessZero(-Sin(x), Apply(kSinh, {y})))};
    case kTan: {
      const Parts turned = HyperbolicTangent({-y, x});
      return {turned.imag, -turned.real};
    }
    case kTanh:
      return HyperbolicTangent(a);
    case kLogistic: {
      const Parts decay = Exponential({-x, -y});
      return Divide(Number(a, 1), {decay.real + 1.0, decay.imag});
    }
    case kReal:
      return {x};
    case kImag:
      return {y};
    case kAdd:
      return {x + b.real, y + b.imag};
    case kSub:
      return {x - b.real, y - b.imag};
    case kMul:
      return Multiply(a, b);
    case kDiv:
      return Divide(a, b);
    case kPow:
      return Power(a, b);
    case kMax:
      return Choose(IsLess(b, a), a, b);
    case kMin:
      return Choose(IsLess(a, b), a, b);
    case kEqual:
      return {IsEqual(a, b)};
    case kNotEqual:
      return {Not(IsEqual(a, b))};
    case kLess:
      return {IsLess(a, b)};
    case kLessEqual:
      return {IsLess(a, b) | IsEqual(a, b)};
    default:
      return {x.builder().Fail(std::string(InfoOf(fn).name) + " takes no complex operands")};
  }
}

}  // namespace graft
