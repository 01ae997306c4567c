// Element types.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

namespace graft {

// The values equal those of the runtime's graft_dtype, so new types go last.
// An element takes a whole number of bytes. Types narrower than a byte sit in
// its low bits with the others clear. A bool is the byte 0 or 1.
enum class DType : uint8_t {
  kBool,
  kI8,
  kI16,
  kI32,
  kI64,
  kU8,
  kU16,
  kU32,
  kU64,
  kF16,
  kBF16,
  kF32,
  kF64,
  kC64,
  kC128,
  kI2,
  kI4,
  kU2,
  kU4,
  kF8E4M3FN,
  kF8E4M3FNUZ,
  kF8E5M2,
  kF8E5M2FNUZ,
  kF8E8M0,
  kF4E2M1,
  // Any bytes. Strings move, and compare with equal and not_equal; no op makes a new one.
  kString,
};
// Of the types that ops compute with, which are all but kString.
inline constexpr int kDTypeCount = static_cast<int>(DType::kString);

// The spelling in `.graft` text and in messages: "f32", "bool", "f8e4m3fn".
std::string DTypeName(DType dtype);
std::optional<DType> ParseDType(std::string_view name);

int BitWidth(DType dtype);
int ByteSize(DType dtype);

bool IsSigned(DType dtype);    // A signed integer.
bool IsUnsigned(DType dtype);  // An unsigned integer; not bool.
bool IsInteger(DType dtype);
bool IsFloat(DType dtype);  // A real floating-point type.
bool IsComplex(DType dtype);
// A float narrower than f32. Ops on one compute in f32 and round the result.
bool IsNarrowFloat(DType dtype);

// f32 for c64, f64 for c128, and any other type itself.
DType RealPartType(DType dtype);
// c128 for f64, otherwise c64.
DType ComplexType(DType part);
// The unsigned type of 8, 16, 32 or 64 bits.
DType UnsignedType(int bits);
DType SignedType(int bits);

// The range of an integer type.
int64_t IntegerMin(DType dtype);
uint64_t IntegerMax(DType dtype);

// How a float type spends its bits.
struct FloatFormat {
  enum class Specials : uint8_t {
    kIeee,             // The top exponent holds infinities and NaNs.
    kNanAllOnes,       // No infinity; all ones after the sign is NaN.
    kNanNegativeZero,  // No infinity; the pattern of -0 is NaN.
    kNone,             // Every pattern is finite.
  };
  int exponent_bits;
  int mantissa_bits;
  int bias;
  Specials specials;
  // False for f8e8m0, which holds only powers of two, and no zero.
  bool has_sign = true;

  // The pattern of the largest finite value, in a type of at most 32 bits.
  uint32_t LargestFiniteBits() const;
};
FloatFormat FormatOf(DType float_type);
double LargestFinite(DType float_type);

// Rounds to a narrow float, ties to even. What overflows becomes infinity, or
// NaN in a type without one, or the largest value in a type with neither.
uint16_t EncodeNarrowFloat(DType dtype, double value);
float DecodeNarrowFloat(DType dtype, uint16_t bits);

}  // namespace graft
