// Runs graphs with plain loops. It folds constants, and is the oracle for
// compiled code, with which it shares nothing.
#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "compiler/ir/graph.h"

namespace graft {

// The variables that calls have assigned, by name. The others have their initial values.
using VariableValues = std::map<std::string, Tensor>;

// Takes argument leaves and gives result leaves. Checks the arguments against the parameters,
// which gives the symbols their values. A call that succeeds updates `state`. Without one,
// variables have their initial values.
absl::StatusOr<std::vector<Tensor>> Evaluate(const Module& module, const Function& function,
                                             const std::vector<Tensor>& arguments,
                                             uint64_t seed = 0, VariableValues* state = nullptr);

Tensor InitialValue(const Variable& variable);

// Evaluates one op whose attributes have no symbols, and whose regions are closed.
absl::StatusOr<std::vector<Tensor>> EvaluateOp(const Primitive& primitive,
                                               const std::vector<Tensor>& operands,
                                               const std::vector<Block>& regions = {});

// Evaluates one op of a graph, where `input` gives its operands and the values that
// its regions capture. Takes about one from `work_left` for each scalar operation,
// and fails if that runs out, or if the op needs a symbol, the seed or a callee.
absl::StatusOr<std::vector<Tensor>> EvaluateWithBudget(const Op& op,
                                                       const std::function<Tensor(Value)>& input,
                                                       int64_t& work_left);

}  // namespace graft
