// Complex scalar functions as elementwise ops on real and imaginary parts.
// The formulas avoid overflow and cancellation where the result is representable.
#pragma once

#include "compiler/ir/graph.h"

namespace graft {

// A real value has a null `imag`.
struct ComplexParts {
  Value real;
  Value imag;
};

// For a function that takes complex operands, other than select. A unary one ignores `b`.
ComplexParts ApplyComplex(ScalarFn fn, ComplexParts a, ComplexParts b);

}  // namespace graft
