#pragma once

#include "Halide.h"

namespace graft {

// Makes the module's entry take the address of each buffer in place of a
// halide_buffer_t, so that a call needs no set-up. Every buffer's bounds and
// strides must have been fixed.
void UsePlainPointers(Halide::Module& module);

}  // namespace graft
