// Lazy tensors, and the operations that they record.
#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <initializer_list>
#include <iosfwd>
#include <memory>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "graft/trace/types.h"

namespace graft::trace {

namespace detail {
struct Node;
}  // namespace detail

class Index;
class Operand;
class Operation;

// Refers to a value, which is concrete or else a result of an operation that has not run.
// Copies are cheap, and any thread may use or drop one. Nothing here computes anything.
class Handle {
 public:
  // Refers to nothing. Asking such a handle about its value throws.
  Handle() = default;
  Handle(const Handle& other) noexcept : Handle(other.node_, other.index_, other.is_live_) {}
  Handle(Handle&& other) noexcept { Swap(other); }
  Handle& operator=(Handle other) noexcept {
    Swap(other);
    return *this;
  }
  ~Handle();

  bool is_null() const { return node_ == nullptr; }
  // Whether the two refer to the same result of one operation, or to one concrete value.
  bool Is(const Handle& other) const { return node_ == other.node_ && index_ == other.index_; }

  DType dtype() const;
  const Shape& shape() const;
  int rank() const { return static_cast<int>(shape().size()); }
  const Size& dim(int axis, Location where = Location::current()) const;
  // The number of elements.
  Size size() const;
  // As in `f32[2, 3]`.
  const std::string& type() const;

  // A concrete value is a constant of the traces that use it, unless it is materialized,
  // which makes it an input. A result becomes materialized once it has been computed.
  bool is_concrete() const;
  bool is_materialized() const;
  bool is_symbolic() const { return !is_concrete(); }
  // A Tensor is live. The handles that an operation has to its operands are not.
  bool is_live() const { return is_live_; }
  // None for a concrete handle.
  std::optional<Operation> operation() const;
  int result_index() const { return index_; }

  // `0.0` for a constant, and `0.0*` if materialized.
  // `%0.2` for result 2 of operation 0, and `%0.2*` if live.
  std::string ToString() const;

 private:
  friend struct detail::Access;
  friend class Tensor;
  Handle(detail::Node* node, int index, bool is_live) noexcept;
  void Swap(Handle& other) noexcept {
    std::swap(node_, other.node_);
    std::swap(index_, other.index_);
    std::swap(is_live_, other.is_live_);
  }

  detail::Node* node_ = nullptr;
  int index_ = 0;
  bool is_live_ = false;
};

// A recorded op. Holding one does not count as a handle to it.
class Operation {
 public:
  Operation(const Operation& other) noexcept;
  Operation& operator=(Operation other) noexcept {
    std::swap(node_, other.node_);
    return *this;
  }
  ~Operation();

  // Each thread numbers its operations from 0.
  int64_t id() const;
  std::string name() const;
  Location location() const;
  // Whether a live handle refers to one of its results.
  bool is_live() const;
  // These handles are not live. An operation lets go of its operands once it has run.
  std::vector<Handle> operands() const;
  std::vector<Handle> results() const;
  // As in `%1 = add(%0.0, 2.0)`.
  std::string ToString() const;

  friend bool operator==(const Operation&, const Operation&) = default;

 private:
  friend struct detail::Access;
  // Takes over a reference.
  explicit Operation(detail::Node* node) : node_(node) {}

  detail::Node* node_;
};

// These visit, oldest first, the operations that the calling thread recorded and that have
// not run: all that still have handles, or only the live ones.
void ForEachOperation(const std::function<void(const Operation&)>& visit);
void ForEachLiveOperation(const std::function<void(const Operation&)>& visit);

// A live handle. The value never changes: ops give new tensors.
class Tensor : public Handle {
 public:
  Tensor() = default;
  explicit Tensor(const Handle& handle) : Handle(handle.node_, handle.index_, true) {}

  // A scalar is a constant.
  template <Arithmetic T>
  Tensor(T value) : Tensor(value, Number(value).dtype()) {}  // NOLINT: implicit by design.
  Tensor(Number value, DType dtype, Location where = Location::current());
  explicit Tensor(const std::string& text);

  // Lists are copied, and are inputs. They fill `shape` row by row; by default it has one axis.
  // Doubles in braces become f32, like a lone one.
  template <Element T>
  Tensor(std::initializer_list<T> values, const std::optional<Shape>& shape = std::nullopt,
         Location where = Location::current())
      : Tensor(FromList<std::conditional_t<std::same_as<T, double>, float, T>>(values, shape,
                                                                               where)) {}
  template <Element T>
  Tensor(std::initializer_list<T> values, std::initializer_list<Size> shape,
         Location where = Location::current())
      : Tensor(values, std::optional(Shape(shape)), where) {}
  template <typename List>
    requires Element<typename List::value_type>
  explicit Tensor(const List& values, Location where = Location::current())
      : Tensor(FromList<typename List::value_type>(values, std::nullopt, where)) {}
  template <typename List>
    requires Element<typename List::value_type>
  Tensor(const List& values, const Shape& shape, Location where = Location::current())
      : Tensor(FromList<typename List::value_type>(values, shape, where)) {}
  // Little-endian elements of any numeric type. One narrower than a byte takes a byte.
  static Tensor FromBytes(DType dtype, const Shape& shape, const void* data, size_t byte_count,
                          Location where = Location::current());

