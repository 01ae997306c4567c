// Tensor types, and tensors whose values are known.
#pragma once

#include <cstddef>
#include <cstdint>
#include <cstring>
#include <memory>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "compiler/ir/dim.h"
#include "compiler/ir/dtype.h"

namespace graft {

struct TensorType {
  DType dtype = DType::kF32;
  Shape shape;

  int rank() const { return static_cast<int>(shape.size()); }
  // As in `f32[1, n, 384]`, or `f32[]` for a scalar.
  std::string ToString() const;
  friend bool operator==(const TensorType&, const TensorType&) = default;
};

// Row-major elements with a fixed shape. Copies share their bytes, which must
// not change once a second copy exists.
class Tensor {
 public:
  Tensor() : Tensor(DType::kF32, {0}) {}
  // Filled with zero bytes. The caller has checked the element count.
  Tensor(DType dtype, Extents extents);
  // A view of bytes that `data` keeps alive, such as part of a mapped file.
  // They need not be aligned.
  Tensor(DType dtype, Extents extents, std::shared_ptr<const std::byte> data);

  // These convert each value to `dtype`.
  static Tensor FromDoubles(DType dtype, Extents extents, std::span<const double> values);
  static Tensor FromIntegers(DType dtype, Extents extents, std::span<const int64_t> values);
  static Tensor FromStrings(Extents extents, std::span<const std::string> values);

  DType dtype() const { return dtype_; }
  const Extents& extents() const { return extents_; }
  TensorType type() const { return {dtype_, ToShape(extents_)}; }
  int64_t element_count() const { return element_count_; }
  size_t byte_size() const { return static_cast<size_t>(element_count_) * ByteSize(dtype_); }

  const std::byte* data() const { return data_.get(); }
  std::byte* mutable_data() { return const_cast<std::byte*>(data_.get()); }
  // Whether no other tensor shares these bytes, and they may be written.
  bool is_unique() const { return owns_data_ && data_.use_count() == 1; }

  // Raw access, where T has the element's size.
  template <typename T>
  T Load(int64_t index) const {
    T value;
    std::memcpy(&value, data() + index * sizeof(T), sizeof(T));
    return value;
  }
  template <typename T>
  void Store(int64_t index, T value) {
    std::memcpy(mutable_data() + index * sizeof(T), &value, sizeof(T));
  }

  // Converting access. Complex elements give and take their real part.
  // Floats saturate into integers, and integers wrap into narrower ones.
  // A string reads as NaN or 0, and any number is stored as the empty string.
  double GetDouble(int64_t index) const;
  int64_t GetInteger(int64_t index) const;
  void SetDouble(int64_t index, double value);
  void SetInteger(int64_t index, int64_t value);

  // A string element is a number in a table that lasts as long as the process. Equal strings
  // have equal numbers, and 0 is the empty one, so elements copy and compare as bytes.
  std::string_view GetString(int64_t index) const;
  void SetString(int64_t index, std::string_view value);

  // The same bytes under another type of the same byte size.
  Tensor Reinterpreted(DType dtype, Extents extents) const;
  // Whether there are elements, and all have the same bytes.
  bool IsSplat() const;
  // Compares type, extents and bytes.
  friend bool operator==(const Tensor& a, const Tensor& b);

 private:
  DType dtype_;
  bool owns_data_;
  Extents extents_;
  int64_t element_count_;
  std::shared_ptr<const std::byte> data_;
};

}  // namespace graft
