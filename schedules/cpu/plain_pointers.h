#pragma once

#include <string>
#include <vector>

#include "Halide.h"

namespace graft {

// Returns `value`, about which Halide will infer nothing until LowerWithPlainPointers
// removes the cover. Bounds inference takes exponential time on a long expression
// that uses its values more than once.
Halide::Expr HideBounds(const Halide::Expr& value);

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
