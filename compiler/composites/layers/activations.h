// Activation functions. All keep NaN. Give them narrow floats as Widened() values.
#pragma once

#include "compiler/ir/ops.h"

namespace graft {

Value Relu(Value x);
Value LeakyRelu(Value x, Operand slope);
Value ThresholdedRelu(Value x, double threshold);
Value Elu(Value x, double alpha);
Value Sigmoid(Value x);
Value HardSigmoid(Value x, double alpha, double beta);
Value Softplus(Value x);
Value Softsign(Value x);
// x * sigmoid(alpha * x)
Value Swish(Value x, double alpha);
Value Gelu(Value x);
Value TanhGelu(Value x);

}  // namespace graft
