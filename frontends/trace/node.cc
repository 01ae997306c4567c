#include "frontends/trace/node.h"

#include <array>
#include <functional>
#include <mutex>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"

namespace graft::trace {
namespace detail {

// The operations of one thread that have not run, oldest first. Other threads may take them out.
struct Registry {
  void Add(Node& node) {
    const std::lock_guard lock(mutex);
    node.id = count++;
    node.previous = std::exchange(last, &node);
    (node.previous != nullptr ? node.previous->next : first) = &node;
  }

  void Remove(Node& node) {
    const std::lock_guard lock(mutex);
    if (node.previous == nullptr && first != &node) return;
    (node.previous != nullptr ? node.previous->next : first) = node.next;
    (node.next != nullptr ? node.next->previous : last) = node.previous;
    node.previous = node.next = nullptr;
  }

  std::vector<Operation> All() {
    std::vector<Operation> operations;
    const std::lock_guard lock(mutex);
    for (Node* node = first; node != nullptr; node = node->next) {
      // One without references is being destroyed, and waits for the lock.
      int references = node->references;
      while (references > 0 &&
             !node->references.compare_exchange_weak(references, references + 1)) {
      }
      if (references > 0) operations.push_back(Access::Adopt(*node));
    }
    return operations;
  }

  std::mutex mutex;
  Node* first = nullptr;
  Node* last = nullptr;
  int64_t count = 0;
};

namespace {

std::atomic<int64_t> next_serial = 1;
thread_local int64_t current_scope = 0;
thread_local int scope_depth = 0;

const std::shared_ptr<Registry>& ThreadRegistry() {
  thread_local const auto registry = std::make_shared<Registry>();
  return registry;
}

// Uses no recursion, since a chain may be of any length.
void Destroy(Node* node) {
  absl::InlinedVector<Node*, 8> unused = {node};
  while (!unused.empty()) {
    const std::unique_ptr<Node> last(unused.back());
    unused.pop_back();
    if (last->registry) last->registry->Remove(*last);
    for (Handle& operand : last->operands) {
      if (Node* orphan = Access::Drop(operand)) unused.push_back(orphan);
    }
  }
}

// Scalars are made all the time, so they share types that nothing owns or counts.
std::shared_ptr<const Types> TypesFor(const ir::Tensor& value) {
  if (!value.extents().empty()) return std::make_shared<const Types>(1, Type(value.type()));
  static const auto* const kScalars = [] {
    auto* scalars = new std::array<Types, static_cast<size_t>(kString) + 1>;
    for (size_t i = 0; i < scalars->size(); ++i) {
      (*scalars)[i].emplace_back(TensorType{static_cast<ir::DType>(i), {}});
    }
    return scalars;
  }();
  return {std::shared_ptr<void>(), &(*kScalars)[static_cast<size_t>(value.dtype())]};
}

void VisitOperations(const std::atomic<int> Node::* count,
                     const std::function<void(const Operation&)>& visit) {
  for (const Operation& operation : ThreadRegistry()->All()) {
    if (Access::NodeOf(operation).*count > 0) visit(operation);
  }
}

}  // namespace

Type::Type(TensorType tensor_type) : ir(std::move(tensor_type)), text(ir.ToString()) {
  for (const Dim& dim : ir.shape) shape.push_back(Access::ToSize(dim));
}

std::shared_mutex& GraphMutex() {
  static auto* const kMutex = new std::shared_mutex;
  return *kMutex;
}

Node& Access::NodeOf(const Handle& handle, Location where) {
  if (handle.is_null()) Throw(where, "a tensor has not been given a value");
  return *handle.node_;
}

Tensor Access::TensorOf(Node& node, int index) {
  Tensor tensor;
  static_cast<Handle&>(tensor) = Handle(&node, index, true);
  return tensor;
}

Operation Access::Hold(Node& node) {
  ++node.references;
  return Operation(&node);
}

Node* Access::Drop(Handle& handle) {
  Node* node = std::exchange(handle.node_, nullptr);
  if (node == nullptr) return nullptr;
  if (handle.is_live_) --node->live_handles;
  --node->handles;
  return --node->references == 0 ? node : nullptr;
}

const Type& TypeOf(const Handle& handle, Location where) {
  return (*Access::NodeOf(handle, where).types)[handle.result_index()];
}

std::vector<TensorType> TypesOf(const std::vector<Tensor>& tensors, Location where) {
  std::vector<TensorType> types;
  types.reserve(tensors.size());
  for (const Tensor& tensor : tensors) types.push_back(TypeOf(tensor, where).ir);
  return types;
}

const ir::Tensor& ValueOf(const Handle& handle) {
  return Access::NodeOf(handle).values[handle.result_index()];
}

Tensor NewConcrete(ir::Tensor value, bool is_materialized) {
  auto node = std::make_unique<Node>();
  node->types = TypesFor(value);
  node->is_constant = !is_materialized;
  if (node->is_constant && !value.extents().empty()) node->id = next_serial++;
  node->values.push_back(std::move(value));
  node->is_concrete = true;
  return Access::TensorOf(*node.release(), 0);
}

Node& NewOperation(const char* name, Location where, std::shared_ptr<const Types> types,
                   std::shared_ptr<const Recipe> recipe) {
  Node& node = *new Node;
  node.types = std::move(types);
  node.name = name;
  node.where = where;
  node.scope = current_scope;
  node.recipe = std::move(recipe);
  node.registry = ThreadRegistry();
  node.registry->Add(node);
  return node;
}

std::vector<Tensor> NewParameters(const char* name, const std::vector<TensorType>& types,
                                  Location where) {
  return ResultsOf(NewOperation(
      name, where, std::make_shared<const Types>(types.begin(), types.end()), nullptr));
}

std::vector<Tensor> ResultsOf(Node& node) {
  // This frees an operation that has no results.
  const Operation operation = Access::Hold(node);
  std::vector<Tensor> results;
  results.reserve(node.types->size());
  for (int i = 0; i < std::ssize(*node.types); ++i) results.push_back(Access::TensorOf(node, i));
  return results;
}

void Materialize(Node& node, std::vector<ir::Tensor> values) {
  absl::InlinedVector<Handle, 2> operands;  // Freed after the lock is released.
  const std::unique_lock lock(GraphMutex());
  if (node.is_concrete) return;
  node.values.assign(values.begin(), values.end());
  node.is_concrete = true;
  operands.swap(node.operands);
  node.registry->Remove(node);
}

Scope::Scope() : id_(next_serial++), outer_(std::exchange(current_scope, id_)) { ++scope_depth; }

Scope::~Scope() {
  current_scope = outer_;
  --scope_depth;
}

int Scope::Depth() { return scope_depth; }

void Throw(Location where, const std::string& message) {
  if (where.line() == 0) throw Error(message);
  throw Error(absl::StrCat(where.file_name(), ":", where.line(), ": ", message));
}

}  // namespace detail

using detail::Access;

Handle::Handle(detail::Node* node, int index, bool is_live) noexcept
    : node_(node), index_(index), is_live_(is_live && node != nullptr) {
  if (node == nullptr) return;
  ++node->references;
  ++node->handles;
  if (is_live) ++node->live_handles;
}

Handle::~Handle() {
  if (detail::Node* orphan = Access::Drop(*this)) detail::Destroy(orphan);
}

DType Handle::dtype() const { return static_cast<DType>(detail::TypeOf(*this).ir.dtype); }

const Shape& Handle::shape() const { return detail::TypeOf(*this).shape; }

const std::string& Handle::type() const { return detail::TypeOf(*this).text; }

const Size& Handle::dim(int axis, Location where) const {
  const Shape& sizes = detail::TypeOf(*this, where).shape;
  if (axis < -rank() || axis >= rank()) {
    detail::Throw(where, absl::StrCat(type(), " has no axis ", axis));
  }
  return sizes[axis < 0 ? axis + rank() : axis];
}

Size Handle::size() const { return Access::ToSize(ElementCount(detail::TypeOf(*this).ir.shape)); }

bool Handle::is_concrete() const { return Access::NodeOf(*this).is_concrete; }

bool Handle::is_materialized() const { return is_concrete() && !node_->is_constant; }

std::optional<Operation> Handle::operation() const {
  return is_concrete() ? std::nullopt : std::optional(Access::Hold(*node_));
}

Operation::Operation(const Operation& other) noexcept : node_(other.node_) { ++node_->references; }

Operation::~Operation() {
  if (--node_->references == 0) detail::Destroy(node_);
}

int64_t Operation::id() const { return node_->id; }

std::string Operation::name() const { return node_->name; }

Location Operation::location() const { return node_->where; }

bool Operation::is_live() const { return node_->live_handles > 0; }

std::vector<Handle> Operation::operands() const {
  const std::shared_lock lock(detail::GraphMutex());
  return {node_->operands.begin(), node_->operands.end()};
}

std::vector<Handle> Operation::results() const {
  std::vector<Handle> handles;
  handles.reserve(node_->types->size());
  for (int i = 0; i < std::ssize(*node_->types); ++i) {
    handles.push_back(Access::OperandHandle(*node_, i));
  }
  return handles;
}

std::string Operation::ToString() const {
  const auto append = [](std::string* out, const Handle& handle) { *out += handle.ToString(); };
  return absl::StrCat("%", id(), " = ", name(), "(", absl::StrJoin(operands(), ", ", append), ")");
}

void ForEachOperation(const std::function<void(const Operation&)>& visit) {
  detail::VisitOperations(&detail::Node::handles, visit);
}

void ForEachLiveOperation(const std::function<void(const Operation&)>& visit) {
  detail::VisitOperations(&detail::Node::live_handles, visit);
}

}  // namespace graft::trace
