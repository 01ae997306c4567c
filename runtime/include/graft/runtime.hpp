// A thin C++20 layer over the runtime: owners for its resources, and spans over its arrays.
// Failures are statuses; only running out of memory throws.
#ifndef GRAFT_RUNTIME_HPP_
#define GRAFT_RUNTIME_HPP_

#include <algorithm>
#include <complex>
#include <cstddef>
#include <memory>
#include <new>
#include <ranges>
#include <span>
#include <string>
#include <string_view>
#include <type_traits>
#include <utility>
#include <vector>

#include "graft/model.h"

namespace graft::runtime {

struct [[nodiscard]] Status {
  graft_status code = GRAFT_OK;
  std::string message;

  bool ok() const { return code == GRAFT_OK; }
};

// The dtype of elements of type T.
template <typename T>
constexpr graft_dtype DTypeOf() {
  if constexpr (std::is_same_v<T, bool>) {
    return GRAFT_BOOL;
  } else if constexpr (std::is_same_v<T, graft_string>) {
    return GRAFT_STRING;
  } else if constexpr (std::is_integral_v<T>) {
    constexpr int kStep = sizeof(T) == 8 ? 3 : sizeof(T) / 2;
    return static_cast<graft_dtype>((std::is_signed_v<T> ? GRAFT_I8 : GRAFT_U8) + kStep);
  } else if constexpr (std::is_same_v<T, float> || std::is_same_v<T, double>) {
    return sizeof(T) == 4 ? GRAFT_F32 : GRAFT_F64;
  } else {
    static_assert(std::is_same_v<T, std::complex<float>> ||
                  std::is_same_v<T, std::complex<double>>);
    return sizeof(T) == 8 ? GRAFT_C64 : GRAFT_C128;
  }
}

// Neither of these copies the bytes.
inline graft_string String(std::string_view text) { return {text.data(), text.size()}; }
inline std::string_view View(graft_string string) { return {string.data, string.size}; }

inline std::span<const graft_leaf> Leaves(const graft_tree& tree) {
  return {tree.leaves, static_cast<size_t>(tree.leaf_count)};
}

inline std::span<const int64_t> Shape(const graft_tensor& tensor) {
  return {tensor.shape, static_cast<size_t>(tensor.rank)};
}

// Empty unless the elements are of type T.
template <typename T>
std::span<const T> Elements(const graft_tensor& tensor) {
  if (tensor.dtype != DTypeOf<T>()) return {};
  return {static_cast<const T*>(tensor.data), graft_tensor_bytes(&tensor) / sizeof(T)};
}

// A tree of arguments. It owns its structure, but only refers to its leaves' elements.
class Value {
 public:
  using Fields = std::vector<std::pair<std::string, Value>>;

  static Value None() { return Value(GRAFT_NONE); }
  static Value Tuple(std::vector<Value> items) { return Value(GRAFT_TUPLE, std::move(items)); }
  static Value List(std::vector<Value> items) { return Value(GRAFT_LIST, std::move(items)); }
  static Value Dict(Fields fields) { return WithKeys(GRAFT_DICT, std::move(fields)); }
  static Value NamedTuple(Fields fields) { return WithKeys(GRAFT_NAMED_TUPLE, std::move(fields)); }

  // For any dtype. If the shape does not account for exactly these bytes, the leaf has no data.
  static Value Leaf(graft_dtype dtype, std::span<const std::byte> bytes,
                    std::vector<int64_t> shape) {
    Value leaf(GRAFT_LEAF);
    leaf.dtype_ = dtype;
    leaf.shape_ = std::move(shape);
    const graft_tensor tensor = leaf.AsTensor();
    if (graft_tensor_bytes(&tensor) == bytes.size()) leaf.data_ = bytes.data();
    return leaf;
  }
  template <std::ranges::borrowed_range Range>
  static Value Leaf(Range&& elements, std::vector<int64_t> shape) {
    return Leaf(DTypeOf<std::ranges::range_value_t<Range>>(), std::as_bytes(std::span(elements)),
                std::move(shape));
  }

  // The leaves point into this value.
  Status Flatten(const graft_tree& tree, std::vector<graft_tensor>& leaves) const {
    std::vector<std::vector<graft_value>> storage;
    const graft_value root = Lower(storage);
    leaves.resize(static_cast<size_t>(tree.leaf_count));
    graft_message message = {};
    return {graft_flatten(&tree, &root, leaves.data(), &message), message.text};
  }

 private:
  explicit Value(graft_node_kind kind, std::vector<Value> children = {})
      : kind_(kind), children_(std::move(children)) {}

  static Value WithKeys(graft_node_kind kind, Fields fields) {
    Value container(kind);
    for (auto& [key, child] : fields) {
      child.key_ = std::move(key);
      container.children_.push_back(std::move(child));
    }
    return container;
  }

  graft_tensor AsTensor() const {
    return {dtype_, static_cast<int32_t>(shape_.size()), shape_.data(), data_};
  }

  graft_value Lower(std::vector<std::vector<graft_value>>& storage) const {
    std::vector<graft_value> children;
    for (const Value& child : children_) children.push_back(child.Lower(storage));
    return {kind_, key_.c_str(), AsTensor(), static_cast<int32_t>(children_.size()),
            storage.emplace_back(std::move(children)).data()};
  }

