#include "compiler/ir/dtype.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <limits>

namespace graft {
namespace {

using Specials = FloatFormat::Specials;

enum class Class : uint8_t { kBool, kSigned, kUnsigned, kFloat, kComplex, kString };

struct DTypeInfo {
  const char* name;
  Class kind;
  int bits;
  FloatFormat format = {};
};

constexpr std::array<DTypeInfo, kDTypeCount + 1> kDTypes = {{
    {"bool", Class::kBool, 1},
    {"i8", Class::kSigned, 8},
    {"i16", Class::kSigned, 16},
    {"i32", Class::kSigned, 32},
    {"i64", Class::kSigned, 64},
    {"u8", Class::kUnsigned, 8},
    {"u16", Class::kUnsigned, 16},
    {"u32", Class::kUnsigned, 32},
    {"u64", Class::kUnsigned, 64},
    {"f16", Class::kFloat, 16, {5, 10, 15, Specials::kIeee}},
    {"bf16", Class::kFloat, 16, {8, 7, 127, Specials::kIeee}},
    {"f32", Class::kFloat, 32, {8, 23, 127, Specials::kIeee}},
    {"f64", Class::kFloat, 64, {11, 52, 1023, Specials::kIeee}},
    {"c64", Class::kComplex, 64},
    {"c128", Class::kComplex, 128},
    {"i2", Class::kSigned, 2},
    {"i4", Class::kSigned, 4},
    {"u2", Class::kUnsigned, 2},
    {"u4", Class::kUnsigned, 4},
    {"f8e4m3fn", Class::kFloat, 8, {4, 3, 7, Specials::kNanAllOnes}},
    {"f8e4m3fnuz", Class::kFloat, 8, {4, 3, 8, Specials::kNanNegativeZero}},
    {"f8e5m2", Class::kFloat, 8, {5, 2, 15, Specials::kIeee}},
    {"f8e5m2fnuz", Class::kFloat, 8, {5, 2, 16, Specials::kNanNegativeZero}},
    {"f8e8m0", Class::kFloat, 8, {8, 0, 127, Specials::kNanAllOnes, false}},
    {"f4e2m1", Class::kFloat, 4, {2, 1, 1, Specials::kNone}},
    {"string", Class::kString, 64},
}};

const DTypeInfo& Info(DType dtype) { return kDTypes[static_cast<int>(dtype)]; }

// The value of a finite pattern with its sign bit clear.
double Magnitude(const FloatFormat& format, uint32_t bits) {
  const int exponent = static_cast<int>(bits >> format.mantissa_bits);
  const uint32_t implicit_one = 1U << format.mantissa_bits;
  const uint32_t mantissa = bits & (implicit_one - 1);
  const int scale = -format.bias - format.mantissa_bits;
  if (exponent == 0 && format.has_sign) return std::ldexp(mantissa, 1 + scale);
  return std::ldexp(mantissa | implicit_one, exponent + scale);
}

}  // namespace

std::string DTypeName(DType dtype) { return Info(dtype).name; }

std::optional<DType> ParseDType(std::string_view name) {
  for (size_t i = 0; i < kDTypes.size(); ++i) {
    if (name == kDTypes[i].name) return static_cast<DType>(i);
  }
  return std::nullopt;
}

int BitWidth(DType dtype) { return Info(dtype).bits; }
int ByteSize(DType dtype) { return (BitWidth(dtype) + 7) / 8; }

bool IsSigned(DType dtype) { return Info(dtype).kind == Class::kSigned; }
bool IsUnsigned(DType dtype) { return Info(dtype).kind == Class::kUnsigned; }
bool IsInteger(DType dtype) { return IsSigned(dtype) || IsUnsigned(dtype); }
bool IsFloat(DType dtype) { return Info(dtype).kind == Class::kFloat; }
bool IsComplex(DType dtype) { return Info(dtype).kind == Class::kComplex; }
bool IsNarrowFloat(DType dtype) { return IsFloat(dtype) && BitWidth(dtype) < 32; }

DType RealPartType(DType dtype) {
  if (!IsComplex(dtype)) return dtype;
  return dtype == DType::kC64 ? DType::kF32 : DType::kF64;
}

DType ComplexType(DType part) { return part == DType::kF64 ? DType::kC128 : DType::kC64; }

DType UnsignedType(int bits) {
  return bits <= 8 ? DType::kU8 : bits == 16 ? DType::kU16 : bits == 32 ? DType::kU32 : DType::kU64;
}

DType SignedType(int bits) {
  return bits <= 8 ? DType::kI8 : bits == 16 ? DType::kI16 : bits == 32 ? DType::kI32 : DType::kI64;
}

int64_t IntegerMin(DType dtype) {
  return IsSigned(dtype) ? -static_cast<int64_t>(IntegerMax(dtype)) - 1 : 0;
}

uint64_t IntegerMax(DType dtype) {
  return std::numeric_limits<uint64_t>::max() >> (64 - BitWidth(dtype) + (IsSigned(dtype) ? 1 : 0));
}

FloatFormat FormatOf(DType float_type) { return Info(RealPartType(float_type)).format; }

uint32_t FloatFormat::LargestFiniteBits() const {
  const uint32_t all_ones = (1U << (exponent_bits + mantissa_bits)) - 1;
  if (specials == Specials::kIeee) return all_ones - (1U << mantissa_bits);
  return specials == Specials::kNanAllOnes ? all_ones - 1 : all_ones;
}

double LargestFinite(DType float_type) {
  if (RealPartType(float_type) == DType::kF64) return std::numeric_limits<double>::max();
  const FloatFormat format = FormatOf(float_type);
  return Magnitude(format, format.LargestFiniteBits());
}

uint16_t EncodeNarrowFloat(DType dtype, double value) {
  const FloatFormat format = FormatOf(dtype);
  const uint32_t sign_bit = 1U << (format.exponent_bits + format.mantissa_bits);
  const uint32_t largest = format.LargestFiniteBits();
  const uint32_t sign = format.has_sign && std::signbit(value) ? sign_bit : 0;
  const bool has_one_zero = format.specials == Specials::kNanNegativeZero;

  if (std::isnan(value) || (!format.has_sign && value <= 0)) {
    if (format.specials == Specials::kIeee) {
      return sign | (largest + 1) | (1U << (format.mantissa_bits - 1));
    }
    if (format.specials == Specials::kNone) return sign ^ sign_bit;
    return has_one_zero ? sign_bit : sign | (largest + 1);
  }

  double pattern = 0;
  if (std::isinf(value)) {
    pattern = largest + 1;
  } else if (value != 0) {
    const int lowest_exponent = (format.has_sign ? 1 : 0) - format.bias;
    const int exponent = std::max(std::ilogb(value), lowest_exponent);
    // A mantissa that rounds up to the next power of two carries into the exponent.
    const double steps =
        std::nearbyint(std::ldexp(std::abs(value), format.mantissa_bits - exponent));
    pattern = std::max(0.0, std::ldexp(exponent + format.bias - 1, format.mantissa_bits) + steps);
  }
  if (pattern > largest) {
    if (has_one_zero) return sign_bit;
    return sign | (format.specials == Specials::kNone ? largest : largest + 1);
  }
  if (pattern == 0 && has_one_zero) return 0;
  return sign | static_cast<uint32_t>(pattern);
}

float DecodeNarrowFloat(DType dtype, uint16_t bits) {
  const FloatFormat format = FormatOf(dtype);
  const uint32_t sign_bit = 1U << (format.exponent_bits + format.mantissa_bits);
  const uint32_t largest = format.LargestFiniteBits();
  const uint32_t magnitude = bits & (sign_bit - 1);
  const bool negative = format.has_sign && (bits & sign_bit) != 0;
  float value = std::numeric_limits<float>::quiet_NaN();
  if (format.specials == Specials::kNanNegativeZero && negative && magnitude == 0) return value;
  if (magnitude <= largest) {
    value = static_cast<float>(Magnitude(format, magnitude));
  } else if (format.specials == Specials::kIeee && magnitude == largest + 1) {
    value = std::numeric_limits<float>::infinity();
  }
  return negative ? -value : value;
}

}  // namespace graft
