#include "compiler/ir/graph.h"

#include <algorithm>

#include "absl/container/flat_hash_set.h"

namespace graft {
namespace {

void CollectCaptures(const Block& block, absl::flat_hash_set<Value>& seen, Values& captured) {
  const auto use = [&](const Values& values) {
    for (Value value : values) {
      if (seen.insert(value).second) captured.push_back(value);
    }
  };
  seen.insert(block.parameters.begin(), block.parameters.end());
  for (const Op* op : block.ops) {
    use(op->operands);
    for (const Block& region : op->regions) CollectCaptures(region, seen, captured);
    seen.insert(op->results.begin(), op->results.end());
  }
  use(block.results);
}

}  // namespace

Dim Value::dim(int axis) const {
  if (axis < 0) axis += rank();
  return axis >= 0 && axis < rank() ? shape()[axis] : Dim(1);
}

Builder& Value::builder() const { return *data_->graph->builder; }

std::vector<std::string> Function::InputSymbols() const {
  std::vector<std::string> symbols;
  absl::flat_hash_set<std::string> seen;
  for (Value parameter : body.parameters) {
    for (const Dim& dim : parameter.shape()) {
      const std::string* symbol = dim.AsSymbol();
      if (symbol != nullptr && seen.insert(*symbol).second) symbols.push_back(*symbol);
    }
  }
  return symbols;
}

Values Function::ArgumentLeaves() const {
  return {body.parameters.begin(), body.parameters.end() - std::ssize(signature.reads)};
}

Values Function::ResultLeaves() const {
  return {body.results.begin(), body.results.end() - std::ssize(signature.assigns)};
}

const Function* Module::Find(const std::string& name) const {
  const auto found = std::ranges::find(functions, name, &Function::name);
  return found == functions.end() ? nullptr : &*found;
}

std::vector<TensorType> TypesOf(const Values& values) {
  std::vector<TensorType> types;
  types.reserve(values.size());
  for (Value value : values) types.push_back(value.type());
  return types;
}

void ForEachOp(const Block& block, const std::function<void(const Op&)>& visit) {
  for (const Op* op : block.ops) {
    visit(*op);
    for (const Block& region : op->regions) ForEachOp(region, visit);
  }
}

Values CapturedValues(const Op& op) {
  absl::flat_hash_set<Value> seen;
  Values captured;
  for (const Block& region : op.regions) CollectCaptures(region, seen, captured);
  return captured;
}

bool HasEffects(const Op& op) {
  return op.Is<AssertOp, RequireOp, BindDimOp, CallOp>() ||
         std::ranges::any_of(op.regions, [](const Block& region) {
           return std::ranges::any_of(region.ops,
                                      [](const Op* inner) { return HasEffects(*inner); });
         });
}

std::optional<ScalarFn> SimpleCombiner(const Block& region) {
  if (region.parameters.size() != 2 || region.results.size() != 1) return std::nullopt;
  const auto* op = region.results[0].DefinedBy<ElementwiseOp>();
  if (op == nullptr ||
      !std::ranges::is_permutation(region.results[0].op()->operands, region.parameters)) {
    return std::nullopt;
  }
  switch (op->fn) {
    case ScalarFn::kAdd:
    case ScalarFn::kMul:
    case ScalarFn::kMax:
    case ScalarFn::kMin:
    case ScalarFn::kAnd:
    case ScalarFn::kOr:
    case ScalarFn::kXor:
      return op->fn;
    default:
      return std::nullopt;
  }
}

}  // namespace graft
