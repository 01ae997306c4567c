#pragma once

#include <map>
#include <string>

#include "absl/status/statusor.h"
#include "compiler/ir/graph.h"

namespace graft {

// Makes the argument or subtree at `path` constant in each exported function
// that has it, and takes it out of the signature. `leaves` is keyed by full path.
// An item of a tuple or list becomes none. Calls are inlined.
absl::StatusOr<Module> BindArguments(const Module& module, const std::string& path,
                                     const std::map<std::string, Tensor>& leaves);

}  // namespace graft
