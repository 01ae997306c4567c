// Short spellings for creating primitives. Each uses its operands' builder, and
// reports errors through it. None adds an op that would do nothing.
#pragma once

#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "compiler/ir/builder.h"

namespace graft {

// Constants.

Value Constant(Builder& builder, Tensor value);
Value Scalar(Builder& builder, DType dtype, double value);
Value IntegerScalar(Builder& builder, DType dtype, int64_t value);
// A scalar of `like`'s element type.
Value ScalarLike(Value like, double value);
Value Full(Builder& builder, const TensorType& type, double value);
// The value that leaves an accumulator of a simple combiner unchanged.
Tensor IdentityTensor(ScalarFn combiner, DType dtype);
Value IdentityOf(Builder& builder, ScalarFn combiner, DType dtype);
Value Iota(Builder& builder, const TensorType& type, int axis);
Value DimValue(Builder& builder, const Dim& dim, DType dtype = DType::kI64);
// A dimension whose size is the run-time value of an integer scalar.
Dim BindDim(Value size, const std::string& stem, std::optional<Dim> bound = std::nullopt);

// Elementwise ops. Operands broadcast as in NumPy, where only the constant 1
// stretches: symbolic dimensions that meet must be equal at run time.

Shape BroadcastShapes(Builder& builder, const Shape& a, const Shape& b);
Value Apply(ScalarFn fn, Values operands);
Value Convert(Value x, DType to);
Value Bitcast(Value x, DType to);

// An operand that may also be a number, which takes the other operand's type.
class Operand {
 public:
  Operand(Value value) : value_(value) {}      // NOLINT: implicit by design.
  Operand(double number) : number_(number) {}  // NOLINT
  Value value() const { return value_; }
  Value TypedLike(Value other) const { return value_ ? value_ : ScalarLike(other, number_); }

