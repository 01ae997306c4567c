#include "compiler/eval/known_values.h"

#include <algorithm>
#include <numeric>
#include <unordered_map>

#include "compiler/eval/evaluator.h"
#include "compiler/eval/movement.h"
#include "compiler/eval/symbolic_element.h"

namespace graft {
namespace {

using eval::SymbolicElement;
using Elements = std::vector<SymbolicElement>;

// The largest tensor whose elements are followed one by one.
constexpr int64_t kMaxTracedElements = 256;
// How many elements an op may produce beyond those of its operands.
constexpr int64_t kMaxGrowth = 1 << 20;
// In scalar operations: what a function starts with, and what each op and constant element add.
constexpr int64_t kInitialWork = 1 << 27;
constexpr int64_t kWorkPerOp = 1 << 10;
constexpr int64_t kWorkPerConstantElement = 16;

// The element count, or -1 if the shape has symbols.
int64_t FixedCount(Value value) {
  const std::optional<Extents> extents = StaticExtents(value.shape());
  return extents ? eval::Product(*extents) : -1;
}

bool IsTraceable(Value value) {
  const int64_t count = FixedCount(value);
  return count >= 0 && count <= kMaxTracedElements;
}

Values InputsOf(const Op& op) { return Joined(op.operands, CapturedValues(op)); }

// Calls `finish` on the ops that `root` needs, each after its inputs, stopping at finished values.
void PostOrder(Value root, const std::function<bool(Value)>& is_finished,
               const std::function<void(const Op&)>& finish) {
  std::vector<std::pair<Value, bool>> stack = {{root, false}};
  while (!stack.empty()) {
    const auto [value, expanded] = stack.back();
    stack.pop_back();
    if (is_finished(value)) continue;
    if (expanded) {
      finish(*value.op());
      continue;
    }
    stack.emplace_back(value, true);
    for (Value input : InputsOf(*value.op())) stack.emplace_back(input, false);
  }
}

// A tensor shaped like `value` that counts up from `first`.
Tensor Numbered(Value value, int64_t first) {
  Extents numbers(FixedCount(value));
  std::iota(numbers.begin(), numbers.end(), first);
  return Tensor::FromIntegers(DType::kI32, *StaticExtents(value.shape()), numbers);
}

}  // namespace

class KnownValues::Analysis {
 public:
  std::optional<Tensor> ConstantOf(Value value) {
    PostOrder(
        value, [&](Value v) { return v.op() == nullptr || facts_.contains(v.id()); },
        [&](const Op& op) { Classify(op); });
    return Materialize(value);
  }

  std::optional<std::vector<Dim>> DimsOf(Value value) {
    const bool is_integral = IsInteger(value.dtype()) || value.dtype() == DType::kBool;
    if (!is_integral || !IsTraceable(value)) return std::nullopt;
    ConstantOf(value);
    std::vector<Dim> dims;
    for (const SymbolicElement& element : ElementsOf(value)) {
      if (element.expression) {
        dims.push_back(element.expression->numerator);
        continue;
      }
      if (!element.literal) return std::nullopt;
      const auto number = value.dtype() == DType::kU64 ? element.literal->Load<int64_t>(0)
                                                       : element.literal->GetInteger(0);
      if (number < 0 && IsUnsigned(value.dtype())) return std::nullopt;
      dims.emplace_back(number);
    }
    return dims;
  }

 private:
  struct Fact {
    // It depends only on constants, and has not been evaluated yet.
    bool pending = false;
    std::optional<Tensor> constant;
    // Of a small value that is not constant. Empty if none is known.
    Elements elements;
  };

  bool MayBeConstant(Value value) {
    return facts_[value.id()].pending || facts_[value.id()].constant;
  }

