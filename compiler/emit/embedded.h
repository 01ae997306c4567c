// Files from runtime/ that the compiler carries inside itself.
#pragma once

#include <array>
#include <string_view>

#include "schedules/target.h"

namespace graft {

std::string_view CoreHeader();  // graft/core.h
std::string_view WasmLoader();

// These archives are empty for an architecture that this build has no runtime for.
std::string_view RuntimeArchive(Target::Arch arch);
// An executable's `main`, or what a standalone wasm32 module adds to the runtime.
std::string_view ProgramArchive(Target::Arch arch);

// Stand-ins for AArch64's libc, libm and libpthread.
std::array<std::string_view, 3> ArmStubLibraries();

}  // namespace graft
