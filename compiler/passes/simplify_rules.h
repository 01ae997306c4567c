// Local rewrites that change no value.
#pragma once

#include "compiler/ir/builder.h"

namespace graft {

// Creates ops, and simplifies each as it does.
class Emitter {
 public:
  virtual ~Emitter() = default;
  virtual Value Emit(Primitive primitive, Values operands) = 0;
};

// Simpler values for the results of `op`, whose operands are simplified already,
// or none. `op` has results, and is neither a while nor a case.
Values ApplyRules(const Op& op, Emitter& emitter);

// The scalar constant that `value` is, or is a broadcast of.
const Tensor* SplatOf(Value value);

}  // namespace graft
