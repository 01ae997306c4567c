#include "frontends/onnx/import.h"

#include <set>

#include "compiler/support/status_macros.h"
#include "frontends/onnx/importer.h"
#include "frontends/onnx/op_table.h"

namespace graft {
namespace onnx {
namespace {

struct Input {
  std::string name;
  TensorType type;
};

// Some exporters write "?" for every size that they do not know.
bool IsNamed(const proto::Type::Dimension& dimension) {
  return !dimension.symbol().empty() && dimension.symbol() != "?";
}

// Reads the graph's inputs, with the dimensions that the user fixed.
class InputReader {
 public:
  InputReader(const proto::Graph& graph, const ShapeOverrides& overrides)
      : graph_(graph), overrides_(overrides), fixed_(overrides.dims) {}

  absl::StatusOr<std::vector<Input>> Read() {
    // An input that has an initializer is a weight.
    std::set<std::string> weights, names;
    for (const proto::Tensor& tensor : graph_.initializers()) weights.insert(tensor.name());
    for (const auto& tensor : graph_.sparse_initializers()) weights.insert(tensor.values().name());
    std::vector<const proto::Port*> ports;
    for (const proto::Port& port : graph_.inputs()) {
      if (weights.contains(port.name())) continue;
      if (!names.insert(port.name()).second) {
        return Invalid("two inputs are named ", Quoted(port.name()));
      }
      ports.push_back(&port);
      for (const auto& dimension : port.type().tensor().shape().dimensions()) {
        if (IsNamed(dimension)) symbols_.insert(dimension.symbol());
      }
    }
    std::vector<Input> inputs;
    for (const proto::Port* port : ports) {
      const absl::StatusOr<TensorType> type = TypeOf(*port);
      if (!type.ok()) return Within("input " + Quoted(port->name()), type.status());
      inputs.push_back({port->name(), *type});
    }
    for (const auto& [name, extents] : overrides_.shapes) {
      if (!names.contains(name)) return NoSuch("--shape", "input", name, names);
    }
    for (const auto& [name, size] : overrides_.dims) {
      if (!symbols_.contains(name)) return NoSuch("--dim", "dimension", name, symbols_);
    }
    for (Input& input : inputs) {
      for (Dim& dim : input.type.shape) {
        if (!dim.is_constant() && fixed_.contains(*dim.AsSymbol())) dim = fixed_[*dim.AsSymbol()];
      }
    }
    return inputs;
  }

 private:
  static absl::Status NoSuch(const char* flag, const char* kind, const std::string& name,
                             const std::set<std::string>& known) {
    std::string list;
    for (const std::string& each : known) absl::StrAppend(&list, " ", Quoted(each));
    return Invalid(flag, ": there is no ", kind, " ", Quoted(name), "; the model has",
                   list.empty() ? " none" : list);
  }

  absl::StatusOr<TensorType> TypeOf(const proto::Port& port) {
    if (!port.type().has_tensor()) return Unsupported("only tensors can be inputs of a model");
    const proto::Type::OfTensor& declared = port.type().tensor();
    TensorType type;
    GRAFT_ASSIGN_OR_RETURN(type.dtype, ElementType(declared.element()));
    for (const auto& dimension : declared.shape().dimensions()) {
      if (dimension.has_size() && dimension.size() >= 0) {
        type.shape.emplace_back(dimension.size());
        continue;
      }
      std::string symbol = dimension.symbol();
      if (!IsNamed(dimension)) {
        symbol = absl::StrCat(port.name(), "_dim", type.rank());
        while (!symbols_.insert(symbol).second) symbol += "_";
      }
      type.shape.push_back(Dim::Symbol(symbol));
    }
    const auto given = overrides_.shapes.find(port.name());
    if (given == overrides_.shapes.end()) {
      if (!declared.has_shape()) return Invalid("its rank is unknown; give its shape with --shape");
      return type;
    }
    const Shape shape = ToShape(given->second);
    if (declared.has_shape() && !Fix(type.shape, given->second)) {
      return Invalid("--shape ", ToString(shape), " contradicts its type ", type.ToString(),
                     ", or another --shape or --dim");
    }
    return TensorType{type.dtype, shape};
  }

  // Other inputs share the symbols that a shape fixes.
  bool Fix(const Shape& declared, const Extents& extents) {
    if (declared.size() != extents.size()) return false;
    for (size_t axis = 0; axis < extents.size(); ++axis) {
      const std::string* symbol = declared[axis].AsSymbol();
      const int64_t size = symbol == nullptr ? declared[axis].constant()
                                             : fixed_.emplace(*symbol, extents[axis]).first->second;
      if (size != extents[axis]) return false;
    }
    return true;
  }

  const proto::Graph& graph_;
  const ShapeOverrides& overrides_;
  std::map<std::string, int64_t> fixed_;
  std::set<std::string> symbols_;
};

absl::StatusOr<Module> ImportModel(const std::string& path, const ShapeOverrides& overrides) {
  GRAFT_ASSIGN_OR_RETURN(ModelFile file, ModelFile::Open(path));
  const proto::Graph& graph = file.model().graph();
  if (file.model().opsets().empty()) return Invalid("it names no opset, so it may be truncated");
  Scope scope;
  GRAFT_ASSIGN_OR_RETURN(scope.opset, DefaultOpset(file.model().opsets(), kNewestOpset));
  Importer importer(file, scope.opset);
  GRAFT_RETURN_IF_ERROR(importer.CheckOpsAreSupported());
  GRAFT_ASSIGN_OR_RETURN(const std::vector<Input> inputs, InputReader(graph, overrides).Read());

  Builder& builder = importer.builder();
  std::vector<std::string> input_names, output_names;
  for (const Input& input : inputs) {
    builder.set_origin("input " + Quoted(input.name));
    scope.items[input.name] = builder.AddParameter(input.type);
    input_names.push_back(input.name);
  }
  builder.set_origin("");
  const Items outputs = importer.ImportGraph(graph, scope);
  GRAFT_RETURN_IF_ERROR(builder.status());
  if (outputs.empty()) return Invalid("the graph has no outputs");

  Values results;
  std::set<std::string> seen;
  for (int i = 0; i < graph.outputs_size(); ++i) {
    std::string name = graph.outputs(i).name();
    if (outputs[i].kind != Item::Kind::kTensor || outputs[i].present) {
      return Unsupported("output ", Quoted(name), ": only tensors can be outputs of a model");
    }
    // A value may be listed twice, but each leaf needs a name of its own.
    while (!seen.insert(name).second) absl::StrAppend(&name, "_", i);
    results.push_back(outputs[i].parts.front());
    output_names.push_back(name);
  }
  const Signature signature = {
      .arguments = FlatTree(input_names), .result = FlatTree(output_names), .leaves_by_name = true};
  GRAFT_ASSIGN_OR_RETURN(Function function, builder.Finish("main", signature, results));
  return Module{{std::move(function)}};
}

}  // namespace
}  // namespace onnx

absl::StatusOr<Module> ImportOnnx(const std::string& path, const ShapeOverrides& overrides) {
  absl::StatusOr<Module> module = onnx::ImportModel(path, overrides);
  if (!module.ok()) return Within(path, module.status());
  return module;
}

}  // namespace graft
