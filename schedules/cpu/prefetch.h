// Prefetches at computed addresses into the second-level cache, neither of which
// Halide's own directive can express.
#pragma once

#include "Halide.h"

namespace graft {

// Returns `value`, marked so that each iteration of the loop that computes it
// prefetches `count` elements from buffer(position), which may lie outside the buffer.
Halide::Expr MarkPrefetch(const Halide::Expr& value, const Halide::ImageParam& buffer,
                          const Halide::Expr& position, int count);

// Turns the marks in a lowered module into instructions.
void InsertPrefetches(Halide::Module& module);

}  // namespace graft
