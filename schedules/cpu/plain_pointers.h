#pragma once

#include <string>
#include <vector>

#include "Halide.h"

namespace graft {

// Lowers a pipeline to a function that takes the address of each buffer in place
// of a halide_buffer_t, so that a call needs no set-up. Every buffer starts at
// coordinate 0. The first output's constraints give all outputs' other fields.
//
// Inputs must not constrain their minimum. Halide learns from the assertions that
// it would make, even with assertions off, and its bounds on a computed address
// can be loose enough to make them false.
Halide::Module LowerWithPlainPointers(const Halide::Func& output,
                                      const std::vector<Halide::Argument>& arguments,
                                      const std::string& name, const Halide::Target& target);

}  // namespace graft
