// Scalar arithmetic on numbers that are expressions over symbols.
#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include "compiler/ir/primitives.h"

namespace graft::eval {

// The value numerator / denominator. Only a float has a denominator above 1.
struct Ratio {
  Dim numerator;
  int64_t denominator = 1;
  // Whether the float only approximates this, though it has the same floor and ceiling.
  bool rounded = false;
};

// One element of a tensor: a constant, an expression, or neither if it is unknown.
struct SymbolicElement {
  DType dtype = DType::kI64;
  std::optional<Tensor> literal;  // A scalar.
  std::optional<Ratio> expression;

  static SymbolicElement FromRatio(DType dtype, std::optional<Ratio> ratio);
  std::optional<Ratio> AsRatio() const;
};

// `primitive` is an elementwise op or a conversion.
SymbolicElement ApplySymbolic(const Primitive& primitive, DType result,
                              const std::vector<SymbolicElement>& operands);

}  // namespace graft::eval
