#include "frontends/tensorflow/import.h"

#include <filesystem>
#include <memory>
#include <utility>

#include "compiler/support/status_macros.h"
#include "frontends/tensorflow/module_builder.h"
#include "frontends/tensorflow/protos.h"
#include "frontends/tensorflow/readers.h"

namespace graft {
namespace tensorflow {
namespace {

absl::StatusOr<Model> ReadGraphDef(std::string_view bytes, const TensorFlowOptions& options) {
  const auto graph = std::make_shared<proto::Graph>();
  GRAFT_RETURN_IF_ERROR(ParseMessage(bytes, *graph));
  GraphFile file;
  GRAFT_ASSIGN_OR_RETURN(file.graph, ReadGraph(*graph, graph));
  GRAFT_ASSIGN_OR_RETURN(file.library, ReadLibrary(*graph, graph));
  return ChooseEntries(std::move(file), options);
}

absl::StatusOr<Module> Build(absl::StatusOr<Model> model, const std::string& path,
                             const TensorFlowOptions& options) {
  GRAFT_RETURN_IF_ERROR(Within(path, model.status()));
  absl::StatusOr<Module> module = BuildModule(*std::move(model), options.overrides);
  GRAFT_RETURN_IF_ERROR(Within(path, module.status()));
  return module;
}

}  // namespace
}  // namespace tensorflow

std::optional<std::string> FindSavedModel(const std::string& path) {
  const std::filesystem::path place(path);
  for (const char* name : {"saved_model.pb", "saved_model.pbtxt"}) {
    std::error_code ignored;
    if (std::filesystem::exists(place / name, ignored)) return (place / name).string();
    if (place.filename() == name) return path;
  }
  return std::nullopt;
}

absl::StatusOr<Module> ImportSavedModel(const std::string& path, const TensorFlowOptions& options) {
  const std::string file = FindSavedModel(path).value_or(path);
  return tensorflow::Build(tensorflow::ReadSavedModel(file, options), path, options);
}

absl::StatusOr<Module> ImportGraphDef(std::string_view bytes, const std::string& path,
                                      const TensorFlowOptions& options) {
  return tensorflow::Build(tensorflow::ReadGraphDef(bytes, options), path, options);
}

absl::StatusOr<Module> ImportTfg(std::string_view text, const std::string& path,
                                 const TensorFlowOptions& options) {
  GRAFT_ASSIGN_OR_RETURN(tensorflow::GraphFile file, tensorflow::ParseTfg(text, path));
  return tensorflow::Build(tensorflow::ChooseEntries(std::move(file), options), path, options);
}

}  // namespace graft
