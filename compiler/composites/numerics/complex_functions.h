// The scalar functions that the IR has only for real numbers, for complex ones too.
#pragma once

#include "compiler/ir/graph.h"

namespace graft {

// Like Apply, but also takes complex operands for cbrt, atan2, sinh, cosh and the
// inverse trigonometric and hyperbolic functions, with C99's branch cuts.
Value ApplyToRealOrComplex(ScalarFn fn, const Values& operands);

}  // namespace graft
