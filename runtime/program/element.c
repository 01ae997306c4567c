#include "runtime/program/element.h"

#include <math.h>
#include <string.h>

#if __BYTE_ORDER__ != __ORDER_LITTLE_ENDIAN__
#error "Graft's targets are little-endian"
#endif

/* What a narrow float does with its highest patterns. */
enum { kIeee, kNanAllOnes, kNanNegativeZero, kAllFinite };

typedef struct traits {
  char letter;
  uint8_t bits;
  bool raw;
  /* Of floats narrower than f32. */
  uint8_t mantissa_bits;
  uint8_t bias;
  uint8_t specials;
} traits;

static const traits kTraits[] = {
    [GRAFT_BOOL] = {'b', 1},
    [GRAFT_I8] = {'i', 8},
    [GRAFT_I16] = {'i', 16},
    [GRAFT_I32] = {'i', 32},
    [GRAFT_I64] = {'i', 64},
    [GRAFT_U8] = {'u', 8},
    [GRAFT_U16] = {'u', 16},
    [GRAFT_U32] = {'u', 32},
    [GRAFT_U64] = {'u', 64},
    [GRAFT_F16] = {'f', 16, false, 10, 15, kIeee},
    [GRAFT_BF16] = {'f', 16, true, 7, 127, kIeee},
    [GRAFT_F32] = {'f', 32},
    [GRAFT_F64] = {'f', 64},
    [GRAFT_C64] = {'c', 64},
    [GRAFT_C128] = {'c', 128},
    [GRAFT_I2] = {'i', 2, true},
    [GRAFT_I4] = {'i', 4, true},
    [GRAFT_U2] = {'u', 2, true},
    [GRAFT_U4] = {'u', 4, true},
    [GRAFT_F8E4M3FN] = {'f', 8, true, 3, 7, kNanAllOnes},
    [GRAFT_F8E4M3FNUZ] = {'f', 8, true, 3, 8, kNanNegativeZero},
    [GRAFT_F8E5M2] = {'f', 8, true, 2, 15, kIeee},
    [GRAFT_F8E5M2FNUZ] = {'f', 8, true, 2, 16, kNanNegativeZero},
    [GRAFT_F8E8M0] = {'f', 8, true, 0, 127, kNanAllOnes},
    [GRAFT_F4E2M1] = {'f', 4, true, 1, 1, kAllFinite},
    [GRAFT_STRING] = {'S', 64},
};

char graft_dtype_class(graft_dtype dtype) { return kTraits[dtype].letter; }
bool graft_dtype_is_raw(graft_dtype dtype) { return kTraits[dtype].raw; }
int graft_dtype_bits(graft_dtype dtype) { return kTraits[dtype].bits; }

graft_dtype graft_dtype_part(graft_dtype dtype) {
  return dtype == GRAFT_C64 ? GRAFT_F32 : dtype == GRAFT_C128 ? GRAFT_F64 : dtype;
}

static uint64_t all_bits(graft_dtype dtype) { return UINT64_MAX >> (64 - kTraits[dtype].bits); }

static uint64_t load_bits(graft_dtype dtype, const void* element) {
  uint64_t bits = 0;
  memcpy(&bits, element, graft_dtype_size(dtype));
  return bits & all_bits(dtype);
}

static void store_bits(graft_dtype dtype, uint64_t bits, void* element) {
  bits &= all_bits(dtype);
  memcpy(element, &bits, graft_dtype_size(dtype));
}

graft_integer graft_load_integer(graft_dtype dtype, const void* element) {
  const uint64_t bits = load_bits(dtype, element);
  const bool negative = kTraits[dtype].letter == 'i' && bits > all_bits(dtype) / 2;
  const graft_integer value = {negative, negative ? -bits & all_bits(dtype) : bits};
  return value;
}

bool graft_store_integer(graft_dtype dtype, graft_integer value, void* element) {
  uint64_t largest = value.negative ? 0 : all_bits(dtype);
  if (kTraits[dtype].letter == 'i') largest = all_bits(dtype) / 2 + value.negative;
  store_bits(dtype, value.negative ? -value.magnitude : value.magnitude, element);
  return value.magnitude <= largest;
}

