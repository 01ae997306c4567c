// Sizes past which a model is refused. All are far above real models.
#pragma once

#include <cstdint>

namespace graft {

inline constexpr int kMaxRank = 32;
// Kernels index with 32 bits. Also the largest value of a symbolic dimension.
inline constexpr int64_t kMaxElements = (int64_t{1} << 31) - 1;
// Of trees, regions, calls and bracketed syntax.
inline constexpr int kMaxNesting = 128;
// In one function, with calls inlined.
inline constexpr int64_t kMaxOps = 4'000'000;
// Symbols and operators in the expression for one dimension.
inline constexpr int64_t kMaxDimComplexity = 4096;

}  // namespace graft
