// The recorded graph: what handles point to, and how long it lives.
#pragma once

#include <atomic>
#include <cstdint>
#include <memory>
#include <optional>
#include <shared_mutex>
#include <string>
#include <utility>
#include <vector>

#include "absl/container/inlined_vector.h"
#include "absl/status/statusor.h"
#include "compiler/ir/graph.h"
#include "graft/trace/tensor.h"

namespace graft::trace {

// The compiler has a Tensor, a Shape, a DType and a Module of its own.
namespace ir = ::graft;

namespace detail {

// One type, in each of the forms that are asked for often.
struct Type {
  explicit Type(TensorType tensor_type);

  TensorType ir;
  Shape shape;
  std::string text;
};
using Types = std::vector<Type>;

// What an operation does, as a function of its operands. Equal keys mean equal functions.
struct Recipe {
  std::string key;
  ir::Function function;
  Types results;
};

struct Registry;

// A concrete value, or an operation, which becomes concrete once it has run.
struct Node {
  // `references` keeps the node alive. It counts the handles and the Operation objects.
  std::atomic<int> references = 0;
  std::atomic<int> handles = 0;
  std::atomic<int> live_handles = 0;

  std::shared_ptr<const Types> types;
  // Set after `values`, which never change from then on.
  std::atomic<bool> is_concrete = false;
  bool is_constant = false;
  absl::InlinedVector<ir::Tensor, 1> values;

  const char* name = "";
  Location where;
  // Of an operation, its number in its thread. Of a large constant, a number of its own.
  int64_t id = 0;
  // The traced function in which it was recorded, or 0.
  int64_t scope = 0;
  // Null for a parameter or a placeholder.
  std::shared_ptr<const Recipe> recipe;
  // Guarded by GraphMutex().
  absl::InlinedVector<Handle, 2> operands;

  // The recording thread's list of operations, which guards these links.
  std::shared_ptr<Registry> registry;
  Node* previous = nullptr;
  Node* next = nullptr;
};

// Threads may share pending operations. Walking their operands takes this shared, and making
// them concrete takes it alone. Neither recording nor running a program takes it.
std::shared_mutex& GraphMutex();

// Reaches into the public classes.
struct Access {
  // Throws for a null handle.
  static Node& NodeOf(const Handle& handle, Location where = Location());
  static Node& NodeOf(const Operation& operation) { return *operation.node_; }
  static Handle OperandHandle(Node& node, int index) { return {&node, index, false}; }
  static Tensor TensorOf(Node& node, int index);
  static Operation Hold(Node& node);
  // For a node that the caller has already taken a reference to.
  static Operation Adopt(Node& node) { return Operation(&node); }
  // Empties a handle, and gives its node if that was the last reference.
  static Node* Drop(Handle& handle);

  static Dim ToDim(const Size& size);
  static Size ToSize(const Dim& dim);
  // Throws if `dtype` cannot hold the number.
  static ir::Tensor ToScalar(Number number, ir::DType dtype, Location where);

  struct Subscript {
    std::optional<Size> position;
    std::optional<Slice> slice;
    std::optional<IndexMark> mark;
    Tensor positions;
    Location where;
  };
  static Subscript Open(const Index& index) {
    return {index.position_, index.slice_, index.mark_, index.positions_, index.where_};
  }
};

inline ir::DType ToIr(DType dtype) { return static_cast<ir::DType>(dtype); }
ir::Shape ToIr(const Shape& shape);
const Type& TypeOf(const Handle& handle, Location where = Location());
std::vector<TensorType> TypesOf(const std::vector<Tensor>& tensors, Location where);
// The handle is concrete.
const ir::Tensor& ValueOf(const Handle& handle);

Tensor NewConcrete(ir::Tensor value, bool is_materialized);
// The caller adds the operands, and takes a handle.
Node& NewOperation(const char* name, Location where, std::shared_ptr<const Types> types,
                   std::shared_ptr<const Recipe> recipe);
// Results that have no value: the parameters of a traced function, or a placeholder.
std::vector<Tensor> NewParameters(const char* name, const std::vector<TensorType>& types,
                                  Location where);
std::vector<Tensor> ResultsOf(Node& node);
// Gives an operation its values, unless another thread has, and lets go of its operands.
void Materialize(Node& node, std::vector<ir::Tensor> values);

// While one exists, the thread's new operations belong to a traced function.
class Scope {
 public:
  Scope();
  Scope(const Scope&) = delete;
  Scope& operator=(const Scope&) = delete;
  ~Scope();

  int64_t id() const { return id_; }
  // How many are open in this thread.
  static int Depth();

 private:
  int64_t id_;
  int64_t outer_;
};

// The message starts with the source line, if `where` has one.
[[noreturn]] void Throw(Location where, const std::string& message);

template <typename T>
T OrThrow(absl::StatusOr<T> result, Location where = Location()) {
  if (!result.ok()) Throw(where, std::string(result.status().message()));
  return *std::move(result);
}

}  // namespace detail
}  // namespace graft::trace
