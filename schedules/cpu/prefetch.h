// Prefetches at computed addresses, which Halide's own directive cannot express.
#pragma once

#include "Halide.h"

namespace graft {

// Returns `value`, marked so that the loop that computes it prefetches
// buffer(position) once in each iteration. `position` may lie outside the buffer.
Halide::Expr MarkPrefetch(const Halide::Expr& value, const Halide::ImageParam& buffer,
                          const Halide::Expr& position);

// Turns the marks in a lowered module into instructions.
void InsertPrefetches(Halide::Module& module);

}  // namespace graft