 private:
  Value value_;
  double number_ = 0;
};

// At least one operand is a Value.
Value Binary(ScalarFn fn, Operand a, Operand b);
Value Select(Value condition, Operand if_true, Operand if_false);

inline Value operator+(Operand a, Operand b) { return Binary(ScalarFn::kAdd, a, b); }
inline Value operator-(Operand a, Operand b) { return Binary(ScalarFn::kSub, a, b); }
inline Value operator*(Operand a, Operand b) { return Binary(ScalarFn::kMul, a, b); }
inline Value operator/(Operand a, Operand b) { return Binary(ScalarFn::kDiv, a, b); }
inline Value operator&(Operand a, Operand b) { return Binary(ScalarFn::kAnd, a, b); }
inline Value operator|(Operand a, Operand b) { return Binary(ScalarFn::kOr, a, b); }
inline Value operator^(Operand a, Operand b) { return Binary(ScalarFn::kXor, a, b); }
inline Value operator-(Value x) { return Apply(ScalarFn::kNeg, {x}); }
inline Value Not(Value x) { return Apply(ScalarFn::kNot, {x}); }
inline Value Abs(Value x) { return Apply(ScalarFn::kAbs, {x}); }
inline Value Floor(Value x) { return Apply(ScalarFn::kFloor, {x}); }
inline Value Sqrt(Value x) { return Apply(ScalarFn::kSqrt, {x}); }
inline Value Exp(Value x) { return Apply(ScalarFn::kExp, {x}); }
inline Value Log(Value x) { return Apply(ScalarFn::kLog, {x}); }
inline Value Tanh(Value x) { return Apply(ScalarFn::kTanh, {x}); }
inline Value Maximum(Operand a, Operand b) { return Binary(ScalarFn::kMax, a, b); }
inline Value Minimum(Operand a, Operand b) { return Binary(ScalarFn::kMin, a, b); }
inline Value Clip(Value x, Operand low, Operand high) { return Minimum(Maximum(x, low), high); }
inline Value Equal(Operand a, Operand b) { return Binary(ScalarFn::kEqual, a, b); }
inline Value NotEqual(Operand a, Operand b) { return Binary(ScalarFn::kNotEqual, a, b); }
inline Value Less(Operand a, Operand b) { return Binary(ScalarFn::kLess, a, b); }
inline Value LessEqual(Operand a, Operand b) { return Binary(ScalarFn::kLessEqual, a, b); }
inline Value Greater(Operand a, Operand b) { return Less(b, a); }
inline Value GreaterEqual(Operand a, Operand b) { return LessEqual(b, a); }
inline Value IsNan(Value x) { return NotEqual(x, x); }

// Movement. Axes are never negative here.

Value Reshape(Value x, const Shape& shape);
// Adds axes of size 1 at these positions of the result.
Value ExpandDims(Value x, const Axes& axes);
Value Squeeze(Value x, const Axes& axes);
Value Transpose(Value x, const Axes& permutation);
Value MoveAxis(Value x, int from, int to);
Value BroadcastInDim(Value x, const Shape& shape, const Axes& axes);
// Aligns the last axes, as in NumPy.
Value BroadcastTo(Value x, const Shape& shape);
Value Slice(Value x, const Shape& starts, const Shape& sizes, const Extents& steps);
Value SliceAxis(Value x, int axis, const Dim& start, const Dim& size, int64_t step = 1);
Value Reverse(Value x, const Axes& axes);
// An empty `interior` means none.
Value Pad(Value x, Operand fill, const Shape& low, const Shape& high, Extents interior = {});
Value PadAxis(Value x, Operand fill, int axis, const Dim& low, const Dim& high);
// `parts` is not empty.
Value Concat(const Values& parts, int axis);

// Indexing. Index tensors broadcast against each other.

using RegionFn = std::function<Values(const Values&)>;

Value Gather(Value source, const Axes& axes, Values indices, const Shape& sizes);
// NumPy's take along one axis, with indices clamped.
Value Take(Value source, int axis, Value indices);
// With no combiner, updates overwrite.
Value Scatter(Value target, const Axes& axes, Values indices, Value updates,
              std::optional<ScalarFn> combiner = std::nullopt);
// These take one scalar start for each of `axes`, clamped so that the window fits.
Value DynamicSlice(Value source, const Axes& axes, const Values& starts, const Shape& sizes);
Value DynamicUpdateSlice(Value target, const Axes& axes, const Values& starts, Value update);

// Reductions and contractions.

// A region over two scalars of each of `dtypes`: (a0, a1, ..., b0, b1, ...).
Block ScalarRegion(Builder& builder, const std::vector<DType>& dtypes, const RegionFn& body);
Block CombinerRegion(Builder& builder, ScalarFn combiner, DType dtype);

Value Reduce(ScalarFn combiner, Value x, Axes axes, bool keep_dims = false);
// `inputs` is not empty, here and in Sort.
Values Reduce(const Values& inputs, const Values& initial, Axes axes, const RegionFn& combine);
Value ReduceWindow(ScalarFn combiner, Value x, const Extents& sizes,
                   const std::vector<WindowAxis>& window);
Value Scan(ScalarFn combiner, Value x, int axis);
Values Sort(const Values& inputs, int axis, const RegionFn& goes_before);

// The result has the operands' type, whatever `dims.result` says, unless `result` is given.
Value Dot(Value lhs, Value rhs, DotOp dims, std::optional<DType> result = std::nullopt);
// NumPy's matmul, with its rules for vectors and for broadcasting.
Value MatMul(Value lhs, Value rhs, std::optional<DType> result = std::nullopt);

// Control flow.

Values While(Builder& builder, const Values& initial,
             const std::function<Value(const Values&)>& condition, const RegionFn& body);
// Runs body(i, state) for i in [0, count), where i has the integer scalar count's type.
Values For(Value count, const Values& initial,
           const std::function<Values(Value, const Values&)>& body);
Values If(Value condition, const std::function<Values()>& if_true,
          const std::function<Values()>& if_false);
// Fails the call unless every element is true.
void Assert(Value condition, std::string message);

}  // namespace graft
