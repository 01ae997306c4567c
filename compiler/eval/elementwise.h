// Scalar functions and conversions over runs of elements, which need not be aligned.
#pragma once

#include <array>
#include <complex>
#include <cstddef>
#include <cstdint>
#include <cstring>

#include "compiler/ir/scalar_function.h"
#include "compiler/ir/tensor.h"

namespace graft::eval {

template <typename T>
T Read(const std::byte* elements, int64_t index = 0) {
  T value;
  std::memcpy(&value, elements + index * sizeof(T), sizeof(T));
  return value;
}

template <typename T>
void Write(T value, std::byte* elements, int64_t index = 0) {
  std::memcpy(elements + index * sizeof(T), &value, sizeof(T));
}

// Unlike C's product, this one does not recover infinities from NaNs.
inline std::complex<double> Multiply(std::complex<double> a, std::complex<double> b) {
  return {a.real() * b.real() - a.imag() * b.imag(), a.real() * b.imag() + a.imag() * b.real()};
}

// As many as the function's arity.
using OperandRuns = std::array<const std::byte*, 3>;

// `dtype` is that of the last operand.
void ApplyToRun(ScalarFn fn, DType dtype, const OperandRuns& operands, std::byte* result,
                int64_t count);
void ConvertRun(DType from, const std::byte* source, DType to, std::byte* result, int64_t count);

Tensor Converted(const Tensor& x, DType to);

}  // namespace graft::eval
