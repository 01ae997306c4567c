// `variable` declarations, and the `@name` that reads and assigns one.
#pragma once

#include <map>
#include <string>
#include <vector>

#include "compiler/ir/builder.h"
#include "frontends/text/scanner.h"

namespace graft::text {

using VariableTypes = std::map<std::string, TensorType>;

// Reads what follows the word `variable`, and adds to `declared`.
Variable ParseVariable(Scanner& scanner, VariableTypes& declared);

// The variables' values at each point of one function, whose arguments have all been added.
class FunctionVariables {
 public:
  FunctionVariables(Scanner& scanner, Builder& builder, const VariableTypes& declared)
      : scanner_(scanner), builder_(builder), declared_(declared) {}

  Value Read(const std::string& name, size_t position);
  void Assign(const std::string& name, Value value, size_t position, bool in_region);
  // Lists the variables in the signature, and appends the assigned values to `results`.
  void Finish(Signature& signature, Values& results) const;

 private:
  bool IsDeclared(const std::string& name, size_t position);

  Scanner& scanner_;
  Builder& builder_;
  const VariableTypes& declared_;
  std::vector<std::string> reads_;
  std::map<std::string, Value> on_entry_;
  std::map<std::string, Value> assigned_;
  std::vector<std::string> assigns_;
};

}  // namespace graft::text
