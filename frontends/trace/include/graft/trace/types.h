// Element types, sizes, and errors.
#pragma once

#include <compare>
#include <complex>
#include <concepts>
#include <cstdint>
#include <initializer_list>
#include <iosfwd>
#include <memory>
#include <source_location>
#include <stdexcept>
#include <string>
#include <type_traits>
#include <utility>
#include <vector>

namespace graft::trace {

namespace detail {
struct Access;
}  // namespace detail

// What every function of this library throws. The tensors involved stay as they were.
class Error : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

// The caller's source line, for messages. It fills itself in.
using Location = std::source_location;

// The values equal those of the runtime's graft_dtype.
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
  kString,
};
using enum DType;

// "f32", "bool", ...
std::string ToString(DType dtype);
std::ostream& operator<<(std::ostream& out, DType dtype);

template <typename T>
concept Arithmetic = std::is_arithmetic_v<T> && !std::same_as<T, char> && sizeof(T) <= 8;

// The C++ types that tensors are made from and read into.
template <typename T>
concept Element = Arithmetic<T> || std::same_as<T, std::complex<float>> ||
                  std::same_as<T, std::complex<double>> || std::same_as<T, std::string> ||
                  std::same_as<T, const char*>;

template <Element T>
constexpr DType DTypeOf() {
  if constexpr (std::same_as<T, bool>) {
    return kBool;
  } else if constexpr (std::signed_integral<T>) {
    return sizeof(T) == 1 ? kI8 : sizeof(T) == 2 ? kI16 : sizeof(T) == 4 ? kI32 : kI64;
  } else if constexpr (std::unsigned_integral<T>) {
    return sizeof(T) == 1 ? kU8 : sizeof(T) == 2 ? kU16 : sizeof(T) == 4 ? kU32 : kU64;
  } else if constexpr (std::floating_point<T>) {
    return sizeof(T) == 4 ? kF32 : kF64;
  } else if constexpr (std::convertible_to<T, std::complex<double>>) {
    return sizeof(T) == 8 ? kC64 : kC128;
  } else {
    return kString;
  }
}

// A C++ number, which becomes whatever element type it meets if that can hold it.
// Alone it keeps its own type, except that a double becomes an f32.
class Number {
 public:
  template <Arithmetic T>
  Number(T value)  // NOLINT: implicit by design.
      : dtype_(std::floating_point<T> ? kF32 : DTypeOf<T>()), real_(static_cast<double>(value)) {
    if constexpr (std::integral<T>) integer_ = static_cast<int64_t>(value);
  }
  DType dtype() const { return dtype_; }

 private:
  friend struct detail::Access;
  DType dtype_;
  double real_;
  int64_t integer_ = 0;
};

// The size of an axis: an integer, or an expression over named sizes. Those belong to the
// arguments of an exported function, and to a batch that may be partial.
class Size {
 public:
  Size() = default;
  template <std::integral T>
  Size(T value) : value_(static_cast<int64_t>(value)) {}  // NOLINT: integers are sizes.
  // A size that each call of an exported function chooses. `name` is an identifier.
  static Size Named(const std::string& name);

  bool is_fixed() const { return expression_ == nullptr; }
  // Throws unless the size is fixed.
  int64_t value() const;
  std::string ToString() const;

  friend Size operator+(const Size& a, const Size& b);
  friend Size operator-(const Size& a, const Size& b);
  friend Size operator*(const Size& a, const Size& b);
  // Rounds down.
  friend Size operator/(const Size& a, const Size& b);
  // Whether the two are equal in every call.
  friend bool operator==(const Size& a, const Size& b);
  friend std::strong_ordering operator<=>(const Size& a, const Size& b) {
    return a.value() <=> b.value();
  }
  friend std::ostream& operator<<(std::ostream& out, const Size& size);

 private:
  friend struct detail::Access;
  int64_t value_ = 0;
  std::shared_ptr<const void> expression_;
};

using Shape = std::vector<Size>;

// One integer or several: `1`, `{0, 2}`, or a vector. `{}` asks for the op's default.
class Integers {
 public:
  Integers() = default;
  template <std::integral T>
  Integers(T value) : Integers({static_cast<int64_t>(value)}) {}  // NOLINT: implicit by design.
  Integers(std::initializer_list<int64_t> values) : values_(values), is_default_(false) {}
  template <std::integral T>
  Integers(const std::vector<T>& values)  // NOLINT
      : values_(values.begin(), values.end()), is_default_(false) {}

  const std::vector<int64_t>& values() const { return values_; }
  bool is_default() const { return is_default_; }

 private:
  std::vector<int64_t> values_;
  bool is_default_ = true;
};

// Negative axes count from the end, here and wherever an axis is an int.
using Axes = Integers;

}  // namespace graft::trace
