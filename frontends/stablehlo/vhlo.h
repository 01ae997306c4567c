#pragma once

#include <string_view>

#include "absl/status/statusor.h"
#include "frontends/mlir/document.h"

namespace graft::stablehlo {

// Reads bytecode in VHLO, the versioned form of StableHLO. Ops get their StableHLO names.
absl::StatusOr<mlir::Document> ReadVhlo(std::string_view bytes);

}  // namespace graft::stablehlo
