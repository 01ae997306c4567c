#include "compiler/eval/reduction.h"

#include <algorithm>
#include <map>
#include <numeric>

#include "compiler/eval/elementwise.h"
#include "compiler/eval/movement.h"

namespace graft::eval {
namespace {

const std::byte* At(const Tensor& x, int64_t index) {
  return x.data() + index * ByteSize(x.dtype());
}

// A scalar region, applied to many independent sets of arguments at a time.
class ScalarProgram {
 public:
  ScalarProgram(const Block& region, int64_t lanes) : lanes_(std::min(lanes, kMaxLanes)) {
    std::map<Value, int> slot_of;
    for (Value parameter : region.parameters) slot_of[parameter] = AddSlot(parameter.dtype());
    for (const Op* op : region.ops) {
      const int slot = slot_of[op->result()] = AddSlot(op->result().dtype());
      if (const auto* constant = op->As<ConstantOp>()) {
        slots_[slot] = Filled(constant->value, {lanes_});
        continue;
      }
      Step step{op->primitive, {}, slot};
      for (Value operand : op->operands) step.operands.push_back(slot_of.at(operand));
      steps_.push_back(std::move(step));
    }
    for (Value result : region.results) results_.push_back(slot_of.at(result));
  }

  ScalarProgram(ScalarFn fn, DType dtype, int64_t lanes) : lanes_(std::min(lanes, kMaxLanes)) {
    steps_.push_back({ElementwiseOp{fn}, {AddSlot(dtype), AddSlot(dtype)}, AddSlot(dtype)});
    results_.push_back(steps_.back().result);
  }

  // Where, in each of several tensors, a run of elements starts.
  struct Runs {
    const Tensors& tensors;
    int64_t offset;
  };

  // The parameters are `first` and then `second`. Either may overlap the results.
  void Run(Runs first, Runs second, Tensors& results, int64_t offset, int64_t count) {
    for (int64_t done = 0; done < count; done += lanes_) {
      const int64_t lanes = std::min(lanes_, count - done);
      size_t slot = 0;
      for (const Runs& runs : {first, second}) {
        for (const Tensor& x : runs.tensors) Move(x, runs.offset + done, slots_[slot++], 0, lanes);
      }
      for (const Step& step : steps_) Execute(step, lanes);
      for (size_t i = 0; i < results.size(); ++i) {
        Move(slots_[results_[i]], 0, results[i], offset + done, lanes);
      }
    }
  }

 private:
  static constexpr int64_t kMaxLanes = 1024;

  struct Step {
    Primitive primitive;
    std::vector<int> operands;
    int result;
  };

  static void Move(const Tensor& from, int64_t from_offset, Tensor& to, int64_t to_offset,
                   int64_t count) {
    const int size = ByteSize(from.dtype());
    std::memcpy(to.mutable_data() + to_offset * size, from.data() + from_offset * size,
                count * size);
  }

  int AddSlot(DType dtype) {
    slots_.emplace_back(dtype, Extents{lanes_});
    return static_cast<int>(slots_.size()) - 1;
  }

  void Execute(const Step& step, int64_t lanes) {
    const Tensor& last = slots_[step.operands.back()];
    Tensor& result = slots_[step.result];
    if (const auto* elementwise = std::get_if<ElementwiseOp>(&step.primitive)) {
      OperandRuns runs{};
      for (size_t i = 0; i < step.operands.size(); ++i) runs[i] = slots_[step.operands[i]].data();
      ApplyToRun(elementwise->fn, last.dtype(), runs, result.mutable_data(), lanes);
    } else if (std::holds_alternative<ConvertOp>(step.primitive)) {
      ConvertRun(last.dtype(), last.data(), result.dtype(), result.mutable_data(), lanes);
    } else {
      Move(last, 0, result, 0, lanes);
    }
  }

