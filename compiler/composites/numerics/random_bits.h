// Counter-based generators of random bits.
#pragma once

#include <array>

#include "compiler/ir/graph.h"

namespace graft {

// Threefry-2x32 with 20 rounds, as in JAX. All four are u32, and broadcast together.
std::array<Value, 2> Threefry2x32(const std::array<Value, 2>& key,
                                  const std::array<Value, 2>& counter);

// Philox-4x32 with 10 rounds. All six are u32, and broadcast together.
std::array<Value, 4> Philox4x32(std::array<Value, 2> key, std::array<Value, 4> counter);

// The low and high u32 words of a u64 tensor, and back.
std::array<Value, 2> SplitWords(Value x);
Value JoinWords(const std::array<Value, 2>& words);

enum class BitGenerator : uint8_t { kThreefry, kPhilox };

struct RandomBits {
  Value state;
  Value bits;
};
// The stream of XLA's RngBitGenerator. `state` is a u64 key followed by a u64 counter,
// which for Philox may have two words. `type` holds integers of 8 to 64 bits.
RandomBits GenerateBits(BitGenerator generator, Value state, const TensorType& type);

}  // namespace graft
