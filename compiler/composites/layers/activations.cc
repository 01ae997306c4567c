#include "compiler/composites/layers/activations.h"

#include <cmath>
#include <numbers>

namespace graft {

Value Relu(Value x) { return Maximum(x, 0); }

Value LeakyRelu(Value x, Operand slope) { return Select(Less(x, 0), x * slope, x); }

Value ThresholdedRelu(Value x, double threshold) { return Select(LessEqual(x, threshold), 0, x); }

Value Elu(Value x, double alpha) {
  return Select(Less(x, 0), Apply(ScalarFn::kExpm1, {x}) * alpha, x);
}

Value Sigmoid(Value x) { return Apply(ScalarFn::kLogistic, {x}); }

Value HardSigmoid(Value x, double alpha, double beta) { return Clip(x * alpha + beta, 0, 1); }

Value Softplus(Value x) { return Relu(x) + Apply(ScalarFn::kLog1p, {Exp(-Abs(x))}); }

Value Softsign(Value x) { return x / (Abs(x) + 1); }

Value Swish(Value x, double alpha) { return x * Sigmoid(alpha == 1 ? x : x * alpha); }

Value Gelu(Value x) {
  return x * 0.5 * (Apply(ScalarFn::kErf, {x * (1 / std::numbers::sqrt2)}) + 1);
}

Value TanhGelu(Value x) {
  const double scale = std::sqrt(2 / std::numbers::pi);
  return x * 0.5 * (Tanh(x * (x * x * (0.044715 * scale) + scale)) + 1);
}

}  // namespace graft