/* The pattern of the largest finite value of a signed narrow float. */
static uint32_t largest_finite(const traits* format) {
  const uint32_t ones = (1u << (format->bits - 1)) - 1;
  if (format->specials == kIeee) return ones - (1u << format->mantissa_bits);
  return format->specials == kNanAllOnes ? ones - 1 : ones;
}

static double decode_narrow(const traits* format, uint32_t bits) {
  const uint32_t sign = 1u << (format->bits - 1);
  const uint32_t magnitude = bits & ~sign;
  const uint32_t one = 1u << format->mantissa_bits;
  const int exponent = (int)(magnitude / one);
  if (format->specials == kNanNegativeZero && bits == sign) return NAN;
  double value = ldexp(magnitude % one + (exponent > 0 ? one : 0),
                       (exponent > 0 ? exponent : 1) - format->bias - format->mantissa_bits);
  if (magnitude > largest_finite(format)) {
    value = format->specials == kIeee && magnitude % one == 0 ? INFINITY : NAN;
  }
  return bits & sign ? -value : value;
}

double graft_load_float(graft_dtype dtype, const void* element) {
  if (dtype == GRAFT_F64) {
    double value;
    memcpy(&value, element, sizeof value);
    return value;
  }
  if (dtype == GRAFT_F32) {
    float value;
    memcpy(&value, element, sizeof value);
    return value;
  }
  const uint32_t bits = (uint32_t)load_bits(dtype, element);
  if (dtype == GRAFT_F8E8M0) return bits == 0xFF ? NAN : ldexp(1, (int)bits - kTraits[dtype].bias);
  return decode_narrow(&kTraits[dtype], bits);
}

/* The pattern nearest to a finite `value` >= 0, ties to even, as if exponents had no end. */
static uint32_t round_magnitude(const traits* format, double value) {
  int exponent;
  frexp(value, &exponent);
  const int smallest = 1 - format->bias;
  exponent = value == 0 || exponent - 1 < smallest ? smallest : exponent - 1;
  const double steps = ldexp(value, format->mantissa_bits - exponent);
  uint32_t whole = (uint32_t)steps;
  if (steps - whole > 0.5 || (steps - whole == 0.5 && whole % 2 == 1)) ++whole;
  return ((uint32_t)(exponent - smallest) << format->mantissa_bits) + whole;
}

static bool encode_narrow(const traits* format, double value, uint32_t* bits) {
  const uint32_t sign = 1u << (format->bits - 1);
  const uint32_t largest = largest_finite(format);
  if (isnan(value)) {
    *bits = format->specials == kNanNegativeZero ? sign : largest + 1;
    if (format->specials == kIeee) *bits |= 1u << (format->mantissa_bits - 1);
    return format->specials != kAllFinite;
  }
  *bits = isinf(value) ? largest + 1 : round_magnitude(format, fabs(value));
  if (*bits > largest) {
    if (format->specials != kIeee) return false;
    *bits = largest + 1;
  }
  if (signbit(value) && (*bits != 0 || format->specials != kNanNegativeZero)) *bits |= sign;
  return true;
}

static bool encode_power_of_two(const traits* format, double value, uint32_t* bits) {
  *bits = 0xFF;
  if (isnan(value)) return true;
  if (value <= 0 || isinf(value)) return false;
  int exponent;
  const double fraction = frexp(value, &exponent);
  exponent += format->bias - (fraction < 0.75);
  *bits = exponent > 0 ? (uint32_t)exponent : 0;
  return *bits < 0xFF;
}

bool graft_store_float(graft_dtype dtype, double value, void* element) {
  if (dtype == GRAFT_F64) {
    memcpy(element, &value, sizeof value);
    return true;
  }
  if (dtype == GRAFT_F32) {
    const float narrowed = (float)value;
    memcpy(element, &narrowed, sizeof narrowed);
    return true;
  }
  uint32_t bits;
  const bool fits = dtype == GRAFT_F8E8M0 ? encode_power_of_two(&kTraits[dtype], value, &bits)
                                          : encode_narrow(&kTraits[dtype], value, &bits);
  store_bits(dtype, bits, element);
  return fits;
}
