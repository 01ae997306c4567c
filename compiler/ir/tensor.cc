#include "compiler/ir/tensor.h"

#include <algorithm>
#include <cmath>
#include <deque>
#include <mutex>
#include <unordered_map>
#include <utility>

namespace graft {
namespace {

int64_t CountOf(const Extents& extents) { return ElementCount(ToShape(extents)).constant(); }

int64_t SaturateToInteger(DType dtype, double value) {
  if (std::isnan(value)) return 0;
  if (value <= static_cast<double>(IntegerMin(dtype))) return IntegerMin(dtype);
  if (value >= static_cast<double>(IntegerMax(dtype))) {
    return static_cast<int64_t>(IntegerMax(dtype));
  }
  return IsSigned(dtype) ? static_cast<int64_t>(value)
                         : static_cast<int64_t>(static_cast<uint64_t>(value));
}

class StringTable {
 public:
  // Never destroyed, since tensors with static storage may outlive it otherwise.
  static StringTable& Get() {
    static auto* const table = new StringTable;
    return *table;
  }

  uint64_t NumberOf(std::string_view text) {
    const std::lock_guard lock(mutex_);
    if (const auto known = numbers_.find(text); known != numbers_.end()) return known->second;
    const uint64_t number = strings_.size();
    numbers_.emplace(strings_.emplace_back(text), number);
    return number;
  }

  std::string_view TextOf(uint64_t number) {
    const std::lock_guard lock(mutex_);
    return strings_[number < strings_.size() ? number : 0];
  }

 private:
  StringTable() { NumberOf(""); }

  std::mutex mutex_;
  std::deque<std::string> strings_;
  std::unordered_map<std::string_view, uint64_t> numbers_;
};

}  // namespace

std::string TensorType::ToString() const { return DTypeName(dtype) + graft::ToString(shape); }

Tensor::Tensor(DType dtype, Extents extents) : Tensor(dtype, std::move(extents), nullptr) {
  owns_data_ = true;
  data_.reset(new std::byte[std::max<size_t>(byte_size(), 1)](),
              std::default_delete<std::byte[]>());
}

Tensor::Tensor(DType dtype, Extents extents, std::shared_ptr<const std::byte> data)
    : dtype_(dtype),
      owns_data_(false),
      extents_(std::move(extents)),
      element_count_(CountOf(extents_)),
      data_(std::move(data)) {}

Tensor Tensor::FromDoubles(DType dtype, Extents extents, std::span<const double> values) {
  Tensor tensor(dtype, std::move(extents));
  const int64_t count = std::min<int64_t>(tensor.element_count(), std::ssize(values));
  for (int64_t i = 0; i < count; ++i) tensor.SetDouble(i, values[i]);
  return tensor;
}

Tensor Tensor::FromIntegers(DType dtype, Extents extents, std::span<const int64_t> values) {
  Tensor tensor(dtype, std::move(extents));
  const int64_t count = std::min<int64_t>(tensor.element_count(), std::ssize(values));
  for (int64_t i = 0; i < count; ++i) tensor.SetInteger(i, values[i]);
  return tensor;
}

Tensor Tensor::FromStrings(Extents extents, std::span<const std::string> values) {
  Tensor tensor(DType::kString, std::move(extents));
  const int64_t count = std::min<int64_t>(tensor.element_count(), std::ssize(values));
  for (int64_t i = 0; i < count; ++i) tensor.SetString(i, values[i]);
  return tensor;
}

std::string_view Tensor::GetString(int64_t index) const {
  return StringTable::Get().TextOf(Load<uint64_t>(index));
}

void Tensor::SetString(int64_t index, std::string_view value) {
  Store(index, StringTable::Get().NumberOf(value));
}

double Tensor::GetDouble(int64_t index) const {
  switch (dtype_) {
    case DType::kF32:
      return Load<float>(index);
    case DType::kF64:
      return Load<double>(index);
    case DType::kC64:
      return Load<float>(2 * index);
    case DType::kC128:
      return Load<double>(2 * index);
    case DType::kString:
      return std::nan("");
    case DType::kU64:
      return static_cast<double>(Load<uint64_t>(index));
    default:
      if (!IsFloat(dtype_)) return static_cast<double>(GetInteger(index));
      return DecodeNarrowFloat(
          dtype_, ByteSize(dtype_) == 2 ? Load<uint16_t>(index) : Load<uint8_t>(index));
  }
}

int64_t Tensor::GetInteger(int64_t index) const {
  if (dtype_ == DType::kBool) return Load<uint8_t>(index) != 0 ? 1 : 0;
  if (!IsInteger(dtype_)) return SaturateToInteger(DType::kI64, GetDouble(index));
  uint64_t bits = 0;
  std::memcpy(&bits, data() + index * ByteSize(dtype_), ByteSize(dtype_));
  const int unused = 64 - BitWidth(dtype_);
  bits <<= unused;
  return IsSigned(dtype_) ? static_cast<int64_t>(bits) >> unused
                          : static_cast<int64_t>(bits >> unused);
}

void Tensor::SetDouble(int64_t index, double value) {
  switch (dtype_) {
    case DType::kBool:
      return Store<uint8_t>(index, value != 0 ? 1 : 0);
    case DType::kString:
      return Store<uint64_t>(index, 0);
    case DType::kF32:
      return Store(index, static_cast<float>(value));
    case DType::kF64:
      return Store(index, value);
    case DType::kC64:
      Store(2 * index, static_cast<float>(value));
      return Store(2 * index + 1, 0.0F);
    case DType::kC128:
      Store(2 * index, value);
      return Store(2 * index + 1, 0.0);
    default:
      if (IsInteger(dtype_)) return SetInteger(index, SaturateToInteger(dtype_, value));
      const uint16_t bits = EncodeNarrowFloat(dtype_, value);
      std::memcpy(mutable_data() + index * ByteSize(dtype_), &bits, ByteSize(dtype_));
  }
}

void Tensor::SetInteger(int64_t index, int64_t value) {
  // Going through double would round twice.
  if (dtype_ == DType::kF32) return Store(index, static_cast<float>(value));
  if (!IsInteger(dtype_)) return SetDouble(index, static_cast<double>(value));
  const int unused = 64 - BitWidth(dtype_);
  const uint64_t bits = static_cast<uint64_t>(value) << unused >> unused;
  std::memcpy(mutable_data() + index * ByteSize(dtype_), &bits, ByteSize(dtype_));
}

Tensor Tensor::Reinterpreted(DType dtype, Extents extents) const {
  Tensor view(dtype, std::move(extents), data_);
  view.owns_data_ = owns_data_;
  return view;
}

bool Tensor::IsSplat() const {
  const size_t size = ByteSize(dtype_);
  return element_count_ > 0 && std::memcmp(data(), data() + size, byte_size() - size) == 0;
}

bool operator==(const Tensor& a, const Tensor& b) {
  return a.dtype_ == b.dtype_ && a.extents_ == b.extents_ &&
         (a.data() == b.data() || a.element_count_ == 0 ||
          std::memcmp(a.data(), b.data(), a.byte_size()) == 0);
}

}  // namespace graft
