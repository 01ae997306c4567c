#include "compiler/passes/simplify.h"

#include <algorithm>
#include <array>
#include <set>
#include <string_view>

#include "absl/container/flat_hash_map.h"
#include "compiler/ir/rewriter.h"
#include "compiler/ir/type_inference.h"
#include "compiler/passes/fold_constants.h"
#include "compiler/passes/liveness.h"
#include "compiler/passes/simplify_rules.h"
#include "compiler/support/status_macros.h"

namespace graft {
namespace {

// Larger constants are merged only if they share their bytes.
constexpr size_t kMaxHashedBytes = 64 << 10;
// These two keep the time for one op bounded.
constexpr size_t kMaxCompared = 16;
constexpr int kMaxRuleDepth = 32;

uint64_t HashOf(const Op& op) {
  uint64_t hash = op.primitive.index();
  const auto mix = [&](uint64_t word) { hash = (hash ^ word) * 0x9e3779b97f4a7c15 + (hash >> 32); };
  for (Value operand : op.operands) mix(operand.id());
  mix(static_cast<uint64_t>(op.result().dtype()));
  for (const Dim& dim : op.result().shape()) mix(dim.constant());
  if (const auto* elementwise = op.As<ElementwiseOp>()) mix(static_cast<uint64_t>(elementwise->fn));
  if (const auto* size = op.As<DimValueOp>()) mix(std::hash<std::string>()(size->dim.ToString()));
  if (const auto* slice = op.As<SliceOp>()) {
    for (const Dim& start : slice->starts) mix(start.constant());
  }
  if (const auto* constant = op.As<ConstantOp>()) {
    const std::string_view bytes(reinterpret_cast<const char*>(constant->value.data()),
                                 constant->value.byte_size());
    mix(bytes.size() <= kMaxHashedBytes ? std::hash<std::string_view>()(bytes)
                                        : reinterpret_cast<uintptr_t>(bytes.data()));
  }
  return hash;
}

// For closed regions.
bool AreEquivalent(const Block& a, const Block& b) {
  if (a.ops.size() != b.ops.size()) return false;
  absl::flat_hash_map<Value, Value> twin;
  const auto pair_up = [&](const Values& x, const Values& y) {
    for (size_t i = 0; i < x.size(); ++i) twin[x[i]] = y[i];
  };
  const auto are_twins = [&](const Values& x, const Values& y) {
    return std::ranges::equal(x, y, {}, [&](Value value) { return twin[value]; });
  };
  pair_up(a.parameters, b.parameters);
  for (size_t i = 0; i < a.ops.size(); ++i) {
    if (a.ops[i]->primitive != b.ops[i]->primitive ||
        !are_twins(a.ops[i]->operands, b.ops[i]->operands)) {
      return false;
    }
    pair_up(a.ops[i]->results, b.ops[i]->results);
  }
  return are_twins(a.results, b.results);
}

// Cheaper to compute where it is used than to keep in memory.
bool IsFreeToRepeat(const Op& op) { return op.Is<BroadcastOp, IotaOp>(); }

// The ops that the open blocks have made so far, by what they compute.
class AvailableOps {
 public:
  // A closed block cannot use what came before it.
  void Enter(bool closed) { scopes_.push_back({{}, closed}); }
  void Leave() { scopes_.pop_back(); }

  // Returns an earlier op with the same results, or else remembers this one and returns it.
  const Op& Intern(const Op& op) {
    const uint64_t hash = HashOf(op);
    for (auto scope = scopes_.rbegin(); scope != scopes_.rend(); ++scope) {
      if (const auto bucket = scope->ops.find(hash); bucket != scope->ops.end()) {
        for (const Op* other : bucket->second) {
          if (other->operands == op.operands && other->primitive == op.primitive &&
              std::ranges::equal(other->regions, op.regions, AreEquivalent)) {
            return *other;
          }
        }
      }
      if (scope->closed || IsFreeToRepeat(op)) break;
    }
    std::vector<const Op*>& bucket = scopes_.back().ops[hash];
    if (bucket.size() == kMaxCompared) bucket.erase(bucket.begin());
    bucket.push_back(&op);
    return op;
  }

 private:
  struct Scope {
    absl::flat_hash_map<uint64_t, std::vector<const Op*>> ops;
    bool closed = false;
  };
  std::vector<Scope> scopes_{1};
};

// A region of a loop, split into what is the same in every iteration and the rest.
struct SplitRegion {
  Block invariant;
  Block varying;
};

// `fixed` and `carried` are the positions of the state that does not, and does, change.
SplitRegion Split(const Block& region, const Axes& fixed, const Axes& carried) {
  SplitRegion split{{Pick(region.parameters, fixed)},
                    {Pick(region.parameters, carried), {}, region.results}};
  std::set<Value> varies(region.parameters.begin(), region.parameters.end());
  for (Value parameter : split.invariant.parameters) varies.erase(parameter);
  bool symbols_are_outer = true;
  for (const Op* op : region.ops) {
    symbols_are_outer = symbols_are_outer && !op->Is<BindDimOp>();
    bool hoists = symbols_are_outer && !op->results.empty() && !op->Is<WhileOp, CaseOp>() &&
                  std::ranges::none_of(op->operands, [&](Value v) { return varies.contains(v); });
    if (hoists) {
      // A check that comes with the op must not fail a loop that never runs.
      const auto types = InferTypes(op->primitive, TypesOf(op->operands), op->regions);
      hoists = types.ok() && types->requirements.empty();
    }
    if (hoists) split.invariant.ops.push_back(op);
    if (!hoists || IsFreeToRepeat(*op)) split.varying.ops.push_back(op);
    if (!hoists) varies.insert(op->results.begin(), op->results.end());
  }
  return split;
}

// Creates each op as it was, which checks it, and then looks for better results.
class Simplifier : public Rewriter, public Emitter {
 public:
  explicit Simplifier(const Function& function) : live_(FindLiveValues(function)) {}