  int64_t lanes_;
  Tensors slots_;
  std::vector<Step> steps_;
  std::vector<int> results_;
};

// Sums run in f64, which any order of summing approximates.
DType AccumulatorType(std::optional<ScalarFn> combiner, DType dtype) {
  if (combiner == ScalarFn::kAdd && IsFloat(dtype)) return DType::kF64;
  if (combiner == ScalarFn::kAdd && IsComplex(dtype)) return DType::kC128;
  return combiner == ScalarFn::kMul && IsNarrowFloat(dtype) ? DType::kF32 : dtype;
}

// The program for a reducing region, after converting `operands` to its accumulators' types.
ScalarProgram WidenedProgram(const Block& region, Tensors& operands, int64_t lanes) {
  const std::optional<ScalarFn> combiner = SimpleCombiner(region);
  if (!combiner) return {region, lanes};
  const DType dtype = AccumulatorType(combiner, operands.front().dtype());
  for (Tensor& operand : operands) operand = Converted(operand, dtype);
  return {*combiner, dtype, lanes};
}

Tensors Narrowed(Tensors accumulators, const Block& region) {
  for (size_t i = 0; i < accumulators.size(); ++i) {
    accumulators[i] = Converted(accumulators[i], region.results[i].dtype());
  }
  return accumulators;
}

// Takes the initial scalars off the end of `operands`.
Tensors SplitOffInitial(Tensors& operands) {
  const auto middle = operands.begin() + operands.size() / 2;
  Tensors initial(middle, operands.end());
  operands.erase(middle, operands.end());
  return initial;
}

Tensors AllFilled(const Tensors& scalars, const Extents& extents) {
  Tensors filled;
  for (const Tensor& scalar : scalars) filled.push_back(Filled(scalar, extents));
  return filled;
}

Tensors AllTransposed(Tensors tensors, const Axes& permutation) {
  for (Tensor& x : tensors) x = Transpose(x, permutation);
  return tensors;
}

void MakeWritable(Tensor& x) {
  if (x.is_unique()) return;
  Tensor copy(x.dtype(), x.extents());
  std::memcpy(copy.mutable_data(), x.data(), x.byte_size());
  x = std::move(copy);
}

// A merge sort, which stays in bounds even if `goes_before` is not an order.
void StableSort(Extents& items, const std::function<bool(int64_t, int64_t)>& goes_before) {
  Extents merged(items.size());
  for (size_t width = 1; width < items.size(); width *= 2, items.swap(merged)) {
    for (size_t start = 0; start < items.size(); start += 2 * width) {
      const size_t middle = std::min(start + width, items.size());
      const size_t end = std::min(middle + width, items.size());
      for (size_t out = start, left = start, right = middle; out < end; ++out) {
        const bool take_right =
            left == middle || (right < end && goes_before(items[right], items[left]));
        merged[out] = items[take_right ? right++ : left++];
      }
    }
  }
}

}  // namespace

Tensors Reduce(const ReduceOp& op, const Block& region, Tensors operands, const Extents& extents) {
  const int64_t lanes = Product(extents);
  ScalarProgram program = WidenedProgram(region, operands, lanes);
  Tensors accumulators = AllFilled(SplitOffInitial(operands), extents);
  const Axes order = Joined(op.axes, OtherAxes(operands.front().extents().size(), op.axes));
  const Tensors inputs = AllTransposed(std::move(operands), order);
  for (int64_t offset = 0; offset < inputs.front().element_count(); offset += lanes) {
    program.Run({accumulators, 0}, {inputs, offset}, accumulators, 0, lanes);
  }
  return Narrowed(std::move(accumulators), region);
}

Tensors ReduceWindow(const ReduceWindowOp& op, const Block& region, Tensors operands,
                     const Extents& extents) {
  const int64_t lanes = Product(extents);
  ScalarProgram program = WidenedProgram(region, operands, lanes);
  const Tensors initial = SplitOffInitial(operands);
  Tensors accumulators = AllFilled(initial, extents);
  Extents tap(extents.size());
  for (bool more = Product(op.sizes) > 0; more; more = Advance(tap, op.sizes)) {
    Tensors elements;
    for (size_t i = 0; i < operands.size(); ++i) {
      elements.push_back(WindowTap(operands[i], initial[i], op.window, tap, extents));
    }
    program.Run({accumulators, 0}, {elements, 0}, accumulators, 0, lanes);
  }
  return Narrowed(std::move(accumulators), region);
}

Tensors Scan(const ScanOp& op, const Block& region, Tensors operands) {
  const int64_t count = operands.front().element_count();
  const int64_t lanes = count / operands.front().extents()[op.axis];
  ScalarProgram program = WidenedProgram(region, operands, lanes);
  const Axes order = Joined({op.axis}, OtherAxes(operands.front().extents().size(), {op.axis}));
  Tensors rows = AllTransposed(std::move(operands), order);
  for (Tensor& x : rows) MakeWritable(x);
  for (int64_t offset = lanes; offset < count; offset += lanes) {
    program.Run({rows, offset - lanes}, {rows, offset}, rows, offset, lanes);
  }
  return Narrowed(AllTransposed(std::move(rows), InversePermutation(order)), region);
}

Tensors Sort(const SortOp& op, const Block& region, Tensors operands) {
  const int64_t length = operands.front().extents()[op.axis];
  const Axes order = Joined(OtherAxes(operands.front().extents().size(), {op.axis}), {op.axis});
  const Tensors rows = AllTransposed(std::move(operands), order);
  Tensors sorted;
  for (const Tensor& x : rows) sorted.emplace_back(x.dtype(), x.extents());

  ScalarProgram program(region, 1);
  Tensors answer{Tensor(DType::kBool, {})};
  Extents sources(length);
  for (int64_t start = 0; start < rows.front().element_count(); start += length) {
    std::iota(sources.begin(), sources.end(), start);
    StableSort(sources, [&](int64_t a, int64_t b) {
      program.Run({rows, a}, {rows, b}, answer, 0, 1);
      return answer.front().Load<uint8_t>(0) != 0;
    });
    for (size_t k = 0; k < rows.size(); ++k) {
      const int size = ByteSize(rows[k].dtype());
      for (int64_t i = 0; i < length; ++i) {
        std::memcpy(sorted[k].mutable_data() + (start + i) * size, At(rows[k], sources[i]), size);
      }
    }
  }
  return AllTransposed(std::move(sorted), InversePermutation(order));
}

Tensors Scatter(const ScatterOp& op, const Block& region, Tensors operands) {
  const size_t count = region.results.size();
  const Tensors indices(operands.begin() + count, operands.end() - count);
  const Tensors updates(operands.end() - count, operands.end());
  Tensors targets = std::move(operands);
  targets.erase(targets.begin() + count, targets.end());

  const Extents extents = targets.front().extents();
  const Extents& update_extents = updates.front().extents();
  const Extents window(update_extents.end() - extents.size(), update_extents.end());
  const int64_t window_size = Product(window);
  if (updates.front().element_count() == 0) return targets;
  for (size_t axis = 0; axis < extents.size(); ++axis) {
    if (window[axis] > extents[axis]) return targets;
  }

  Tensors elements;
  for (Tensor& target : targets) {
    MakeWritable(target);
    elements.emplace_back(target.dtype(), window);
  }
  ScalarProgram program(region, window_size);
  const View dense = RowMajor(window);
  View place = RowMajor(extents);
  for (int64_t i = 0; i * window_size < updates.front().element_count(); ++i) {
    bool fits = true;
    place.offset = 0;
    for (size_t k = 0; fits && k < op.axes.size(); ++k) {
      const int axis = op.axes[k];
      const int64_t start = IndexAt(indices[k], i);
      fits = start >= 0 && start <= extents[axis] - window[axis];
      if (fits) place.offset += start * place.strides[axis];
    }
    if (!fits) continue;
    for (size_t k = 0; k < count; ++k) CopyBox(window, targets[k], place, elements[k], dense);
    program.Run({elements, 0}, {updates, i * window_size}, elements, 0, window_size);
    for (size_t k = 0; k < count; ++k) CopyBox(window, elements[k], dense, targets[k], place);
  }
  return targets;
}

}  // namespace graft::eval
