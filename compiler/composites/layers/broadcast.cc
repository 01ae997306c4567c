#include "compiler/composites/layers/broadcast.h"

#include <iterator>

#include "compiler/composites/layers/basics.h"

namespace graft {
namespace {

// Whether two sizes are spellings of one, such as `n` and `min(n, 512)`: they use
// the same symbols, and agree at ordinary values of them. Such sizes are checked
// for equality at run time, which keeps a stretch out of the kernels.
bool MeantToBeEqual(const Dim& a, const Dim& b) {
  std::set<std::string> symbols, others;
  a.CollectSymbols(symbols);
  b.CollectSymbols(others);
  if (symbols != others) return false;
  return (a - b).Substitute([&](const std::string& symbol) {
    return Dim(64 + 32 * std::distance(symbols.begin(), symbols.find(symbol)));
  }) == 0;
}

Dim CommonSize(const Dim& a, const Dim& b) {
  if (a == b || b == 1) return a;
  if (a == 1 || b.is_constant()) return b;
  if (a.is_constant()) return a;
  if (MeantToBeEqual(a, b)) return b.complexity() < a.complexity() ? b : a;
  if (ProvablyLessEqual(a, 1)) return b;
  return ProvablyLessEqual(b, 1) ? a : Max(a, b);
}

}  // namespace

Shape CommonShape(Builder& builder, const Shape& a, const Shape& b) {
  Shape shape = a.size() < b.size() ? b : a;
  for (size_t i = 1; i <= std::min(a.size(), b.size()); ++i) {
    const Dim &left = a[a.size() - i], &right = b[b.size() - i];
    if (left.is_constant() && right.is_constant() && left != right && left != 1 && right != 1) {
      builder.Fail("the shapes " + ToString(a) + " and " + ToString(b) + " do not broadcast");
    }
    shape[shape.size() - i] = CommonSize(left, right);
  }
  return shape;
}

Value StretchFor(Value x, const Shape& shape) {
  Builder& builder = x.builder();
  const TensorType type = x.type();
  const auto mismatch = [&] {
    return type.ToString() + " does not broadcast to " + ToString(shape);
  };
  if (x.rank() > shape.size()) return builder.Fail(mismatch());
  for (int axis = 0; axis < type.rank(); ++axis) {
    const Dim& size = type.shape[axis];
    const Dim& wanted = shape[shape.size() - type.rank() + axis];
    if (size == 1 || size == wanted) continue;
    if (size.is_constant() || MeantToBeEqual(size, wanted)) {
      builder.RequireEqual(size, wanted, mismatch());
      x = Reshape(x, WithDim(x.shape(), axis, wanted));
    } else {
      builder.RequireEqual((size - 1) * (wanted - size), 0, mismatch());
      // Take clamps, so an axis of size 1 repeats.
      x = Take(x, axis, Positions(builder, wanted));
    }
  }
  return x;
}

Values Aligned(Values operands) {
  Shape shape;
  for (Value operand : operands) shape = CommonShape(operand.builder(), shape, operand.shape());
  for (Value& operand : operands) operand = StretchFor(operand, shape);
  return operands;
}

Value ApplyAligned(ScalarFn fn, const Values& operands) { return Apply(fn, Aligned(operands)); }

Value MatMulAligned(Value lhs, Value rhs, std::optional<DType> result) {
  if (lhs.rank() <= 2 || rhs.rank() <= 2) return MatMul(lhs, rhs, result);
  const auto batch_of = [](Value x) { return SubShape(x.shape(), 0, x.rank() - 2); };
  const Shape batch = CommonShape(lhs.builder(), batch_of(lhs), batch_of(rhs));
  const auto stretch = [&](Value x) {
    return StretchFor(x, Joined(batch, {x.dim(-2), x.dim(-1)}));
  };
  const Value left = stretch(lhs);
  return MatMul(left, stretch(rhs), result);
}

}  // namespace graft