  void Classify(const Op& op) {
    work_left_ += kWorkPerOp;
    for (Value result : op.results) facts_[result.id()] = Fact();
    Fact& fact = facts_[op.result().id()];
    if (const auto* constant = op.As<ConstantOp>()) {
      fact.constant = constant->value;
      work_left_ += kWorkPerConstantElement * constant->value.element_count();
    } else if (IsFoldable(op)) {
      for (Value result : op.results) facts_[result.id()].pending = true;
    } else if (op.results.size() == 1 && IsTraceable(op.result())) {
      Record(op.result(), Trace(op));
    }
  }

  bool IsFoldable(const Op& op) {
    if (op.Is<SeedOp, CallOp>()) return false;
    if (const auto* size = op.As<DimValueOp>()) return size->dim.is_constant();
    int64_t allowed = kMaxGrowth;
    for (Value input : InputsOf(op)) {
      if (!MayBeConstant(input)) return false;
      allowed += FixedCount(input);
    }
    return std::ranges::all_of(op.results, [&](Value result) {
      return FixedCount(result) >= 0 && FixedCount(result) <= allowed;
    });
  }

  std::optional<Tensor> Materialize(Value value) {
    PostOrder(
        value, [&](Value v) { return !facts_[v.id()].pending; }, [&](const Op& op) { Fold(op); });
    return facts_[value.id()].constant;
  }

  void Fold(const Op& op) {
    for (Value result : op.results) facts_[result.id()].pending = false;
    for (Value input : InputsOf(op)) {
      if (!facts_[input.id()].constant) return;
    }
    // Half is kept back, so that an endless loop leaves work for other values.
    int64_t allowance = work_left_ / 2;
    work_left_ -= allowance;
    const auto results = EvaluateWithBudget(
        op, [&](Value input) { return *facts_[input.id()].constant; }, allowance);
    work_left_ += allowance;
    if (!results.ok()) return;
    for (size_t i = 0; i < results->size(); ++i) {
      facts_[op.results[i].id()].constant = (*results)[i];
    }
  }

  void Record(Value value, Elements elements) {
    if (static_cast<int64_t>(elements.size()) != FixedCount(value)) return;
    Fact& fact = facts_[value.id()];
    if (std::ranges::all_of(elements, [](const auto& e) { return e.literal.has_value(); })) {
      Tensor tensor(value.dtype(), *StaticExtents(value.shape()));
      const int size = ByteSize(value.dtype());
      for (size_t i = 0; i < elements.size(); ++i) {
        std::memcpy(tensor.mutable_data() + i * size, elements[i].literal->data(), size);
      }
      fact.constant = std::move(tensor);
    } else if (std::ranges::any_of(elements,
                                   [](const auto& e) { return e.literal || e.expression; })) {
      fact.elements = std::move(elements);
    }
  }

  // `value` is traceable.
  Elements ElementsOf(Value value) {
    if (!facts_[value.id()].elements.empty()) return facts_[value.id()].elements;
    Elements elements(FixedCount(value), {value.dtype()});
    if (const std::optional<Tensor> constant = Materialize(value)) {
      for (size_t i = 0; i < elements.size(); ++i) {
        elements[i].literal = eval::Extract({}, *constant, {static_cast<int64_t>(i)});
      }
    }
    return elements;
  }

  // What is known of the elements of the op's result, or nothing.
  Elements Trace(const Op& op) {
    if (const auto* size = op.As<DimValueOp>()) {
      return {SymbolicElement{DType::kI64, std::nullopt, eval::Ratio{size->dim}}};
    }
    const auto is_informative = [&](Value operand) {
      return MayBeConstant(operand) || !facts_[operand.id()].elements.empty();
    };
    if (!std::ranges::all_of(op.operands, IsTraceable) ||
        !std::ranges::any_of(op.operands, is_informative)) {
      return {};
    }
    if (op.Is<ElementwiseOp, ConvertOp>()) return TraceElementwise(op);
    if (op.Is<ReduceOp>()) return TraceReduce(op);
    if (op.Is<ReshapeOp, TransposeOp, BroadcastOp, SliceOp, PadOp, ConcatOp, GatherOp>()) {
      return TraceMovement(op);
    }
    return op.Is<ScatterOp>() ? TraceOverwrite(op) : Elements();
  }

