#include "frontends/trace/execution.h"

#include <algorithm>
#include <atomic>
#include <list>
#include <mutex>
#include <shared_mutex>
#include <string_view>

#include "absl/container/flat_hash_map.h"
#include "compiler/eval/evaluator.h"
#include "frontends/trace/compiler.h"
#include "frontends/trace/plan.h"
#include "graft/trace/execution.h"

namespace graft::trace {
namespace detail {
namespace {

// A longer trace runs in pieces, which bounds the memory that running it takes.
constexpr size_t kMaxOperationsInProgram = 16384;
// Past either of these, the programs that were used longest ago are forgotten.
constexpr size_t kMaxPrograms = 256;
constexpr int64_t kMaxOpsInPrograms = 250'000;
// What compiling costs, in the evaluator's scalar operations: a fixed part, and one for each op.
constexpr int64_t kWorkToCompile = 30'000'000;
constexpr int64_t kWorkToCompileOp = 500'000;
// A filled tensor up to this size is made ahead of its trace, and is an input of it. So a loop
// that starts from zeros has a first step like the others.
constexpr int64_t kLargestFillMadeAhead = int64_t{1} << 26;

std::atomic<Execution> execution = Execution::kAutomatic;
std::atomic<int64_t> program_count, compilation_count, evaluator_run_count, compiled_run_count;

using IrTensors = std::vector<ir::Tensor>;

// Fails with "resource exhausted" if `work_left` runs out.
absl::StatusOr<IrTensors> EvaluateWithin(const ir::Function& function, const IrTensors& inputs,
                                         int64_t& work_left) {
  // The body, as the only branch of a case that captures the parameters.
  const Op whole = {CaseOp{}, {Value()}, {{{}, function.body.ops, function.body.results}}};
  const auto input = [&](Value value) {
    return value ? inputs[value.index()] : ir::Tensor(ir::DType::kI32, {});
  };
  return EvaluateWithBudget(whole, input, work_left);
}

absl::StatusOr<IrTensors> EvaluateFully(const ir::Function& function, const IrTensors& inputs) {
  int64_t plenty = int64_t{1} << 62;
  return EvaluateWithin(function, inputs, plenty);
}

class Program {
 public:
  explicit Program(ir::Function function)
      : function_(std::move(function)), work_left_(kWorkToCompile + kWorkToCompileOp * op_count()) {
    has_strings_ = std::ranges::any_of(function_.graph->values, [](const ValueData& value) {
      return value.type.dtype == ir::DType::kString;
    });
  }

  int64_t op_count() const { return std::ssize(function_.graph->ops); }

  absl::StatusOr<IrTensors> Run(const IrTensors& inputs) {
    const Execution mode = has_strings_ ? Execution::kEvaluator : execution.load();
    if (mode == Execution::kEvaluator) {
      ++evaluator_run_count;
      return EvaluateFully(function_, inputs);
    }
    if (const int64_t budget = work_left_; mode == Execution::kAutomatic && budget > 0) {
      int64_t left = budget;
      absl::StatusOr<IrTensors> results = EvaluateWithin(function_, inputs, left);
      work_left_ -= budget - left;
      if (!absl::IsResourceExhausted(results.status())) {
        ++evaluator_run_count;
        return results;
      }
    }
    const LoadedFunction& loaded = Compiled();
    ++compiled_run_count;
    return loaded.Run(inputs);
  }

 private:
  const LoadedFunction& Compiled() {
    const std::lock_guard lock(compiling_);
    if (loaded_ == nullptr) {
      loaded_ = std::make_unique<LoadedFunction>(function_);
      ++compilation_count;
      work_left_ = 0;
    }
    return *loaded_;
  }

  const ir::Function function_;
  bool has_strings_;
  std::atomic<int64_t> work_left_;
  std::mutex compiling_;
  std::unique_ptr<LoadedFunction> loaded_;
};

class ProgramCache {
 public:
  std::shared_ptr<Program> Get(const std::string& key, absl::FunctionRef<ir::Function()> lower) {
    std::unique_lock lock(mutex_);
    if (std::shared_ptr<Program> known = Find(key)) return known;
    lock.unlock();
    auto program = std::make_shared<Program>(lower());
    lock.lock();
    if (std::shared_ptr<Program> known = Find(key)) return known;
    ++program_count;
    entries_.emplace_front(key, program);
    index_.emplace(entries_.front().first, entries_.begin());
    op_count_ += program->op_count();
    while (entries_.size() > kMaxPrograms ||
           (entries_.size() > 1 && op_count_ > kMaxOpsInPrograms)) {
      op_count_ -= entries_.back().second->op_count();
      index_.erase(entries_.back().first);
      entries_.pop_back();
    }
    return program;
  }

