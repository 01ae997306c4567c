#include "compiler/composites/layers/attention.h"

#include <cmath>

#include "compiler/composites/layers/basics.h"
#include "compiler/composites/layers/normalization.h"

namespace graft {
namespace {

Value ShareHeads(Value x, const Dim& heads) {
  if (x.dim(1) == heads) return x;
  const Dim group = FloorDiv(heads, x.dim(1));
  x.builder().RequireEqual(group * x.dim(1), heads,
                           "the query heads must be a multiple of the key and value heads");
  return RepeatEach(x, 1, group);
}

Value SoftmaxWithSink(Value scores, Value sink) {
  sink = AlongAxis(Convert(sink, scores.dtype()), 1, 4);
  const Value largest = Maximum(Reduce(ScalarFn::kMax, scores, {3}, true), sink);
  const Value powers = Exp(scores - largest);
  return powers / (Sum(powers, {3}, true) + Exp(sink - largest));
}

}  // namespace

Value SplitHeads(Value x, const Dim& heads) {
  if (!HasRank(x, 3, "an input with all heads in one axis")) return x;
  return Transpose(SplitAxis(x, 2, {heads, FloorDiv(x.dim(2), heads)}), {0, 2, 1, 3});
}

Value MergeHeads(Value x) { return MergeAxes(Transpose(x, {0, 2, 1, 3}), 2, 2); }

Value KeyOffsets(Builder& builder, const Dim& queries, const Dim& keys) {
  const TensorType type = {DType::kI32, {queries, keys}};
  return Iota(builder, type, 1) - Iota(builder, type, 0);
}

AttentionResult Attend(Value query, Value key, Value value, const AttentionOptions& options) {
  if (!HasRank(query, 4, "the query") || !HasRank(key, 4, "the key") ||
      !HasRank(value, 4, "the value")) {
    return {query, query, query, query, query};
  }
  const Value products =
      Dot(Widened(query), Widened(ShareHeads(key, query.dim(1))), {{0, 1}, {0, 1}, {3}, {3}});
  if (!IsFloat(products.dtype())) query.builder().Fail("attention takes floats");
  if (!query.builder().ok()) return {query, query, query, query, query};
  const auto spread = [&](Value x) { return BroadcastTo(x, products.shape()); };
  const auto cap = [&](Value x) {
    return options.softcap > 0 ? Tanh(x / options.softcap) * options.softcap : x;
  };
  const auto hide = [&](Value x) {
    return options.visible ? Select(spread(options.visible), x, -kInfinity) : x;
  };

  AttentionResult result;
  result.scaled = products * (options.scale ? ScalarLike(products, *options.scale)
                                            : 1 / Sqrt(DimLike(products, query.dim(3))));
  Value scores = options.cap_before_bias ? cap(result.scaled) : result.scaled;
  if (options.bias) scores = scores + spread(Convert(options.bias, scores.dtype()));
  result.biased = result.capped = scores = hide(scores);
  if (options.softcap > 0 && !options.cap_before_bias) {
    result.capped = cap(scores);
    scores = Select(Equal(scores, -kInfinity), scores, result.capped);
  }
  if (options.sink) {
    result.weights = SoftmaxWithSink(scores, options.sink);
  } else {
    result.weights =
        options.bias || options.visible ? MaskedSoftmax(scores, {3}) : Softmax(scores, {3});
  }
  const Value values = Convert(ShareHeads(value, query.dim(1)), scores.dtype());
  result.output = Convert(Dot(result.weights, values, {{0, 1}, {0, 1}, {3}, {2}}), query.dtype());
  return result;
}

Value Rotate(Value x, Value cos, Value sin, bool neighbours) {
  const int last = x.rank() - 1;
  const Dim pairs = cos.dim(-1);
  const Value wide = Widened(x);
  const int64_t step = neighbours ? 2 : 1;
  const Value a = SliceAxis(wide, last, 0, pairs, step);
  const Value b = SliceAxis(wide, last, neighbours ? Dim(1) : pairs, pairs, step);
  cos = BroadcastTo(Convert(cos, wide.dtype()), a.shape());
  sin = BroadcastTo(Convert(sin, wide.dtype()), a.shape());
  const Values turned = {a * cos - b * sin, a * sin + b * cos};
  const Value rotated = Convert(
      neighbours ? MergeAxes(Stack(turned, last + 1), last, 2) : Concat(turned, last), x.dtype());
  const Dim rest = x.dim(last) - pairs * 2;
  return rest == 0 ? rotated : Concat({rotated, SliceAxis(x, last, pairs * 2, rest)}, last);
}

}  // namespace graft
