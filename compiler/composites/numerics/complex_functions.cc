#include "compiler/composites/numerics/complex_functions.h"

#include "compiler/composites/numerics/fft.h"
#include "compiler/ir/ops.h"

// The inverse functions follow Kahan's forms, which avoid cancellation near the branch points.

namespace graft {
namespace {

Value Atan2(Value y, Value x) { return Binary(ScalarFn::kAtan2, y, x); }
Value Asinh(Value x) { return Apply(ScalarFn::kAsinh, {x}); }

ComplexParts Root(const ComplexParts& z) { return SplitComplex(Sqrt(JoinComplex(z))); }

// Swapping the parts before and after turns asin into asinh, and atanh into atan.
ComplexParts Swapped(const ComplexParts& z) { return {z.imag, z.real}; }

ComplexParts Asin(const ComplexParts& z) {
  const ComplexParts a = Root({1.0 - z.real, -z.imag});
  const ComplexParts b = Root({1.0 + z.real, z.imag});
  return {Atan2(z.real, a.real * b.real - a.imag * b.imag),
          Asinh(a.real * b.imag - a.imag * b.real)};
}

ComplexParts Acos(const ComplexParts& z) {
  const ComplexParts a = Root({1.0 - z.real, -z.imag});
  const ComplexParts b = Root({1.0 + z.real, z.imag});
  return {Atan2(a.real, b.real) * 2, Asinh(b.real * a.imag - b.imag * a.real)};
}

ComplexParts Acosh(const ComplexParts& z) {
  const ComplexParts a = Root({z.real - 1, z.imag});
  const ComplexParts b = Root({z.real + 1, z.imag});
  return {Asinh(a.real * b.real + a.imag * b.imag), Atan2(a.imag, b.real) * 2};
}

ComplexParts Atanh(const ComplexParts& z) {
  Value x = Abs(z.real);
  Value rest = 1.0 - x;
  Value y_squared = z.imag * z.imag;
  Value size = Apply(ScalarFn::kLog1p, {x * 4 / (rest * rest + y_squared)}) * 0.25;
  return {size * Apply(ScalarFn::kSign, {z.real}),
          Atan2(z.imag * 2, rest * (1.0 + x) - y_squared) * 0.5};
}

// sinh or cosh, given that function and its derivative.
ComplexParts Hyperbolic(const ComplexParts& z, ScalarFn fn, ScalarFn derivative) {
  Value real = Apply(fn, {z.real}) * Apply(ScalarFn::kCos, {z.imag});
  Value imag = Apply(derivative, {z.real}) * Apply(ScalarFn::kSin, {z.imag});
  return {real, Select(Equal(z.imag, 0.0), z.imag, imag)};
}

// -i log((x + i y) / sqrt(x^2 + y^2))
Value ComplexAtan2(Value y, Value x) {
  const ComplexParts parts = SplitComplex(y);
  Value direction = (x + JoinComplex({-parts.imag, parts.real})) / Sqrt(x * x + y * y);
  const ComplexParts logarithm = SplitComplex(Log(direction));
  return JoinComplex({logarithm.imag, -logarithm.real});
}

}  // namespace

Value ApplyToRealOrComplex(ScalarFn fn, const Values& operands) {
  Value z = operands.front();
  if (!IsComplex(z.dtype())) return Apply(fn, operands);
  switch (fn) {
    case ScalarFn::kAsin:
      return JoinComplex(Asin(SplitComplex(z)));
    case ScalarFn::kAcos:
      return JoinComplex(Acos(SplitComplex(z)));
    case ScalarFn::kAtan:
      return JoinComplex(Swapped(Atanh(Swapped(SplitComplex(z)))));
    case ScalarFn::kAsinh:
      return JoinComplex(Swapped(Asin(Swapped(SplitComplex(z)))));
    case ScalarFn::kAcosh:
      return JoinComplex(Acosh(SplitComplex(z)));
    case ScalarFn::kAtanh:
      return JoinComplex(Atanh(SplitComplex(z)));
    case ScalarFn::kSinh:
      return JoinComplex(Hyperbolic(SplitComplex(z), fn, ScalarFn::kCosh));
    case ScalarFn::kCosh:
      return JoinComplex(Hyperbolic(SplitComplex(z), fn, ScalarFn::kSinh));
    case ScalarFn::kCbrt:
      return Binary(ScalarFn::kPow, z, 1.0 / 3);
    case ScalarFn::kAtan2:
      return ComplexAtan2(z, operands.back());
    default:
      return Apply(fn, operands);
  }
}

}  // namespace graft
