#pragma once

#include <string>

#include "absl/status/statusor.h"
#include "llvm-c/Types.h"
#include "schedules/target.h"

namespace graft {

// Verifies `module` and compiles it to a position-independent object for the
// target's baseline CPU.
absl::StatusOr<std::string> CompileToObject(LLVMModuleRef module, const Target& target);

}  // namespace graft
