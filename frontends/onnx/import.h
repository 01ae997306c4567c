#pragma once

#include <string>

#include "absl/status/statusor.h"
#include "compiler/ir/graph.h"
#include "compiler/ir/shape_overrides.h"

namespace graft {

// Reads an ONNX file as one function, `main`. Errors start with `path`.
// An override that matches nothing in the model is an error.
absl::StatusOr<Module> ImportOnnx(const std::string& path, const ShapeOverrides& overrides);

}  // namespace graft
