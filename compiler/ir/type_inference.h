// The type rule of every primitive, shared by the builder and the verifier.
#pragma once

#include <vector>

#include "absl/status/statusor.h"
#include "compiler/ir/graph.h"

namespace graft {

struct InferredTypes {
  std::vector<TensorType> results;
  // Rules that depend on the values of symbols, to be checked at run time.
  std::vector<RequireOp> requirements;
};

// Fails, naming the cause, if the op is malformed for every value of the symbols.
absl::StatusOr<InferredTypes> InferTypes(const Primitive& primitive,
                                         const std::vector<TensorType>& operands,
                                         const std::vector<Block>& regions);

// Checks a type against the limits on rank and size.
absl::Status CheckType(const TensorType& type);

}  // namespace graft
