// Recurrent layers. Give them narrow floats as Widened() values.
#pragma once

#include <functional>

#include "compiler/ir/ops.h"

namespace graft {

using Activation = std::function<Value(Value)>;

// One direction of a layer with G gates and H hidden units.
struct RecurrentLayer {
  Value input;           // [steps, batch, features]
  Value input_weights;   // [G * H, features]
  Value hidden_weights;  // [G * H, H]
  Value input_bias;      // [G * H]
  Value hidden_bias;     // [G * H]
  Values state;          // The hidden state, then an LSTM's cell: each [batch, H].
  // [batch], or null. Steps past a sequence's length keep its state and output zero.
  Value lengths;
  bool reverse = false;
};

struct RecurrentResult {
  Value outputs;  // [steps, batch, H]
  Values state;
};

RecurrentResult SimpleRnn(const RecurrentLayer& layer, const Activation& activation);

// Gates are in the order update, reset, candidate. With `reset_after`, the reset
// gate scales the hidden product and its bias, not the hidden state.
RecurrentResult Gru(const RecurrentLayer& layer, const Activation& gate,
                    const Activation& candidate, bool reset_after);

struct LstmCell {
  Activation gate;
  Activation candidate;
  Activation output;
  Value peepholes;  // [3 * H] for the input, output and forget gates, or null.
  bool couple_input_and_forget = false;
};
// Gates are in the order input, output, forget, candidate.
RecurrentResult Lstm(const RecurrentLayer& layer, const LstmCell& cell);

}  // namespace graft
