// Trees, and the modules whose signatures they become.
#include "graft/trace/module.h"

#include <algorithm>

#include "absl/strings/ascii.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_split.h"
#include "compiler/ir/type_inference.h"
#include "compiler/ir/verifier.h"
#include "frontends/text/printer.h"
#include "frontends/trace/compiler.h"
#include "frontends/trace/execution.h"
#include "frontends/trace/plan.h"
#include "graft/trace/ops.h"

namespace graft::trace {
namespace {

using Kind = Structure::Kind;

void AppendPaths(const Structure& tree, const std::string& path, std::vector<std::string>& paths) {
  if (tree.kind == Kind::kLeaf) paths.push_back(path);
  for (size_t i = 0; i < tree.children.size(); ++i) {
    const std::string key = tree.keys.empty() ? std::to_string(i) : EscapePathKey(tree.keys[i]);
    AppendPaths(tree.children[i], path.empty() ? key : absl::StrCat(path, "/", key), paths);
  }
}

Tree ToIr(const Structure& structure) {
  // A group is a named tuple.
  static_assert(static_cast<int>(Kind::kGroup) == static_cast<int>(Tree::Kind::kNamedTuple));
  Tree tree = {.kind = static_cast<Tree::Kind>(structure.kind), .keys = structure.keys};
  for (const Structure& child : structure.children) tree.children.push_back(ToIr(child));
  return tree;
}

}  // namespace

std::vector<std::string> Structure::Paths() const {
  std::vector<std::string> paths;
  AppendPaths(*this, "", paths);
  return paths;
}

std::string Structure::ToString() const {
  if (kind == Kind::kLeaf) return "*";
  if (kind == Kind::kNone) return "none";
  const std::string brackets = kind == Kind::kTuple ? "()" : kind == Kind::kList ? "[]" : "{}";
  std::string text(1, brackets[0]);
  for (size_t i = 0; i < children.size(); ++i) {
    if (i > 0) text += ", ";
    if (!keys.empty()) text += kind == Kind::kDict ? "\"" + keys[i] + "\": " : keys[i] + ": ";
    text += children[i].ToString();
  }
  return text + brackets[1];
}

namespace detail {

std::vector<std::string> SplitNames(std::string_view names) {
  std::vector<std::string> split = absl::StrSplit(std::string(names), ',', absl::SkipWhitespace());
  for (std::string& name : split) absl::StripAsciiWhitespace(&name);
  return split;
}

void CheckLeafCount(size_t expected, size_t actual, Location where) {
  if (expected == actual) return;
  Throw(where, absl::StrCat("the tree has ", expected, " leaves, and is given ", actual));
}

void CheckStructure(const Structure& expected, const Structure& actual, const char* what,
                    Location where) {
  if (expected == actual) return;
  if (expected.ToString() == actual.ToString()) {
    Throw(where, absl::StrCat(what, " has a dataset or an iterator over another pipeline"));
  }
  Throw(where, absl::StrCat(what, " has the structure ", actual.ToString(), ", expected ",
                            expected.ToString()));
}

bool EqualValues(std::span<const Tensor> a, std::span<const Tensor> b) {
  const auto same_type = [](const Tensor& x, const Tensor& y) { return x.type() == y.type(); };
  if (!std::ranges::equal(a, b, same_type)) return false;
  Tensors verdicts;
  for (size_t i = 0; i < a.size(); ++i) {
    if (a[i].Is(b[i])) continue;
    verdicts.push_back(All((a[i] == b[i]) | (IsNan(a[i]) & IsNan(b[i]))));
  }
  RunPending(verdicts, Location());
  return std::ranges::all_of(verdicts, [](const Tensor& verdict) { return verdict.item<bool>(); });
}

}  // namespace detail

Tensor Placeholder(const Shape& shape, DType dtype, Location where) {
  const TensorType type = {detail::ToIr(dtype), detail::ToIr(shape)};
  if (const absl::Status status = CheckType(type); !status.ok()) {
    detail::Throw(where, std::string(status.message()));
  }
  return detail::NewParameters("placeholder", {type}, where).front();
}

struct Module::Function {
  ir::Function ir;
};

void Module::AddFlat(const std::string& name, const Names& names, const Structure& arguments,
                     const detail::Tensors& examples, const detail::FlatFunction& function,
                     const Structure& result) {
  const auto refuse = [&](const std::string& cause) {
    detail::Throw(names.where, absl::StrCat("function \"", name, "\": ", cause));
  };
  if (name.empty()) refuse("it needs a name");
  if (std::ranges::any_of(functions_, [&](const auto& other) { return other->ir.name == name; })) {
    refuse("the module already has one of that name");
  }
  if (names.names.size() != arguments.children.size()) {
    refuse(absl::StrCat("it has ", arguments.children.size(), " arguments and ", names.names.size(),
                        " names for them"));
  }
  Structure named = arguments;
  named.kind = Kind::kGroup;
  named.keys = names.names;
  for (size_t i = 0; i < examples.size(); ++i) {
    if (examples[i].is_null()) refuse("the example has no tensor for " + named.Paths()[i]);
  }
  const std::vector<TensorType> types = detail::TypesOf(examples, names.where);
  ir::Function traced = *detail::Trace(types, function, names.where, /*is_closed=*/true).function;
  traced.name = name;
  traced.signature = {ToIr(named), ToIr(result)};
  if (const absl::Status status = Verify({{traced}}); !status.ok()) {
    detail::Throw(names.where, std::string(status.message()));
  }
  functions_.push_back(std::make_shared<const Function>(Function{std::move(traced)}));
}

std::string Module::ToString() const {
  if (functions_.empty()) throw Error("the module has no function");
  ir::Module module;
  for (const auto& function : functions_) module.functions.push_back(function->ir);
  return PrintGraftText(module);
}

void Module::Save(const std::filesystem::path& path) const { detail::WriteFile(path, ToString()); }

void Module::Compile(const std::filesystem::path& output, const CompileOptions& options) const {
  std::vector<std::string> flags = options.flags;
  if (!options.name.empty()) flags.push_back("--name=" + options.name);
  if (!options.target.empty()) flags.push_back("--target=" + options.target);
  if (!options.precision.empty()) flags.push_back("--precision=" + options.precision);
  if (options.external_weights) flags.emplace_back("--weights=external");
  if (options.link_statically) flags.emplace_back("--static");
  detail::CompileText(ToString(), output, flags);
}

}  // namespace graft::trace
