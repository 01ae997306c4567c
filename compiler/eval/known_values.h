// What is known about a value at compile time.
#pragma once

#include <memory>
#include <optional>
#include <vector>

#include "compiler/ir/graph.h"

namespace graft {

// Serves the values of one function, also while it is being built. Answers are
// found on demand and remembered. Nothing is added to the graph.
class KnownValues {
 public:
  KnownValues();
  KnownValues(KnownValues&&) noexcept;
  KnownValues& operator=(KnownValues&&) noexcept;
  ~KnownValues();

  // The value's elements, if they are the same in every call. Declines what
  // would be far larger than the constants that it comes from, or slow to find.
  std::optional<Tensor> ConstantOf(Value value);

  // The row-major elements of a small integer or bool tensor of fixed shape, if
  // each is a function of the symbols alone. False is 0, and true is 1.
  // As the exporters of models do, this takes sizes not to overflow a type of 32
  // bits or more, to be exact in f32, and not to be divided by zero.
  std::optional<std::vector<Dim>> DimsOf(Value value);

 private:
  class Analysis;
  std::unique_ptr<Analysis> analysis_;
};

}  // namespace graft