  Elements TraceElementwise(const Op& op) {
    std::vector<Elements> operands;
    for (Value operand : op.operands) operands.push_back(ElementsOf(operand));
    Elements results;
    for (size_t i = 0; i < operands.front().size(); ++i) {
      Elements arguments;
      for (const Elements& operand : operands) arguments.push_back(operand[i]);
      results.push_back(eval::ApplySymbolic(op.primitive, op.result().dtype(), arguments));
    }
    return results;
  }

  Elements TraceReduce(const Op& op) {
    const std::optional<ScalarFn> combiner = SimpleCombiner(op.regions[0]);
    const Value input = op.operands[0];
    if (!combiner || IsFloat(input.dtype()) || IsComplex(input.dtype())) return {};
    const Axes& axes = op.As<ReduceOp>()->axes;
    const Tensor order =
        eval::Transpose(Numbered(input, 0), Joined(axes, OtherAxes(input.rank(), axes)));
    const Elements elements = ElementsOf(input);
    Elements results(FixedCount(op.result()), ElementsOf(op.operands[1]).front());
    for (size_t i = 0; i < elements.size(); ++i) {
      SymbolicElement& total = results[i % results.size()];
      total = eval::ApplySymbolic(ElementwiseOp{*combiner}, input.dtype(),
                                  {total, elements[order.GetInteger(i)]});
    }
    return results;
  }

  // Runs the op on the numbers of the elements, to see where each one goes.
  Elements TraceMovement(const Op& op) {
    Elements sources;
    std::vector<Tensor> operands;
    for (Value operand : op.operands) {
      if (op.Is<GatherOp>() && !operands.empty()) {
        const std::optional<Tensor> indices = Materialize(operand);
        if (!indices) return {};
        operands.push_back(*indices);
        continue;
      }
      operands.push_back(Numbered(operand, static_cast<int64_t>(sources.size())));
      sources = Joined(std::move(sources), ElementsOf(operand));
    }
    const auto moved = EvaluateOp(op.primitive, operands);
    if (!moved.ok()) return {};
    Elements results;
    for (int64_t i = 0; i < moved->front().element_count(); ++i) {
      results.push_back(sources[moved->front().GetInteger(i)]);
    }
    return results;
  }

  // A scatter that replaces some elements of a vector.
  Elements TraceOverwrite(const Op& op) {
    const Block& region = op.regions[0];
    if (op.result().rank() != 1 || op.operands.size() != 3 ||
        region.results[0] != region.parameters[1]) {
      return {};
    }
    const std::optional<Tensor> starts = Materialize(op.operands[1]);
    if (!starts) return {};
    Elements results = ElementsOf(op.operands[0]);
    const Elements updates = ElementsOf(op.operands[2]);
    const int64_t window = op.operands[2].dim(-1).constant();
    for (int64_t i = 0; i < starts->element_count(); ++i) {
      const int64_t start = eval::IndexAt(*starts, i);
      if (start < 0 || start > std::ssize(results) - window) continue;
      std::copy_n(updates.begin() + i * window, window, results.begin() + start);
    }
    return results;
  }

  std::unordered_map<int, Fact> facts_;  // By id. References to them stay valid.
  int64_t work_left_ = kInitialWork;
};

KnownValues::KnownValues() : analysis_(std::make_unique<Analysis>()) {}
KnownValues::KnownValues(KnownValues&&) noexcept = default;
KnownValues& KnownValues::operator=(KnownValues&&) noexcept = default;
KnownValues::~KnownValues() = default;

std::optional<Tensor> KnownValues::ConstantOf(Value value) { return analysis_->ConstantOf(value); }

std::optional<std::vector<Dim>> KnownValues::DimsOf(Value value) {
  return analysis_->DimsOf(value);
}

}  // namespace graft
