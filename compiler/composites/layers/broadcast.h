// NumPy's broadcasting, in which a symbolic size also stretches if it turns out to be 1.
#pragma once

#include <optional>

#include "compiler/ir/ops.h"

namespace graft {

Shape CommonShape(Builder& builder, const Shape& a, const Shape& b);

// Makes each axis of `x` either the constant 1 or as long as the matching last
// axis of `shape`, which is what the graph's own broadcasting needs.
Value StretchFor(Value x, const Shape& shape);

// The operands, stretched for their common shape.
Values Aligned(Values operands);
Value ApplyAligned(ScalarFn fn, const Values& operands);
Value MatMulAligned(Value lhs, Value rhs, std::optional<DType> result = std::nullopt);

}  // namespace graft
