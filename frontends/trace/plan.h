// From recorded operations to a function of the compiler.
#pragma once

#include <memory>
#include <span>
#include <string>
#include <utility>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "absl/functional/function_ref.h"
#include "frontends/trace/node.h"
#include "graft/trace/control.h"

namespace graft::trace::detail {

// The operations that `roots` depend on, each after its operands. The walk passes only through
// those that have not run and that `includes`. The caller holds GraphMutex().
std::vector<Operation> PendingOrder(std::span<const Tensor> roots,
                                    absl::FunctionRef<bool(const Node&)> includes);

// A copy of some operations, which no other thread can change. Whatever they use that is not
// among them is a constant, or else an input. The caller holds GraphMutex() while adding.
class Plan {
 public:
  // With `embeds_inputs`, materialized values are constants too.
  explicit Plan(bool embeds_inputs = false) : embeds_inputs_(embeds_inputs) {}

  // The next input, whether or not anything uses it.
  void AddInput(const Handle& handle) { SlotOf(handle); }
  void AddOperation(const Node& node);
  void AddOutput(const Handle& handle);

  // Equal for plans that differ only in their inputs' values, and in their source lines.
  const std::string& key() const { return key_; }
  const std::vector<Handle>& inputs() const { return inputs_; }
  // Its parameters are the inputs, and its signature is empty.
  ir::Function Lower() const;

 private:
  // An operation, a constant or an input. Steps number their results in turn.
  struct Step {
    std::shared_ptr<const Recipe> recipe;
    const char* name = "";
    Location where;
    absl::InlinedVector<int, 2> operands;
    // Where there is no recipe.
    Handle source;
    bool is_constant = false;
  };

  int SlotOf(const Handle& handle);

  bool embeds_inputs_;
  std::vector<Step> steps_;
  std::vector<Handle> inputs_;
  std::vector<int> outputs_;
  absl::flat_hash_map<std::pair<const Node*, int>, int> slots_;
  // Each recipe's key is spelled out once.
  absl::flat_hash_map<absl::string_view, int> recipe_numbers_;
  std::string key_;
};

// A function that C++ code has been run to record.
struct TracedFunction {
  // Takes the arguments, and then the captures.
  std::shared_ptr<const ir::Function> function;
  // The tensors from outside that it uses.
  Tensors captures;
  std::string key;
};

// A closed function takes in every tensor that it uses, and so has no captures.
TracedFunction Trace(const std::vector<TensorType>& parameters, const FlatFunction& body,
                     Location where, bool is_closed = false);

// Throws for a parameter or a placeholder.
void CheckHasValue(const Node& node, Location where);

}  // namespace graft::trace::detail
