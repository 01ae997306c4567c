#pragma once

#include <string>

#include "absl/status/statusor.h"
#include "compiler/ir/graph.h"

namespace graft {

// Carries out `--bind PATH=FILE`.
absl::StatusOr<Module> BindFromFile(const Module& module, const std::string& binding);

}  // namespace graft
