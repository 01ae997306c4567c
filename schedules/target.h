// The machine that code is generated for.
#pragma once

#include <cstdint>
#include <string>

#include "absl/status/statusor.h"

namespace graft {

struct Target {
  enum class Arch : uint8_t { kX86_64, kAArch64, kWasm32 };
  enum class Gpu : uint8_t { kNone, kCuda, kOpenCl };
  enum class Precision : uint8_t { kF32, kBF16 };

  std::string name;  // As given to --target.
  Arch arch = Arch::kX86_64;
  std::string halide_target;
  int vector_bytes = 16;
  int vector_registers = 16;
  bool has_multiply_add = false;
  // Instructions that add products of bf16 pairs to f32 sums, and of byte quads to i32 sums.
  bool has_bf16_products = false;
  bool has_byte_products = false;
  Gpu gpu = Gpu::kNone;
  // What the f32 operands of contractions are rounded to.
  Precision precision = Precision::kF32;

  int pointer_bytes() const { return arch == Arch::kWasm32 ? 4 : 8; }

  // For LLVM. Code outside kernels uses only the architecture's baseline.
  std::string triple() const {
    return arch == Arch::kX86_64 ? "x86_64-unknown-linux-gnu" : "aarch64-unknown-linux-gnu";
  }
};

// `name` is host, x86-64-v2, x86-64-v3, x86-64-v4 or aarch64.
absl::StatusOr<Target> ParseTarget(const std::string& name);

}  // namespace graft
