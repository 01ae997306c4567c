// The graph IR: modules, functions, blocks, ops and values.
// Graphs are immutable once built. A pass builds a new one.
#pragma once

#include <compare>
#include <deque>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "compiler/ir/primitives.h"
#include "compiler/ir/tree.h"

namespace graft {

class Builder;
struct Op;
struct Graph;

struct ValueData {
  TensorType type;
  const Op* op;  // Null for a parameter.
  int index;     // Among the op's results or the block's parameters.
  int id;        // Dense in the graph, and growing in order of creation.
  Graph* graph;
};

// A cheap handle to an op's result or a block's parameter.
class Value {
 public:
  Value() = default;
  explicit Value(const ValueData* data) : data_(data) {}
  explicit operator bool() const { return data_ != nullptr; }

  const TensorType& type() const { return data_->type; }
  DType dtype() const { return type().dtype; }
  const Shape& shape() const { return type().shape; }
  int rank() const { return type().rank(); }
  // Negative axes count from the end. An axis that is not there has size 1,
  // which keeps this safe on the placeholders that a failed builder returns.
  Dim dim(int axis) const;

  const Op* op() const { return data_->op; }
  int index() const { return data_->index; }
  int id() const { return data_->id; }
  // The defining op's primitive, if it is a P.
  template <typename P>
  const P* DefinedBy() const;
  // Only while the value's function is being built.
  Builder& builder() const;

  // Identity, not elementwise comparison.
  friend bool operator==(Value a, Value b) { return a.data_ == b.data_; }
  friend std::strong_ordering operator<=>(Value a, Value b) { return a.id() <=> b.id(); }
  template <typename H>
  friend H AbslHashValue(H state, Value value) {
    return H::combine(std::move(state), value.data_);
  }

 private:
  const ValueData* data_ = nullptr;
};

using Values = std::vector<Value>;

// Ops in an order in which they can run. The regions of while and case may use
// any value defined before their op. Other regions are closed, and hold only
// scalar constant, elementwise, convert and bitcast ops.
struct Block {
  Values parameters;
  std::vector<const Op*> ops;
  Values results;
};

struct Op {
  Primitive primitive;
  Values operands;
  std::vector<Block> regions;
  Values results;
  // The place in the source model, for messages: `Conv "stem/conv"`.
  std::string origin;

  template <typename P>
  const P* As() const {
    return std::get_if<P>(&primitive);
  }
  template <typename... P>
  bool Is() const {
    return (std::holds_alternative<P>(primitive) || ...);
  }
  Value result() const { return results.front(); }
};

template <typename P>
const P* Value::DefinedBy() const {
  return op() == nullptr ? nullptr : op()->As<P>();
}

// Owns the ops and values of one function.
struct Graph {
  std::deque<Op> ops;
  std::deque<ValueData> values;
  Builder* builder = nullptr;
};

struct Function {
  std::string name;
  bool exported = true;
  Signature signature;
  // Parameters and results are the signature's leaves, and then its variables.
  // Each dimension of a parameter is a constant or a lone symbol.
  Block body;
  std::shared_ptr<const Graph> graph;

  // One more than the largest Value::id().
  int value_count() const { return static_cast<int>(graph->values.size()); }
  // The symbols in the parameters' shapes, in order of first appearance.
  std::vector<std::string> InputSymbols() const;
  // The parameters and results without those that stand for variables.
  Values ArgumentLeaves() const;
  Values ResultLeaves() const;
};

// A tensor that keeps its value between calls, and that a module's functions share.
// One that no exported function assigns compiles to a constant.
struct Variable {
  std::string name;
  TensorType type;  // Of a fixed shape.
  Tensor initial;   // Of that type, or a scalar that fills it.
};

struct Module {
  std::vector<Function> functions;
  std::vector<Variable> variables;

  const Function* Find(const std::string& name) const;
};

std::vector<TensorType> TypesOf(const Values& values);

// Visits the ops of `block` and of all regions within it, each before its regions.
void ForEachOp(const Block& block, const std::function<void(const Op&)>& visit);

// The values from outside that the regions of `op` use, in order of first use.
Values CapturedValues(const Op& op);

// Whether `op` must run even if nothing uses its results: it, or an op in its
// regions, can fail the call or binds a symbol.
bool HasEffects(const Op& op);

// The function, if `region` is just one associative and commutative function
// (add, mul, max, min, and, or, xor) of its two parameters.
std::optional<ScalarFn> SimpleCombiner(const Block& region);

}  // namespace graft