  Value Emit(Primitive primitive, Values operands) override {
    return Improve(builder().Create(std::move(primitive), std::move(operands))).front();
  }

 private:
  bool IsLive(Value value) const { return live_[value.id()]; }

  // Values that are not live map to null.
  Values Rewrite(const Op& op, const Values& operands) override {
    if (std::ranges::none_of(op.results, [&](Value v) { return IsLive(v); }) && !HasEffects(op)) {
      return Values(op.results.size());
    }
    if (op.Is<WhileOp>()) return RewriteWhile(op, operands);
    if (op.Is<CaseOp>()) return RewriteCase(op, operands[0]);
    if (op.Is<AssertOp>() && SplatOf(operands[0]) && SplatOf(operands[0])->GetInteger(0) != 0) {
      return {};
    }
    std::vector<Block> regions;
    for (const Block& region : op.regions) {
      regions.push_back(RewriteRegion(region, TypesOf(region.parameters), /*closed=*/true));
    }
    return Improve(builder().Create(op.primitive, operands, std::move(regions)));
  }

  Block RewriteRegion(const Block& region, const std::vector<TensorType>& parameters, bool closed) {
    available_.Enter(closed);
    Block rewritten = builder().BuildRegion(
        parameters, [&](const Values& arguments) { return Splice(region, arguments); });
    available_.Leave();
    return rewritten;
  }

  // Takes the results of an op that was just created.
  Values Improve(const Values& results) {
    if (!builder().ok() || results.empty()) return results;
    const Op& op = *results.front().op();
    const bool is_control = op.Is<WhileOp, CaseOp>();
    if (depth_ < kMaxRuleDepth) {
      ++depth_;
      Values better = is_control ? Values() : ApplyRules(op, *this);
      if (better.empty()) better = Folded(op);
      --depth_;
      if (TypesOf(better) == TypesOf(results)) return better;
    }
    return is_control ? results : available_.Intern(op).results;
  }

  Values Folded(const Op& op) {
    Values constants;
    for (Tensor& tensor : folder_.Fold(op).value_or(std::vector<Tensor>())) {
      constants.push_back(Emit(ConstantOp{std::move(tensor)}, {}));
    }
    return constants;
  }

  // Puts `values` at `places` among `all`.
  static Values Placed(Values all, const Axes& places, const Values& values) {
    for (size_t i = 0; i < places.size(); ++i) all[places[i]] = values[i];
    return all;
  }

  Values RewriteCase(const Op& op, Value index) {
    if (op.regions.size() == 1) return Splice(op.regions[0], {});
    if (const Tensor* constant = SplatOf(index)) {
      const size_t branch = constant->Load<uint32_t>(0);
      return Splice(op.regions[std::min(branch, op.regions.size() - 1)], {});
    }
    Axes used;
    for (Value result : op.results) {
      if (IsLive(result)) used.push_back(result.index());
    }
    std::vector<Block> branches;
    for (const Block& branch : op.regions) {
      branches.push_back(
          RewriteRegion({{}, branch.ops, Pick(branch.results, used)}, {}, /*closed=*/false));
    }
    return Placed(Values(op.results.size()), used,
                  Improve(builder().Create(CaseOp{}, {index}, std::move(branches))));
  }

  Values RewriteWhile(const Op& op, const Values& initial) {
    const Block& body = op.regions[1];
    Axes fixed;
    Axes carried;
    for (Value result : op.results) {
      const int i = result.index();
      const bool is_fixed =
          body.results[i] == body.parameters[i] || body.results[i] == op.operands[i];
      if (IsLive(result)) (is_fixed ? fixed : carried).push_back(i);
    }
    std::array<SplitRegion, 2> splits = {Split(op.regions[0], fixed, carried),
                                         Split(body, fixed, carried)};
    splits[1].varying.results = Pick(body.results, carried);

    const Values state = Pick(initial, carried);
    std::vector<Block> regions;
    for (const SplitRegion& split : splits) {
      Splice(split.invariant, Pick(initial, fixed));
      regions.push_back(RewriteRegion(split.varying, TypesOf(state), /*closed=*/false));
    }
    return Placed(initial, carried,
                  Improve(builder().Create(WhileOp{}, state, std::move(regions))));
  }

  std::vector<bool> live_;
  AvailableOps available_;
  SmallFolder folder_;
  int depth_ = 0;
};

}  // namespace

absl::StatusOr<Function> Simplify(const Function& function) {
  GRAFT_ASSIGN_OR_RETURN(const Function simplified, Simplifier(function).Run(function));
  return FoldLargeConstants(simplified);
}

}  // namespace graft