 private:
  // The most recently used comes first.
  using Entries = std::list<std::pair<std::string, std::shared_ptr<Program>>>;

  std::shared_ptr<Program> Find(const std::string& key) {
    const auto found = index_.find(key);
    if (found == index_.end()) return nullptr;
    entries_.splice(entries_.begin(), entries_, found->second);
    return found->second->second;
  }

  std::mutex mutex_;
  Entries entries_;
  absl::flat_hash_map<absl::string_view, Entries::iterator> index_;
  int64_t op_count_ = 0;
};

// Never destroyed, since other threads may be running programs as the process ends.
ProgramCache& Programs() {
  static auto* const kPrograms = new ProgramCache;
  return *kPrograms;
}

template <typename Handles>
IrTensors ValuesOf(const Handles& handles) {
  IrTensors values;
  for (const Handle& handle : handles) values.push_back(ValueOf(handle));
  return values;
}

// Keeps the results of the operations that are live, or that others outside the piece await.
void RunPiece(std::span<const Operation> piece, Location where) {
  Plan plan;
  std::vector<Node*> kept;
  {
    const std::shared_lock lock(GraphMutex());
    absl::flat_hash_map<const Node*, int> uses;
    std::vector<Node*> pending;
    for (const Operation& operation : piece) {
      Node& node = Access::NodeOf(operation);
      if (node.is_concrete) continue;
      pending.push_back(&node);
      plan.AddOperation(node);
      for (const Handle& operand : node.operands) ++uses[&Access::NodeOf(operand)];
    }
    for (Node* node : pending) {
      if (node->handles <= uses[node]) continue;
      kept.push_back(node);
      for (const Tensor& result : ResultsOf(*node)) plan.AddOutput(result);
    }
  }
  if (kept.empty()) return;
  const std::shared_ptr<Program> program = Programs().Get(plan.key(), [&] { return plan.Lower(); });
  const IrTensors results = OrThrow(program->Run(ValuesOf(plan.inputs())), where);
  auto next = results.begin();
  for (Node* node : kept) {
    const auto first = std::exchange(next, next + std::ssize(*node->types));
    Materialize(*node, {first, next});
  }
}

void CheckCanRun(const Node& node, Location where) {
  CheckHasValue(node, where);
  for (const Type& type : *node.types) {
    if (!StaticExtents(type.ir.shape)) {
      Throw(where, "a tensor of " + type.text + " has no value outside the function that sizes it");
    }
  }
}

bool IsModestFill(const Node& node) {
  return std::string_view(node.name) == "full" &&
         ElementCount(node.types->front().ir.shape).constant() <= kLargestFillMadeAhead;
}

}  // namespace

void RunPending(std::span<const Tensor> tensors, Location where) {
  for (const Tensor& tensor : tensors) Access::NodeOf(tensor, where);
  std::vector<Operation> order;
  {
    const std::shared_lock lock(GraphMutex());
    order = PendingOrder(tensors, [](const Node&) { return true; });
  }
  for (const Operation& operation : order) CheckCanRun(Access::NodeOf(operation), where);
  for (const Operation& operation : order) {
    Node& node = Access::NodeOf(operation);
    if (IsModestFill(node)) Materialize(node, OrThrow(EvaluateFully(node.recipe->function, {})));
  }
  // From the back, so that each piece can be let go of as soon as it has run.
  std::ranges::reverse(order);
  while (!order.empty()) {
    const auto size = static_cast<ptrdiff_t>(std::min(order.size(), kMaxOperationsInProgram));
    const std::vector<Operation> piece(order.rbegin(), order.rbegin() + size);
    order.erase(order.end() - size, order.end());
    RunPiece(piece, where);
  }
}

std::vector<Tensor> RunNow(const Recipe& recipe, const std::vector<Tensor>& operands,
                           Location where) {
  RunPending(operands, where);
  const auto program = Programs().Get("now " + recipe.key, [&] { return recipe.function; });
  std::vector<Tensor> results;
  for (ir::Tensor& value : OrThrow(program->Run(ValuesOf(operands)), where)) {
    results.push_back(NewConcrete(std::move(value), true));
  }
  return results;
}

void Eval(std::span<const Tensor> tensors) { RunPending(tensors, Location()); }

Tensor MakeConcrete(const Tensor& tensor, bool is_materialized) {
  Eval({&tensor, 1});
  if (tensor.is_materialized() == is_materialized) return tensor;
  return NewConcrete(ValueOf(tensor), is_materialized);
}

}  // namespace detail

void SetExecution(Execution execution) { detail::execution = execution; }

Statistics GetStatistics() {
  return {detail::program_count, detail::compilation_count, detail::evaluator_run_count,
          detail::compiled_run_count};
}

}  // namespace graft::trace
