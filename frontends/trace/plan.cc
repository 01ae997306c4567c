#include "frontends/trace/plan.h"

#include <shared_mutex>

#include "absl/container/flat_hash_set.h"
#include "absl/strings/str_cat.h"
#include "compiler/ir/limits.h"
#include "frontends/trace/recipe.h"

namespace graft::trace::detail {
namespace {

// A larger constant goes into a key by identity, and not by its bytes.
constexpr size_t kLargestSpelledConstant = 1024;

// Without the folder, so that what is exported does not depend on where it was built.
std::string Origin(const char* name, Location where) {
  if (where.line() == 0) return name;
  const std::string file = where.file_name();
  return absl::StrCat(name, " at ", file.substr(file.rfind('/') + 1), ":", where.line());
}

}  // namespace

std::vector<Operation> PendingOrder(std::span<const Tensor> roots,
                                    absl::FunctionRef<bool(const Node&)> includes) {
  std::vector<Operation> order;
  absl::flat_hash_set<const Node*> seen;
  // Each with the number of its operands that have been looked at.
  std::vector<std::pair<Node*, size_t>> path;
  const auto enter = [&](const Handle& handle) {
    Node& node = Access::NodeOf(handle);
    if (!node.is_concrete && includes(node) && seen.insert(&node).second)
      path.emplace_back(&node, 0);
  };
  for (const Tensor& root : roots) {
    enter(root);
    while (!path.empty()) {
      auto& [node, visited] = path.back();
      if (visited < node->operands.size()) {
        enter(node->operands[visited++]);
      } else {
        order.push_back(Access::Hold(*node));
        path.pop_back();
      }
    }
  }
  return order;
}

int Plan::SlotOf(const Handle& handle) {
  Node& node = Access::NodeOf(handle);
  const auto [slot, is_new] = slots_.try_emplace({&node, handle.result_index()}, slots_.size());
  if (!is_new) return slot->second;
  Step& step = steps_.emplace_back();
  step.source = Access::OperandHandle(node, handle.result_index());
  step.is_constant = node.is_concrete && (node.is_constant || embeds_inputs_);
  if (!step.is_constant) {
    inputs_.push_back(step.source);
    key_ += 'i';
    key_ += handle.type();
  } else if (ValueOf(handle).byte_size() <= kLargestSpelledConstant) {
    key_ += 'c';
    Encode(key_, ValueOf(handle));
  } else {
    key_ += 'C';
    Encode(key_, node.id);
  }
  return slot->second;
}

void Plan::AddOperation(const Node& node) {
  Step step = {.recipe = node.recipe, .name = node.name, .where = node.where};
  for (const Handle& operand : node.operands) step.operands.push_back(SlotOf(operand));
  const auto [number, is_new] =
      recipe_numbers_.try_emplace(node.recipe->key, recipe_numbers_.size());
  key_ += 'o';
  Encode(key_, number->second);
  if (is_new) Encode(key_, node.recipe->key);
  for (int slot : step.operands) Encode(key_, slot);
  for (int i = 0; i < std::ssize(*node.types); ++i) slots_.try_emplace({&node, i}, slots_.size());
  steps_.push_back(std::move(step));
}

void Plan::AddOutput(const Handle& handle) {
  outputs_.push_back(SlotOf(handle));
  key_ += 'r';
  Encode(key_, outputs_.back());
}

ir::Function Plan::Lower() const {
  Builder builder;
  Values slots;
  for (const Step& step : steps_) {
    if (step.recipe == nullptr) {
      builder.set_origin("");
      slots.push_back(step.is_constant ? ir::Constant(builder, ValueOf(step.source))
                                       : builder.AddParameter(TypeOf(step.source).ir));
      continue;
    }
    builder.set_origin(Origin(step.name, step.where));
    const Values operands = Pick(slots, {step.operands.begin(), step.operands.end()});
    for (Value result : Splice(builder, step.recipe->function, operands)) slots.push_back(result);
  }
  return OrThrow(builder.Finish("trace", {}, Pick(slots, outputs_)));
}

TracedFunction Trace(const std::vector<TensorType>& parameters, const FlatFunction& body,
                     Location where, bool is_closed) {
  if (Scope::Depth() >= kMaxNesting) {
    Throw(where, absl::StrCat("traced functions nest deeper than the limit of ", kMaxNesting));
  }
  const Scope scope;
  const Tensors arguments = NewParameters("arguments", parameters, where);
  const Tensors results = body(arguments);
  for (const Tensor& result : results) Access::NodeOf(result, where);

  Plan plan(is_closed);
  for (const Tensor& argument : arguments) plan.AddInput(argument);
  // The plan knows operations by address, so they must outlast it.
  std::vector<Operation> order;
  {
    const std::shared_lock lock(GraphMutex());
    order = PendingOrder(results, [&](const Node& node) {
      return node.recipe != nullptr && (is_closed || node.scope == scope.id());
    });
    for (const Operation& operation : order) plan.AddOperation(Access::NodeOf(operation));
    for (const Tensor& result : results) plan.AddOutput(result);
  }
  TracedFunction traced;
  for (const Handle& capture : std::span(plan.inputs()).subspan(arguments.size())) {
    if (is_closed) CheckHasValue(Access::NodeOf(capture), where);
    traced.captures.emplace_back(capture);
  }
  traced.function = std::make_shared<const ir::Function>(plan.Lower());
  Encode(traced.key, arguments.size());
  Encode(traced.key, plan.key());
  return traced;
}

void CheckHasValue(const Node& node, Location where) {
  if (node.is_concrete || node.recipe != nullptr) return;
  Throw(where,
        "a tensor has no value here, since it depends on the " + Origin(node.name, node.where));
}

}  // namespace graft::trace::detail
