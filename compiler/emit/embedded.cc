#include "compiler/emit/embedded.h"

#include "compiler/support/embed.h"

// A comment that changes with the embedded files, which a compiler cache would not look at.
#include GRAFT_DIGESTS

namespace graft {

GRAFT_EMBED(CoreHeader, GRAFT_CORE_HEADER)
GRAFT_EMBED(WasmLoader, GRAFT_WASM_LOADER)
GRAFT_EMBED(HostRuntime, GRAFT_RUNTIME_ARCHIVE)
GRAFT_EMBED(HostProgram, GRAFT_PROGRAM_ARCHIVE)
GRAFT_EMBED(ArmRuntime, GRAFT_CROSS_FOLDER "/aarch64/runtime.a")
GRAFT_EMBED(ArmProgram, GRAFT_CROSS_FOLDER "/aarch64/program.a")
GRAFT_EMBED(ArmLibc, GRAFT_CROSS_FOLDER "/aarch64/libc.so")
GRAFT_EMBED(ArmLibm, GRAFT_CROSS_FOLDER "/aarch64/libm.so")
GRAFT_EMBED(ArmLibpthread, GRAFT_CROSS_FOLDER "/aarch64/libpthread.so")
GRAFT_EMBED(WasmRuntime, GRAFT_CROSS_FOLDER "/wasm32/runtime.a")
GRAFT_EMBED(WasmModule, GRAFT_CROSS_FOLDER "/wasm32/module.a")

std::string_view RuntimeArchive(Target::Arch arch) {
  if (arch == kHostArch) return HostRuntime();
  if (arch == Target::Arch::kWasm32) return WasmRuntime();
  return arch == Target::Arch::kAArch64 ? ArmRuntime() : "";
}

std::string_view ProgramArchive(Target::Arch arch) {
  if (arch == kHostArch) return HostProgram();
  if (arch == Target::Arch::kWasm32) return WasmModule();
  return arch == Target::Arch::kAArch64 ? ArmProgram() : "";
}

std::array<std::string_view, 3> ArmStubLibraries() {
  return {ArmLibc(), ArmLibm(), ArmLibpthread()};
}

}  // namespace graft