  // These run what is pending, and convert the elements to T as Convert does.
  template <Element T>
  std::vector<T> ToVector(Location where = Location::current()) const {
    static_assert(!std::is_pointer_v<T>, "read strings as std::string");
    if constexpr (std::same_as<T, std::string>) {
      return ReadStrings(where);
    } else {
      const auto [bytes, count] = Read(DTypeOf<T>(), where);
      const T* first = static_cast<const T*>(bytes.get());
      return std::vector<T>(first, first + count);
    }
  }
  // The only element.
  template <Element T>
  T item(Location where = Location::current()) const {
    CheckSingle(where);
    return ToVector<T>(where)[0];
  }
  // The elements as FromBytes takes them.
  std::vector<std::byte> ToBytes(Location where = Location::current()) const;

  // As in NumPy: `x[-1]`, `x[Slice{1, 4}]`, `x[{kEllipsis, 0, kNewAxis}]`, `x[indices]`.
  Tensor operator[](const Index& index) const;
  Tensor operator[](std::initializer_list<Index> indices) const;

  Tensor& operator+=(Operand other);
  Tensor& operator-=(Operand other);
  Tensor& operator*=(Operand other);
  Tensor& operator/=(Operand other);

  // Runs what is pending, and prints the type and elements, with `...` for most of a large tensor.
  friend std::ostream& operator<<(std::ostream& out, const Tensor& tensor);

 private:
  template <typename T, typename List>
  static Tensor FromList(const List& values, const std::optional<Shape>& given, Location where) {
    const Shape shape = given ? *given : Shape{values.size()};
    if constexpr (DTypeOf<T>() == kString) {
      return FromStrings({values.begin(), values.end()}, shape, where);
    } else {
      using Stored = std::conditional_t<std::same_as<T, bool>, uint8_t, T>;
      const std::vector<Stored> stored(values.begin(), values.end());
      return FromBytes(DTypeOf<T>(), shape, stored.data(), stored.size() * sizeof(Stored), where);
    }
  }
  static Tensor FromStrings(const std::vector<std::string>& values, const Shape& shape,
                            Location where);
  std::pair<std::shared_ptr<const void>, size_t> Read(DType as, Location where) const;
  std::vector<std::string> ReadStrings(Location where) const;
  void CheckSingle(Location where) const;
};

namespace detail {
const Tensor& CheckDType(const Tensor& tensor, DType dtype, Location where);
}  // namespace detail

// A tensor whose element type is part of its C++ type. Any Tensor converts to one, with a check.
template <DType kElementType>
class TensorOf : public Tensor {
 public:
  static constexpr DType kDType = kElementType;

  TensorOf() = default;
  TensorOf(const Tensor& tensor, Location where = Location::current())  // NOLINT: by design.
      : Tensor(detail::CheckDType(tensor, kDType, where)) {}
  template <Arithmetic T>
  TensorOf(T value, Location where = Location::current())  // NOLINT
      : Tensor(value, kDType, where) {}
};

// How an op takes a tensor, or a number that adopts the other operands' element type.
// It notes the caller's line, and must not outlast the call.
class Operand {
 public:
  Operand(const Tensor& tensor, Location where = Location::current())  // NOLINT: by design.
      : tensor_(&tensor), where_(where) {}
  template <Arithmetic T>
  Operand(T number, Location where = Location::current())  // NOLINT
      : number_(number), where_(where) {}

  // Null for a number.
  const Tensor* tensor() const { return tensor_; }
  Number number() const { return number_; }
  Location where() const { return where_; }

 private:
  const Tensor* tensor_ = nullptr;
  Number number_ = 0;
  Location where_;
};

// Python's start:stop:step. Ends may be negative, and are clamped.
struct Slice {
  std::optional<Size> start = std::nullopt;
  std::optional<Size> stop = std::nullopt;
  int64_t step = 1;
};

enum class IndexMark : uint8_t { kNewAxis, kEllipsis };
using enum IndexMark;

// What one axis is indexed by. A tensor of integers puts its own axes in that axis's place,
// and at most one in a subscript has any. An index out of range is an error.
class Index {
 public:
  // NOLINTBEGIN: implicit by design.
  template <std::convertible_to<Size> T>
  Index(const T& position, Location where = Location::current())
      : position_(position), where_(where) {}
  Index(Slice slice, Location where = Location::current())
      : slice_(std::move(slice)), where_(where) {}
  Index(const Tensor& positions, Location where = Location::current())
      : positions_(positions), where_(where) {}
  Index(IndexMark mark, Location where = Location::current()) : mark_(mark), where_(where) {}
  // NOLINTEND

 private:
  friend struct detail::Access;
  std::optional<Size> position_;
  std::optional<Slice> slice_;
  std::optional<IndexMark> mark_;
  Tensor positions_;
  Location where_;
};

}  // namespace graft::trace
