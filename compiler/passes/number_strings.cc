#include "compiler/passes/number_strings.h"

#include <algorithm>
#include <set>
#include <string>
#include <utility>

#include "compiler/ir/builder.h"
#include "compiler/passes/inline_calls.h"
#include "compiler/passes/variables.h"

namespace graft {
namespace {

constexpr DType kNumberType = DType::kI32;

std::vector<TensorType> NumberedTypes(const Values& values) {
  std::vector<TensorType> types = TypesOf(values);
  for (TensorType& type : types) {
    if (type.dtype == DType::kString) type.dtype = kNumberType;
  }
  return types;
}

// Not a Rewriter, since parameters change their types.
class StringNumberer {
 public:
  StringNumberer(const Function& function, const std::vector<std::string_view>& constants)
      : function_(function), constants_(constants), mapped_(function.value_count()) {}

  absl::StatusOr<Function> Run() {
    Values arguments;
    for (const TensorType& type : NumberedTypes(function_.body.parameters)) {
      arguments.push_back(builder_.AddParameter(type));
    }
    // An argument's numbers are in the workspace, where no result can go.
    Signature signature = function_.signature;
    std::erase_if(signature.donations, [&](Signature::Donation donation) {
      return function_.body.results[donation.result].dtype() == DType::kString;
    });
    Values results = Copy(function_.body, arguments);
    return builder_.Finish(function_.name, std::move(signature), std::move(results));
  }

 private:
  Values Copy(const Block& block, const Values& arguments) {
    Define(block.parameters, arguments);
    for (const Op* op : block.ops) {
      std::vector<Block> regions;
      for (const Block& region : op->regions) {
        regions.push_back(builder_.BuildRegion(NumberedTypes(region.parameters),
                                               [&](const Values& x) { return Copy(region, x); }));
      }
      builder_.set_origin(op->origin);
      Define(op->results,
             builder_.Create(Numbered(op->primitive), Mapped(op->operands), std::move(regions)));
    }
    return Mapped(block.results);
  }

  Primitive Numbered(const Primitive& primitive) const {
    const auto* constant = std::get_if<ConstantOp>(&primitive);
    if (constant == nullptr || constant->value.dtype() != DType::kString) return primitive;
    Tensor numbers(kNumberType, constant->value.extents());
    for (int64_t i = 0; i < numbers.element_count(); ++i) {
      const auto found = std::ranges::lower_bound(constants_, constant->value.GetString(i));
      numbers.SetInteger(i, found - constants_.begin());
    }
    return ConstantOp{std::move(numbers)};
  }

  void Define(const Values& old, const Values& values) {
    for (size_t i = 0; i < old.size(); ++i) mapped_[old[i].id()] = values[i];
  }

  Values Mapped(const Values& old) const {
    Values values;
    for (Value value : old) values.push_back(mapped_[value.id()]);
    return values;
  }

  const Function& function_;
  const std::vector<std::string_view>& constants_;
  Builder builder_;
  Values mapped_;
};

}  // namespace

std::vector<std::string_view> StringConstants(const Module& module) {
  std::set<std::string_view> strings = {""};
  const auto add = [&](const Tensor& tensor) {
    if (tensor.dtype() != DType::kString) return;
    for (int64_t i = 0; i < tensor.element_count(); ++i) strings.insert(tensor.GetString(i));
  };
  std::vector<const Function*> exported;
  std::set<std::string> only_read;
  for (const Function& function : module.functions) {
    if (!function.exported) continue;
    exported.push_back(&function);
    only_read.insert(function.signature.reads.begin(), function.signature.reads.end());
  }
  ForEachReachedOp(module, exported, [&](const Op& op) {
    if (const auto* constant = op.As<ConstantOp>()) add(constant->value);
  });
  for (const Variable* variable : StateVariables(module)) only_read.erase(variable->name);
  for (const Variable& variable : module.variables) {
    if (only_read.contains(variable.name)) add(variable.initial);
  }
  return {strings.begin(), strings.end()};
}

absl::StatusOr<Function> NumberStrings(const Function& function,
                                       const std::vector<std::string_view>& constants) {
  const auto is_string = [](const ValueData& value) { return value.type.dtype == DType::kString; };
  if (std::ranges::none_of(function.graph->values, is_string)) return function;
  return StringNumberer(function, constants).Run();
}

}  // namespace graft
