#include "frontends/tensorflow/evaluate.h"

#include <algorithm>
#include <map>
#include <utility>

#include "compiler/eval/evaluator.h"
#include "compiler/support/status_macros.h"
#include "frontends/tensorflow/importer.h"
#include "frontends/tensorflow/prepare.h"

namespace graft::tensorflow {
namespace {

// For an op that does not run. An attribute tells the length of a list of outputs.
absl::StatusOr<size_t> CountOutputs(const std::string& op, const Attributes& attributes,
                                    const Library& library) {
  const std::optional<std::string> names = OutputNames(op, library);
  if (!names) return Unsupported(op, ": this op is not supported");
  if (names->empty()) return 0;
  if (IsBuiltIn(op)) {
    for (const char* name : {"num_split", "num", "num_outs", "num_partitions"}) {
      const auto* count = FindAttribute<int64_t>(attributes, name);
      if (count != nullptr) return std::clamp<int64_t>(*count, 0, kMaxOps);
    }
    for (const char* name : {"Tout", "T"}) {
      if (const auto* types = FindAttribute<AttributeList>(attributes, name)) return types->size();
    }
  }
  return std::ranges::count(*names, ' ') + 1;
}

absl::StatusOr<std::vector<Tensor>> EvaluateWithin(const Function& function,
                                                   const EvaluationOptions& options) {
  bool fits = true;
  ForEachOp(function.body, [&](const Op& op) {
    for (Value result : op.results) {
      fits &= !ProvablyLess(options.max_elements, ElementCount(result.shape()));
    }
  });
  if (!fits) return Unsupported("a tensor has more than ", options.max_elements, " elements");
  if (!options.max_work) return Evaluate(Module(), function, {});

  int64_t work_left = *options.max_work;
  std::map<Value, Tensor> values;
  const auto value_of = [&](Value value) { return values[value]; };
  for (const Op* op : function.body.ops) {
    GRAFT_ASSIGN_OR_RETURN(const std::vector<Tensor> results,
                           EvaluateWithBudget(*op, value_of, work_left));
    for (size_t i = 0; i < results.size(); ++i) values[op->results[i]] = results[i];
  }
  std::vector<Tensor> results;
  for (Value result : function.body.results) results.push_back(values[result]);
  return results;
}

}  // namespace

absl::StatusOr<std::vector<TensorOrDead>> EvaluateNode(const std::string& op,
                                                       const Attributes& attributes,
                                                       const std::vector<TensorOrDead>& operands,
                                                       const EvaluationOptions& options) {
  Program program = {.folds_constants = false};
  if (options.library != nullptr) program.library = *options.library;
  if (op != "Merge" && op != "RefMerge" &&
      !std::ranges::all_of(operands, &TensorOrDead::has_value)) {
    GRAFT_ASSIGN_OR_RETURN(const size_t count, CountOutputs(op, attributes, program.library));
    return std::vector<TensorOrDead>(count);
  }
  Importer importer(program);
  Items inputs;
  for (const TensorOrDead& operand : operands) {
    inputs.push_back(operand ? Constant(importer.builder(), *operand)
                             : Item::Of(Item::Kind::kDead));
  }
  const Items outputs = importer.Apply({.op = op}, attributes, std::move(inputs));
  Values live;
  for (const Item& output : outputs) {
    if (!output.is(Item::Kind::kDead)) live.push_back(importer.TensorOf(output));
  }
  Signature signature;
  signature.result = {.kind = Tree::Kind::kTuple, .children = std::vector<Tree>(live.size())};
  GRAFT_ASSIGN_OR_RETURN(const Function function, importer.Finish(op, signature, live));
  GRAFT_ASSIGN_OR_RETURN(const std::vector<Tensor> tensors, EvaluateWithin(function, options));

  std::vector<TensorOrDead> results(outputs.size());
  auto next = tensors.begin();
  for (size_t i = 0; i < outputs.size(); ++i) {
    if (!outputs[i].is(Item::Kind::kDead)) results[i] = *next++;
  }
  return results;
}

}  // namespace graft::tensorflow
