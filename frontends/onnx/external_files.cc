#include "frontends/onnx/external_files.h"

#include <filesystem>

#include "frontends/onnx/model.pb.h"
#include "frontends/onnx/model_file.h"

namespace graft {
namespace onnx {
namespace {

// Parsing has already limited how deep graphs nest.
struct Locations {
  void Add(const proto::Tensor& tensor) {
    for (const proto::Tensor::Setting& setting : tensor.external()) {
      if (setting.key() == "location") found.insert(setting.value());
    }
  }
  void Add(const proto::SparseTensor& tensor) {
    Add(tensor.values());
    Add(tensor.indices());
  }
  void Add(const proto::Attribute& attribute) {
    Add(attribute.tensor());
    Add(attribute.sparse_tensor());
    if (attribute.has_graph()) Add(attribute.graph());
  }
  void Add(const proto::Node& node) { AddEach(node.attributes()); }
  void Add(const proto::Graph& graph) {
    AddEach(graph.nodes());
    AddEach(graph.initializers());
    AddEach(graph.sparse_initializers());
  }
  void Add(const proto::Function& function) {
    AddEach(function.nodes());
    AddEach(function.defaults());
  }
  template <typename Messages>
  void AddEach(const Messages& messages) {
    for (const auto& message : messages) Add(message);
  }

  std::set<std::string> found;
};

}  // namespace
}  // namespace onnx

std::set<std::string> OnnxExternalFiles(const std::string& path) {
  const absl::StatusOr<onnx::ModelFile> file = onnx::ModelFile::Open(path);
  if (!file.ok()) return {};
  onnx::Locations locations;
  locations.Add(file->model().graph());
  locations.AddEach(file->model().functions());
  std::set<std::string> files;
  for (const std::string& location : locations.found) {
    files.insert(std::filesystem::path(path).parent_path() / location);
  }
  return files;
}

}  // namespace graft
