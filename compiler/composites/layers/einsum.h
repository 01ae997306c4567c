#pragma once

#include <string>

#include "compiler/ir/ops.h"

namespace graft {

// NumPy's einsum, as dots from left to right. `operands` is not empty.
Value Einsum(const std::string& equation, const Values& operands);

}  // namespace graft
