// Judges a compiled result against the expected one.
#pragma once

#include <string>

#include "compiler/ir/tensor.h"

namespace graft {

struct Verdict {
  bool matches;
  std::string detail;
};

// Integers must be equal. Floats may differ by `tolerance` times the largest expected value.
Verdict Compare(const Tensor& got, const Tensor& expected, double tolerance);

}  // namespace graft
