#pragma once

#include <cstdint>
#include <string>

#include "compiler/emit/c_interface.h"
#include "runtime/src/weights_file.h"

namespace graft {

struct EntryOptions {
  // An executable has `main` and no other global symbol. A library has what its header declares.
  bool is_executable;
  // For embedded weights, the section that will hold them. It is emitted one byte long.
  // If this is empty, another object defines them as `graft.weights`.
  std::string weights_section;
  graft_weights_header weights;
  int pointer_bytes = 8;  // Also the size of the target's size_t.
};

// LLVM IR, as text, for a model's descriptor and for the entry points that wrap its code.
std::string GenerateEntryPoints(const CInterface& interface, const EntryOptions& options);

}  // namespace graft