  graft_node_kind kind_;
  std::vector<Value> children_;
  std::string key_;
  graft_dtype dtype_ = GRAFT_F32;
  std::vector<int64_t> shape_;
  const void* data_ = nullptr;
};

class Pool {
 public:
  // Zero means the CPUs that the process may use. Where threads cannot be
  // started, get() is null, which keeps calls on the calling thread.
  explicit Pool(int threads = 0) : pool_(graft_pool_create(threads), graft_pool_destroy) {}
  graft_pool* get() const { return pool_.get(); }

 private:
  std::unique_ptr<graft_pool, void (*)(graft_pool*)> pool_;
};

// A graft_context that owns its workspace, its state and its mapping of external weights.
class Context {
 public:
  Context() = default;
  explicit Context(const Pool& pool) { context_.pool = pool.get(); }
  explicit Context(Pool&&) = delete;
  Context(const Context&) = delete;
  Context& operator=(const Context&) = delete;
  ~Context() { graft_weights_close(&mapping_); }

  graft_context* get() { return &context_; }
  graft_context* operator->() { return &context_; }

  void ReserveWorkspace(size_t size) {
    if (size <= context_.workspace_size) return;
    workspace_.reset(new std::byte[size]);
    context_.workspace = workspace_.get();
    context_.workspace_size = size;
  }

  // Keeps the variables' values. A runner and the accessors below call this as needed.
  void ReserveState(size_t size) {
    if (size <= context_.state_size) return;
    size = std::max(size, 2 * context_.state_size);
    std::unique_ptr<std::byte[]> grown(new std::byte[size]());
    std::copy_n(static_cast<std::byte*>(context_.state), context_.state_size, grown.get());
    // The arguments of a call that is being retried may point into the old state.
    states_.push_back(std::move(grown));
    context_.state = states_.back().get();
    context_.state_size = size;
  }

  // Repeats `call`, which returns a graft_status, for as long as the state has to grow.
  template <typename Call>
  graft_status WithRoomForState(Call call) {
    graft_status code = call();
    for (; code == GRAFT_STATE_TOO_SMALL; code = call()) ReserveState(context_.state_needed);
    return code;
  }

  Status ResetState(const graft_model& model) {
    return Explain(WithRoomForState([&] { return graft_state_reset(&model, &context_); }));
  }

  template <typename T, size_t kExtent>
  Status ReadVariable(const graft_model& model, const char* name, std::span<T, kExtent> elements) {
    return Explain(WithRoomForState([&] {
      return graft_state_read(&model, &context_, name, elements.data(), elements.size_bytes());
    }));
  }

  template <typename T, size_t kExtent>
  Status WriteVariable(const graft_model& model, const char* name, std::span<T, kExtent> elements) {
    return Explain(WithRoomForState([&] {
      return graft_state_write(&model, &context_, name, elements.data(), elements.size_bytes());
    }));
  }

  Status OpenWeights(const graft_model& model, const std::string& path) {
    graft_weights_close(&mapping_);
    const graft_status code = graft_weights_open(&model, path.c_str(), &mapping_);
    context_.weights = mapping_.weights;
    return {code, code == GRAFT_OK ? "" : path + ": " + mapping_.error};
  }

  // Adds its cause to the status of a typed call made with this context.
  Status Explain(graft_status code) const {
    if (code == GRAFT_OK) return {};
    return {code, context_.error != nullptr ? context_.error : graft_status_text(code)};
  }

 private:
  graft_context context_ = {};
  graft_context mapping_ = {};
  std::unique_ptr<std::byte[]> workspace_;
  std::vector<std::unique_ptr<std::byte[]>> states_;  // Each at least twice the one before.
};

// Calls a function of any model, and owns the results until its next call.
class Runner {
 public:
  explicit Runner(const graft_function& function)
      : function_(&function), runner_(graft_runner_create(&function), graft_runner_destroy) {
    if (runner_ == nullptr) throw std::bad_alloc();
  }

  Status Run(Context& context, std::span<const graft_tensor> leaves) {
    if (std::ssize(leaves) != function_->arguments->leaf_count) {
      return {GRAFT_BAD_ARGUMENT, "arguments: expected " +
                                      std::to_string(function_->arguments->leaf_count) +
                                      " leaves, got " + std::to_string(leaves.size())};
    }
    graft_message message = {};
    graft_status code = graft_runner_bind(runner_.get(), leaves.data(), &message);
    if (code == GRAFT_OK) {
      code = context.WithRoomForState([&] {
        message.text[0] = '\0';
        return graft_runner_run(runner_.get(), context.get(), &message);
      });
    }
    has_results_ = code == GRAFT_OK;
    return {code, message.text};
  }

  // `arguments` is a tuple, or a named tuple keyed by the arguments' names.
  Status Run(Context& context, const Value& arguments) {
    std::vector<graft_tensor> leaves;
    const Status status = arguments.Flatten(*function_->arguments, leaves);
    return status.ok() ? Run(context, leaves) : status;
  }

  // In leaf order. Empty until a call succeeds.
  std::span<const graft_tensor> results() const {
    return {graft_runner_results(runner_.get()),
            has_results_ ? Leaves(*function_->result).size() : 0};
  }

  // Null if there is no such leaf.
  const graft_tensor* FindResult(const std::string& path) const {
    const int32_t index = graft_find_leaf(function_->result, path.c_str());
    return has_results_ && index >= 0 ? &results()[static_cast<size_t>(index)] : nullptr;
  }

 private:
  const graft_function* function_;
  std::unique_ptr<graft_runner, void (*)(graft_runner*)> runner_;
  bool has_results_ = false;
};

}  // namespace graft::runtime

#endif  // GRAFT_RUNTIME_HPP_
