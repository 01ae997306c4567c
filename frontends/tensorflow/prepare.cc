#include "frontends/tensorflow/prepare.h"

#include <algorithm>
#include <memory>
#include <utility>

#include "absl/strings/str_join.h"
#include "compiler/support/status_macros.h"
#include "frontends/tensorflow/frames.h"
#include "frontends/tensorflow/ops/op_table.h"
#include "frontends/tensorflow/step.h"

namespace graft::tensorflow {
namespace {

Attribute Substituted(const Attribute& attribute, const Attributes& values) {
  if (const auto* placeholder = attribute.As<PlaceholderAttribute>()) {
    const auto value = values.find(placeholder->name);
    if (value != values.end()) return value->second;
    return {UnreadableAttribute{"no call gives a value for " + Quoted(placeholder->name)}};
  }
  if (const auto* list = attribute.As<AttributeList>()) {
    AttributeList items;
    for (const Attribute& item : *list) {
      items.push_back(Substituted(item, values));
      // Lists of lists could double with each call.
      if (items.back().As<AttributeList>() != nullptr)
        items.back() = {UnreadableAttribute{"it is a list of lists"}};
    }
    return {std::move(items)};
  }
  const auto* function = attribute.As<FunctionAttribute>();
  if (function == nullptr || function->attributes == nullptr) return attribute;
  return {FunctionAttribute{function->name, std::make_shared<Attributes>(tensorflow::Substituted(
                                                *function->attributes, values))}};
}

bool HasPlaceholder(const Attribute& attribute) {
  if (const auto* list = attribute.As<AttributeList>()) {
    return std::ranges::any_of(*list, HasPlaceholder);
  }
  if (const auto* function = attribute.As<FunctionAttribute>()) {
    return function->attributes != nullptr && HasPlaceholders(*function->attributes);
  }
  return attribute.As<PlaceholderAttribute>() != nullptr;
}

void CollectCallees(const Attribute& attribute, std::set<std::string>& callees) {
  if (const auto* function = attribute.As<FunctionAttribute>()) callees.insert(function->name);
  if (const auto* list = attribute.As<AttributeList>()) {
    for (const Attribute& item : *list) CollectCallees(item, callees);
  }
}

// An op that is not known keeps its numbers. It is an error only if it runs.
absl::Status NumberByPosition(const Dataflow& dataflow, const Library& library, Endpoint& output) {
  if (output.argument.empty()) return absl::OkStatus();
  const GraphNode& source = dataflow.nodes[output.node];
  const std::string argument = std::exchange(output.argument, "");
  const std::optional<std::string> names = OutputNames(source.op, library);
  if (!names) return absl::OkStatus();
  const std::optional<int> position = OutputPosition(*names, argument, output.index);
  if (!position) return Invalid(Describe(source), " has no output ", Quoted(argument));
  output.index = *position;
  return absl::OkStatus();
}

Dataflow Pruned(Dataflow dataflow) {
  std::vector<bool> is_kept = NeededNodes(dataflow);
  for (int argument : dataflow.arguments) is_kept[argument] = true;
  std::vector<int> places(is_kept.size());
  std::vector<GraphNode> all = std::exchange(dataflow.nodes, {});
  for (size_t i = 0; i < all.size(); ++i) {
    if (is_kept[i]) places[i] = dataflow.Add(std::move(all[i]));
  }
  for (GraphNode& node : dataflow.nodes) {
    for (Endpoint& input : node.inputs) input.node = places[input.node];
    for (int& control : node.controls) control = places[control];
  }
  for (int& argument : dataflow.arguments) argument = places[argument];
  for (Endpoint& result : dataflow.results) result.node = places[result.node];
  for (int& effect : dataflow.effects) effect = places[effect];
  return dataflow;
}

}  // namespace

bool IsBuiltIn(std::string_view op) { return FindStep(op) != nullptr || FindOp(op) != nullptr; }

std::optional<std::string> OutputNames(std::string_view op, const Library& library) {
  if (const StepEntry* entry = FindStep(op)) return entry->outputs;
  if (const OpEntry* entry = FindOp(op)) return entry->outputs;
  const auto function = library.find(op);
  if (function == library.end() || !function->second.refusal.empty()) return std::nullopt;
  return absl::StrJoin(function->second.result_names, " ");
}

bool IsRandom(std::string_view op) {
  const auto has = [&](std::string_view word) { return op.find(word) != std::string_view::npos; };
  return !has("Stateless") && (has("Random") || has("TruncatedNormal") || has("Multinomial"));
}

std::set<std::string> CalleesOf(const GraphNode& node) {
  std::set<std::string> callees;
  if (!IsBuiltIn(node.op)) callees.insert(node.op);
  for (const auto& [name, attribute] : node.attributes) CollectCallees(attribute, callees);
  return callees;
}

std::vector<bool> NeededNodes(const Dataflow& dataflow) {
  std::vector<bool> is_needed(dataflow.nodes.size());
  std::vector<int> stack = dataflow.effects;
  for (const Endpoint& result : dataflow.results) stack.push_back(result.node);
  while (!stack.empty()) {
    const int next = stack.back();
    stack.pop_back();
    if (is_needed[next]) continue;
    is_needed[next] = true;
    const GraphNode& node = dataflow.nodes[next];
    for (const Endpoint& input : node.inputs) stack.push_back(input.node);
    stack.insert(stack.end(), node.controls.begin(), node.controls.end());
  }
  return is_needed;
}

Attributes Substituted(const Attributes& attributes, const Attributes& values) {
  Attributes result;
  for (const auto& [name, attribute] : attributes) result[name] = Substituted(attribute, values);
  return result;
}

bool HasPlaceholders(const Attributes& attributes) {
  return std::ranges::any_of(attributes,
                             [](const auto& entry) { return HasPlaceholder(entry.second); });
}

absl::StatusOr<Dataflow> Prepare(Dataflow dataflow, Library& library) {
  for (int argument : dataflow.arguments) {
    dataflow.nodes[argument].inputs.clear();
    dataflow.nodes[argument].controls.clear();
  }
  dataflow = Pruned(std::move(dataflow));
  for (GraphNode& node : dataflow.nodes) {
    for (Endpoint& input : node.inputs) {
      GRAFT_RETURN_IF_ERROR(NumberByPosition(dataflow, library, input));
    }
  }
  for (Endpoint& result : dataflow.results) {
    GRAFT_RETURN_IF_ERROR(NumberByPosition(dataflow, library, result));
  }
  GRAFT_RETURN_IF_ERROR(ReplaceFrames(dataflow, library));
  return Pruned(std::move(dataflow));
}

}  // namespace graft::tensorflow
