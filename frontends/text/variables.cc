#include "frontends/text/variables.h"

#include <optional>

#include "absl/strings/str_cat.h"
#include "frontends/text/literals.h"

namespace graft::text {

Variable ParseVariable(Scanner& scanner, VariableTypes& declared) {
  const size_t start = scanner.Position();
  Variable variable = {scanner.Name()};
  scanner.Expect('=');
  variable.type = scanner.ParseType();
  const std::optional<Extents> extents = StaticExtents(variable.type.shape);
  if (!extents) {
    scanner.FailAt(start, "a variable needs a fixed shape");
  } else if (!declared.emplace(variable.name, variable.type).second) {
    scanner.FailAt(start, "another variable is named " + Spelled(variable.name));
  } else {
    variable.initial = AtElements(scanner) ? ParseElements(scanner, variable.type.dtype, *extents)
                                           : ParseScalar(scanner, variable.type.dtype);
  }
  return variable;
}

bool FunctionVariables::IsDeclared(const std::string& name, size_t position) {
  if (declared_.contains(name)) return true;
  scanner_.FailAt(position, "no variable named " + Spelled(name) + " is declared before this");
  return false;
}

Value FunctionVariables::Read(const std::string& name, size_t position) {
  if (!IsDeclared(name, position)) return builder_.Fail("a syntax error");
  if (assigned_.contains(name)) return assigned_.at(name);
  Value& value = on_entry_[name];
  if (!value) {
    value = builder_.AddParameter(declared_.at(name));
    reads_.push_back(name);
  }
  return value;
}

void FunctionVariables::Assign(const std::string& name, Value value, size_t position,
                               bool in_region) {
  if (!IsDeclared(name, position)) return;
  const std::string spelled = "@" + Spelled(name);
  if (in_region) {
    scanner_.FailAt(position, spelled + " cannot be assigned inside a region; yield its value");
  } else if (value.type() != declared_.at(name)) {
    scanner_.FailAt(position, absl::StrCat(spelled, " is ", declared_.at(name).ToString(), ", not ",
                                           value.type().ToString()));
  } else if (assigned_.insert_or_assign(name, value).second) {
    assigns_.push_back(name);
  }
}

void FunctionVariables::Finish(Signature& signature, Values& results) const {
  signature.reads = reads_;
  signature.assigns = assigns_;
  for (const std::string& name : assigns_) results.push_back(assigned_.at(name));
}

}  // namespace graft::text
