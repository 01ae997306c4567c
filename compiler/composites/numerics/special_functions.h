// Special functions of real floats, elementwise.
#pragma once

#include "compiler/ir/graph.h"

namespace graft {

// The logarithm of the gamma function's magnitude.
Value LogGamma(Value x);
Value Digamma(Value x);
// Hurwitz's zeta function: the sum of (q + k)^-s over k = 0, 1, ...
Value Zeta(Value s, Value q);
// The n-th derivative of digamma.
Value Polygamma(Value n, Value x);
Value InverseErf(Value x);
// The inverse of the standard normal distribution function.
Value NormalQuantile(Value p);
// The regularized incomplete gamma function, from 0 to x or else from x on.
Value IncompleteGamma(Value a, Value x, bool upper);
// The regularized incomplete beta function.
Value IncompleteBeta(Value a, Value b, Value x);
// exp(-|x|) times the modified Bessel function of order 0 or 1.
Value ScaledBesselI(int order, Value x);
Value BesselI1e(Value x);

}  // namespace graft
