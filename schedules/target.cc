#include "schedules/target.h"

#include "Halide.h"
#include "compiler/support/status_macros.h"

namespace graft {

absl::StatusOr<Target> ParseTarget(const std::string& name) {
  for (const auto& [suffix, gpu] : {std::pair(std::string("+cuda"), Target::Gpu::kCuda),
                                    std::pair(std::string("+opencl"), Target::Gpu::kOpenCl)}) {
    if (!name.ends_with(suffix)) continue;
    GRAFT_ASSIGN_OR_RETURN(Target target, ParseTarget(name.substr(0, name.size() - suffix.size())));
    if (target.gpu != Target::Gpu::kNone) return Unsupported("a target can have only one GPU");
    target.name = name;
    target.gpu = gpu;
    return target;
  }
  using Halide::Target;
  Target halide;
  if (name == "host") {
    halide = Halide::get_host_target();
  } else if (name == "x86-64-v2") {
    halide = Target("x86-64-linux-sse41");
  } else if (name == "x86-64-v3") {
    halide = Target("x86-64-linux-sse41-avx-avx2-f16c-fma");
  } else if (name == "x86-64-v4") {
    halide = Target("x86-64-linux-sse41-avx-avx2-f16c-fma-avx512-avx512_skylake");
  } else if (name == "aarch64") {
    halide = Target("arm-64-linux");
  } else {
    return Unsupported("unknown target \"", name,
                       "\"; the targets are host, x86-64-v2, x86-64-v3, x86-64-v4 and aarch64");
  }
  if (halide.os != Target::Linux || halide.bits != 64 ||
      (halide.arch != Target::X86 && halide.arch != Target::ARM)) {
    return Unsupported("the host is not x86-64 or AArch64 Linux");
  }

  graft::Target target;
  target.name = name;
  target.arch =
      halide.arch == Target::X86 ? graft::Target::Arch::kX86_64 : graft::Target::Arch::kAArch64;
  target.halide_target = halide.to_string();
  target.vector_bytes = halide.natural_vector_size<float>() * 4;
  target.vector_registers = halide.arch == Target::ARM || target.vector_bytes == 64 ? 32 : 16;
  target.has_multiply_add = halide.arch == Target::ARM || halide.has_feature(Target::FMA);
  return target;
}

}  // namespace graft
