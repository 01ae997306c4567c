// f32 functions that vectorize, with libm's results on special values.
#pragma once

#include "Halide.h"
#include "compiler/ir/scalar_function.h"

namespace graft {

// Whether VectorMath handles `fn`.
bool HasVectorMath(ScalarFn fn);
Halide::Expr VectorMath(ScalarFn fn, const Halide::Expr& x);

}  // namespace graft
