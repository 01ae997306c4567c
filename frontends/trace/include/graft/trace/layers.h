// The parts of neural networks. They expand as they do in the other frontends, and so give the
// same kernels. Narrow floats are computed in f32. Images are [batch, spatial..., channels].
#pragma once

#include <cstdint>
#include <optional>
#include <tuple>
#include <utility>

#include "graft/trace/tree.h"

namespace graft::trace {

Tensor Relu(Operand x);
Tensor LeakyRelu(Operand x, double slope = 0.01);
Tensor Elu(Operand x, double alpha = 1);
Tensor Sigmoid(Operand x);
Tensor Silu(Operand x);
Tensor Softplus(Operand x);
Tensor Gelu(Operand x);
// The approximation that JAX uses by default.
Tensor TanhGelu(Operand x);
Tensor Softmax(Operand x, int axis = -1);
Tensor LogSoftmax(Operand x, int axis = -1);

// These normalize the last axis, and then apply `scale` and `bias`.
Tensor LayerNorm(Operand x, Operand scale, Operand bias, double epsilon = 1e-5);
Tensor RmsNorm(Operand x, Operand scale, double epsilon = 1e-5);
// Normalizes each of `groups` runs of an image's channels.
Tensor GroupNorm(Operand x, int64_t groups, Operand scale, Operand bias, double epsilon = 1e-5);

// Each list has one number for all spatial axes, or one for each.
struct Window {
  // By default 1 for a convolution, and the window's size for pooling.
  Integers stride = {};
  // Added at both ends.
  Integers padding = {};
  // Pads so that the result's size is the input's divided by the stride, rounded up.
  bool same = false;
  Integers dilation = {};
  // For convolutions.
  int64_t groups = 1;
};

// `filter` is [spatial..., input channels / groups, output channels].
Tensor Conv(Operand x, Operand filter, const Window& window = {});
// The transpose of Conv with the same filter and window: x has that one's output channels.
Tensor ConvTranspose(Operand x, Operand filter, const Window& window = {});
Tensor MaxPool(Operand x, const Integers& size, const Window& window = {});
// Padding does not count toward the divisor.
Tensor AveragePool(Operand x, const Integers& size, const Window& window = {});

enum class Interpolation : uint8_t { kNearest, kLinear, kCubic };
// Resamples an image's spatial axes, with the samples at the centres of the pixels.
Tensor Resize(Operand x, const Shape& sizes, Interpolation method = Interpolation::kLinear);

// [batch, length, heads * size] to [batch, heads, length, size], and back.
Tensor SplitHeads(Operand x, const Size& heads);
Tensor MergeHeads(Operand x);

struct AttentionOptions {
  // A query sees no later key. The last query lines up with the last key.
  bool causal = false;
  // By default 1 / sqrt(size).
  std::optional<double> scale = std::nullopt;
  // Broadcasts to [batch, heads, queries, keys]. Bools say which keys a query sees, and floats
  // are added to the scores. A query that sees no key gives zeros.
  Tensor mask = Tensor();
};
// Operands are [batch, heads, length, size]. `key` and `value` may have fewer heads.
Tensor Attention(Operand query, Operand key, Operand value, const AttentionOptions& options = {});
// Rotary position embeddings. `cos` and `sin` broadcast to [..., n], and turn the pairs among
// the first 2 * n elements of the last axis. A pair is n apart, or else two neighbours.
Tensor Rotate(Operand x, Operand cos, Operand sin, bool neighbours = false);

// The weights of a recurrent layer with G gates and H hidden units.
struct RecurrentWeights {
  Tensor input;        // [G * H, features]
  Tensor hidden;       // [G * H, H]
  Tensor input_bias;   // [G * H]
  Tensor hidden_bias;  // [G * H]
  GRAFT_FIELDS(input, hidden, input_bias, hidden_bias);
};

// These take x [steps, batch, features], and states [batch, H]. They give the hidden state after
// each step, [steps, batch, H], and then the last states. The gates are in ONNX's order.

// Gates: update, reset, candidate. The reset gate scales the hidden product and its bias.
std::pair<Tensor, Tensor> Gru(Operand x, const RecurrentWeights& weights, const Tensor& hidden);
// Gates: input, output, forget, candidate.
std::tuple<Tensor, Tensor, Tensor> Lstm(Operand x, const RecurrentWeights& weights,
                                        const Tensor& hidden, const Tensor& cell);

}  // namespace graft::trace
