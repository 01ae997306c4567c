#include "frontends/tensorflow/module_builder.h"

#include <algorithm>
#include <set>
#include <string>
#include <utility>
#include <vector>

#include "absl/strings/str_join.h"
#include "compiler/support/status_macros.h"
#include "frontends/tensorflow/importer.h"
#include "frontends/tensorflow/prepare.h"

namespace graft::tensorflow {
namespace {

// Gives arguments their types, and notices overrides that name nothing.
class ArgumentTyper {
 public:
  explicit ArgumentTyper(const ShapeOverrides& overrides) : overrides_(overrides) {}

  absl::StatusOr<TensorType> TypeOf(const GraphNode& argument, const std::string& path,
                                    const std::string& stem) {
    paths_.insert(path);
    const auto* element = FindAttribute<TypeAttribute>(argument.attributes, "dtype");
    if (element == nullptr) return Invalid("its type is not known");
    if (!element->dtype) return Unsupported("its type ", element->name, " is not supported");
    const auto* declared = FindAttribute<ShapeAttribute>(argument.attributes, "shape");
    const bool is_ranked = declared != nullptr && declared->extents;
    const auto given = overrides_.shapes.find(path);
    const bool is_given = given != overrides_.shapes.end();
    if (!is_ranked && !is_given) return Invalid("its rank is unknown; give its shape with --shape");

    TensorType type = {*element->dtype};
    for (int64_t size : is_ranked ? *declared->extents : given->second) {
      if (size >= 0) {
        type.shape.emplace_back(size);
        continue;
      }
      const std::string symbol = *symbols_.insert(absl::StrCat(stem, "_dim", type.rank())).first;
      const auto fixed = overrides_.dims.find(symbol);
      type.shape.push_back(fixed == overrides_.dims.end() ? Dim::Symbol(symbol) : fixed->second);
    }
    if (!is_given) return type;
    const Shape shape = ToShape(given->second);
    const auto allows = [](const Dim& a, const Dim& b) { return !a.is_constant() || a == b; };
    if (!std::ranges::equal(type.shape, shape, allows)) {
      return Invalid("--shape ", ToString(shape), " contradicts its type ", type.ToString());
    }
    return TensorType{type.dtype, shape};
  }

  absl::Status CheckAllWereUsed() const {
    for (const auto& [path, extents] : overrides_.shapes) {
      if (!paths_.contains(path)) return Unknown("--shape", "argument", path, paths_);
    }
    for (const auto& [symbol, size] : overrides_.dims) {
      if (!symbols_.contains(symbol)) return Unknown("--dim", "open dimension", symbol, symbols_);
    }
    return absl::OkStatus();
  }

 private:
  static absl::Status Unknown(const char* flag, const char* what, const std::string& name,
                              const std::set<std::string>& known) {
    return Invalid(flag, ": no ", what, " is named ", name, "; the model has ",
                   known.empty() ? "none" : absl::StrJoin(known, ", "));
  }

  const ShapeOverrides& overrides_;
  std::set<std::string> paths_;
  std::set<std::string> symbols_;
};

struct TypedEntry {
  Entry entry;
  std::vector<TensorType> arguments;
};

absl::StatusOr<TypedEntry> Typed(Entry entry, Library& library, ArgumentTyper& typer) {
  GRAFT_ASSIGN_OR_RETURN(entry.body, Prepare(std::move(entry.body), library));
  std::vector<TensorType> types;
  std::set<std::string> stems;
  for (const std::string& path : entry.signature.ArgumentPaths()) {
    std::string stem = entry.dimension_stems.emplace(types.size(), path).first->second;
    while (!stems.insert(stem).second) stem += "_";
    const auto type =
        typer.TypeOf(entry.body.nodes[entry.body.arguments[types.size()]], path, stem);
    GRAFT_RETURN_IF_ERROR(Within("argument " + Quoted(path), type.status()));
    types.push_back(*type);
  }
  return TypedEntry{std::move(entry), std::move(types)};
}

absl::StatusOr<Function> BuildFunction(const TypedEntry& typed, Program& program) {
  Importer importer(program);
  Items arguments;
  for (const TensorType& type : typed.arguments) {
    arguments.emplace_back(importer.builder().AddParameter(type));
  }
  const Items results = importer.Run(typed.entry.body, arguments, {});
  importer.builder().set_origin("a result");
  return importer.Finish(typed.entry.name, typed.entry.signature, importer.TensorsOf(results));
}

absl::Status InFunction(const std::string& name, size_t function_count,
                        const absl::Status& status) {
  if (status.ok() || function_count == 1) return status;
  return {status.code(), absl::StrCat("function ", Quoted(name), ": ", status.message(),
                                      " (--function compiles only the functions that it names)")};
}

}  // namespace

absl::StatusOr<Module> BuildModule(Model model, const ShapeOverrides& overrides) {
  Program program = {.library = std::move(model.library), .variables = std::move(model.variables)};
  ArgumentTyper typer(overrides);
  std::vector<TypedEntry> entries;
  for (const Entry& entry : model.entries) {
    absl::StatusOr<TypedEntry> typed = Typed(entry, program.library, typer);
    GRAFT_RETURN_IF_ERROR(InFunction(entry.name, model.entries.size(), typed.status()));
    entries.push_back(*std::move(typed));
  }
  GRAFT_RETURN_IF_ERROR(typer.CheckAllWereUsed());

  // Variables count as constants until some function turns out to assign them. That can
  // change what the others do, even whether they fail, so then all are built again.
  Module module;
  absl::Status status;
  do {
    program.state = program.assigned;
    module.functions.clear();
    status = absl::OkStatus();
    for (const TypedEntry& typed : entries) {
      absl::StatusOr<Function> function = BuildFunction(typed, program);
      status.Update(InFunction(typed.entry.name, entries.size(), function.status()));
      if (function.ok()) module.functions.push_back(*std::move(function));
    }
  } while (program.state != program.assigned);
  GRAFT_RETURN_IF_ERROR(status);

  for (const std::string& name : program.state) {
    const Tensor& initial = *program.variables.at(name);
    module.variables.push_back({name, initial.type(), initial});
  }
  return module;
}

}  // namespace graft::tensorflow
