// Softmax and normalizations. Give them narrow floats as Widened() values.
#pragma once

#include <cstdint>

#include "compiler/ir/ops.h"

namespace graft {

Value Softmax(Value x, const Axes& axes);
// Gives zeros, not NaN, for a row that is all -inf.
Value MaskedSoftmax(Value x, const Axes& axes);
Value LogSoftmax(Value x, const Axes& axes);
Value LogSumExp(Value x, const Axes& axes, bool keep_dims);

// The statistics keep the reduced axes, with size 1.
struct Standardized {
  Value value;
  Value mean;
  Value variance;
  Value inverse_deviation;
};
// Zero mean and unit variance over `axes`. Two passes, so that values far from
// zero keep their precision.
Standardized Standardize(Value x, const Axes& axes, double epsilon);
// Unit root mean square over `axes`: the same about a mean of zero.
Standardized RmsNormalize(Value x, const Axes& axes, double epsilon);

// These take [N, C, ...].
Value GroupStandardize(Value x, int64_t groups, double epsilon);
Value LocalResponseNormalize(Value x, int64_t size, double alpha, double beta, double bias);

}  // namespace graft
