// Evaluates one TensorFlow op on constants. The importer folds constants with it.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "compiler/ir/limits.h"
#include "frontends/tensorflow/model.h"

namespace graft::tensorflow {

// Empty for a dead value: one on the side of a Switch that is not taken.
using TensorOrDead = std::optional<Tensor>;

struct EvaluationOptions {
  // The functions that the op may be, or call.
  const Library* library = nullptr;
  // Evaluation fails if a tensor is larger, or if it takes more scalar operations. With a
  // limit on work it also fails for random ops, and for those whose sizes depend on data.
  int64_t max_elements = kMaxElements;
  std::optional<int64_t> max_work;
};

// Gives each of the op's results. A dead operand makes them all dead, except that
// a Merge gives its first live one. Operands that do not suit the op are an error.
absl::StatusOr<std::vector<TensorOrDead>> EvaluateNode(const std::string& op,
                                                       const Attributes& attributes,
                                                       const std::vector<TensorOrDead>& operands,
                                                       const EvaluationOptions& options = {});

}  // namespace graft::tensorflow
