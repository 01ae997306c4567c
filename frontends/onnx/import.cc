#include "frontends/onnx/import.h"

#include "compiler/support/status_macros.h"

namespace graft {

absl::StatusOr<Module> ImportOnnx(const std::string&, const ShapeOverrides&) {
  return Unsupported("not in this build");
}

}  // namespace graft
