// Runs the nodes of one graph in an order that its edges allow, and follows deadness.
//
// After a Switch on a run-time predicate, a value is live only under a guard. Nodes with
// a guard wait until the others have run, and then run together in a branch on it.
#include <algorithm>
#include <deque>
#include <iterator>
#include <map>
#include <set>
#include <utility>

#include "compiler/ir/limits.h"
#include "compiler/support/status_macros.h"
#include "frontends/tensorflow/importer.h"
#include "frontends/tensorflow/prepare.h"

namespace graft::tensorflow {
namespace {

using Kind = Item::Kind;

// A run-time choice of one of a Switch's outputs.
struct Selector {
  Value value;
  int count;
  friend std::strong_ordering operator<=>(const Selector&, const Selector&) = default;
};

// Pairs of a selector and the side that it must take, sorted.
using Guard = std::vector<std::pair<int, int>>;

// Returns false if the two contradict each other.
bool Tighten(Guard& guard, const Guard& other) {
  if (other.empty()) return true;
  Guard both;
  std::ranges::set_union(guard, other, std::back_inserter(both));
  guard = std::move(both);
  return std::ranges::adjacent_find(guard, {}, &Guard::value_type::first) == guard.end();
}

bool IsMerge(const GraphNode& node) { return node.op == "Merge" || node.op == "RefMerge"; }
bool IsSwitch(const GraphNode& node) {
  return node.op == "Switch" || node.op == "RefSwitch" || node.op == "_SwitchN";
}

class Scheduler {
 public:
  Scheduler(Importer& importer, const Dataflow& dataflow, const Attributes& values)
      : importer_(importer),
        builder_(importer.builder()),
        dataflow_(dataflow),
        values_(values),
        states_(dataflow.nodes.size()) {}

  Items Run(const Items& arguments) {
    for (int id = 0; id < states_.size(); ++id) {
      const GraphNode& node = dataflow_.nodes[id];
      states_[id].waits = node.inputs.size() + node.controls.size();
      for (int control : node.controls) states_[control].users.push_back(id);
      for (const Endpoint& input : node.inputs) {
        states_[input.node].users.push_back(id);
        pending_[input].insert(id);
      }
    }
    for (const Endpoint& result : dataflow_.results) pending_[result].insert(kFetch);
    for (size_t i = 0; i < arguments.size(); ++i) {
      states_[dataflow_.arguments[i]].outputs = {{arguments[i]}};
    }
    for (int id = 0; id < states_.size(); ++id) {
      if (states_[id].waits == 0) Enqueue(id);
    }
    RunUnder({});
    for (int id = 0; id < states_.size() && builder_.ok(); ++id) {
      if (states_[id].waits == 0) continue;
      builder_.set_origin(Describe(dataflow_.nodes[id]));
      builder_.Fail("this node depends on a cycle that is not a loop");
    }
    Items results;
    for (const Endpoint& result : dataflow_.results) results.push_back(Fetch(result));
    return results;
  }

 private:
  static constexpr int kFetch = -1;  // In place of a node that uses an output.

  struct Output {
    Item item;
    Guard guard;
  };
  struct State {
    size_t waits = 0;
    std::vector<int> users;
    bool is_dead = false;
    Guard guard;
    std::vector<Output> outputs;
  };

  const Output& OutputAt(const Endpoint& endpoint) {
    const State& state = states_[endpoint.node];
    if (state.is_dead) return dead_;
    if (endpoint.index < state.outputs.size()) return state.outputs[endpoint.index];
    builder_.set_origin(Describe(dataflow_.nodes[endpoint.node]));
    builder_.Fail(absl::StrCat("it has no output ", endpoint.index));
    return dead_;
  }

  Item Fetch(const Endpoint& result) {
    if (!builder_.ok()) return {};
    const Output& output = OutputAt(result);
    builder_.set_origin(Describe(dataflow_.nodes[result.node]));
    const std::string message = absl::StrCat(
        "output ", result.index, " is fetched, but it is dead: a Switch took the other side");
    if (output.item.is(Kind::kDead)) builder_.Fail(message);
    if (!output.guard.empty()) Assert(Holds(output.guard), message);
    return output.item;
  }

  // Finds the guard of a node whose inputs have all run.
  void Enqueue(int id) {
    const GraphNode& node = dataflow_.nodes[id];
    State& state = states_[id];
    if (IsMerge(node)) {
      state.is_dead = !node.inputs.empty();
      for (const Endpoint& input : node.inputs) {
        const Output& output = OutputAt(input);
        if (output.item.is(Kind::kDead)) continue;
        Guard shared;
        std::ranges::set_intersection(state.guard, output.guard, std::back_inserter(shared));
        state.guard = std::exchange(state.is_dead, false) ? output.guard : shared;
      }
    } else if (node.op != "ControlTrigger") {
      for (const Endpoint& input : node.inputs) {
        const Output& output = OutputAt(input);
        state.is_dead |= output.item.is(Kind::kDead) || !Tighten(state.guard, output.guard);
      }
      for (int control : node.controls) {
        state.is_dead |= states_[control].is_dead || !Tighten(state.guard, LiveWhen(control));
      }
    }
    if (state.guard.size() > kMaxNesting) {
      builder_.Fail(Unsupported("Switch nodes nest deeper than the limit of ", kMaxNesting));
    }
    if (state.is_dead) {
      dead_nodes_.push_back(id);
    } else {
      ready_[state.guard].insert(id);
    }
  }

  const Guard& LiveWhen(int id) const {
    const State& state = states_[id];
    return IsMerge(dataflow_.nodes[id]) && !state.outputs.empty() ? state.outputs[0].guard
                                                                  : state.guard;
  }

  void Retire(int id) {
    for (const Endpoint& input : dataflow_.nodes[id].inputs) pending_[input].erase(id);
    for (int user : states_[id].users) {
      if (--states_[user].waits == 0 && builder_.ok()) Enqueue(user);
    }
  }

  // Runs the nodes whose guards start with `assumed`, which holds in the open block.
  void RunUnder(const Guard& assumed) {
    while (builder_.ok()) {
      if (!dead_nodes_.empty()) {
        Retire(dead_nodes_.front());
        dead_nodes_.pop_front();
        continue;
      }
      const auto next = ready_.lower_bound(assumed);
      if (next == ready_.end()) return;
      const Guard& guard = next->first;
      if (std::ranges::mismatch(assumed, guard).in1 != assumed.end()) return;
      if (guard.size() > assumed.size()) {
        Branch(assumed, guard[assumed.size()].first);
        continue;
      }
      const int id = next->second.extract(next->second.begin()).value();
      if (next->second.empty()) ready_.erase(next);
      Execute(id);
      executed_.push_back(id);
      Retire(id);
    }
  }

  void Execute(int id) {
    const GraphNode& node = dataflow_.nodes[id];
    State& state = states_[id];
    if (!state.outputs.empty()) return;  // An argument.
    Items inputs;
    bool is_contested = false;
    for (const Endpoint& input : node.inputs) {
      inputs.push_back(OutputAt(input).item);
      is_contested |= OutputAt(input).guard.size() > state.guard.size();
    }
    if (IsMerge(node) && is_contested) return MergeAtRunTime(id);
    const Items outputs = HasPlaceholders(node.attributes)
                              ? importer_.Apply(node, Substituted(node.attributes, values_), inputs)
                              : importer_.Apply(node, node.attributes, inputs);
    for (const Item& item : outputs) state.outputs.push_back({item, state.guard});
    const auto is_dead = [](const Item& item) { return item.is(Kind::kDead); };
    if (!builder_.ok() || !IsSwitch(node) || std::ranges::any_of(outputs, is_dead)) return;

    const int count = static_cast<int>(outputs.size());
    const int selector = SelectorOf({importer_.TensorOf(inputs[1]), count});
    for (int side = 0; side < count; ++side) {
      if (!Tighten(state.outputs[side].guard, {{selector, side}})) state.outputs[side] = dead_;
    }
  }

  int SelectorOf(const Selector& selector) {
    const auto [place, is_new] = selector_ids_.emplace(selector, selectors_.size());
    if (is_new) selectors_.push_back(selector);
    return place->second;
  }

  Value Holds(const Guard& guard) {
    Value all = Scalar(builder_, DType::kBool, 1);
    for (const auto& [selector, side] : guard) {
      const Value index = Convert(selectors_[selector].value, DType::kI32);
      const bool is_last = side + 1 == selectors_[selector].count;
      all = all & (is_last ? Less(index, 0) | GreaterEqual(index, side) : Equal(index, side));
    }
    return all;
  }

  // Whether the guards are exactly the sides of one selector.
  bool CoverAllCases(const std::set<Guard>& guards) const {
    if (guards.contains({})) return true;
    const int selector = guards.begin()->front().first;
    for (int side = 0; side < selectors_[selector].count; ++side) {
      if (!guards.contains({{selector, side}})) return false;
    }
    return true;
  }

  void MergeAtRunTime(int id) {
    const GraphNode& node = dataflow_.nodes[id];
    State& state = states_[id];
    builder_.set_origin(Describe(node));
    Items candidates;
    std::set<Guard> extra_guards;
    Value choice = Scalar(builder_, DType::kI32, 0), position = choice;
    Value is_live = Scalar(builder_, DType::kBool, 0);
    // Backward, so that the first live input wins.
    for (int i = static_cast<int>(node.inputs.size()); i-- > 0;) {
      const Output& input = OutputAt(node.inputs[i]);
      if (input.item.is(Kind::kDead)) continue;
      Guard extra;
      std::ranges::set_difference(input.guard, state.guard, std::back_inserter(extra));
      const Value holds = Holds(extra);
      choice = Select(holds, static_cast<double>(candidates.size()), choice);
      position = Select(holds, i, position);
      is_live = is_live | holds;
      candidates.push_back(input.item);
      extra_guards.insert(std::move(extra));
    }
    const Items merged = importer_.flow().Choose(choice, static_cast<int>(candidates.size()),
                                                 [&](int i) { return Items{candidates[i]}; });
    Guard guard = state.guard;
    if (!CoverAllCases(extra_guards)) Tighten(guard, {{SelectorOf({is_live, 2}), 1}});
    state.outputs = {{merged.front(), guard}, {position, guard}};
  }

  // What leaves a branch. Outputs of different sides that only feed one Merge share a place.
  struct Exports {
    std::vector<Items> items;  // By side, and then by place.
    std::map<int, size_t> merges;
    std::vector<std::pair<Endpoint, size_t>> outputs;
    std::vector<std::pair<int, size_t>> selectors;

    size_t Add(int side, const Item& item, std::optional<int> merge = std::nullopt) {
      size_t place = items[side].size();
      if (merge) place = merges.emplace(*merge, place).first->second;
      if (place == items[side].size() || !items[side][place].is(Kind::kNothing)) {
        place = items[side].size();
        for (Items& column : items) column.emplace_back();
      }
      items[side][place] = item;
      return place;
    }
  };

  void Export(int side, size_t first_node, size_t first_selector, Exports& exports) {
    for (size_t i = first_node; i < executed_.size(); ++i) {
      const std::vector<Output>& outputs = states_[executed_[i]].outputs;
      for (int index = 0; index < outputs.size(); ++index) {
        const Endpoint endpoint = {executed_[i], index};
        const std::set<int>& users = pending_[endpoint];
        if (users.empty() || outputs[index].item.is(Kind::kDead)) continue;
        const int user = *users.begin();
        const bool feeds_merge =
            users.size() == 1 && user != kFetch && IsMerge(dataflow_.nodes[user]);
        exports.outputs.emplace_back(endpoint,
                                     exports.Add(side, outputs[index].item,
                                                 feeds_merge ? std::optional(user) : std::nullopt));
      }
    }
    for (size_t i = first_selector; i < selectors_.size(); ++i) {
      exports.selectors.emplace_back(i, exports.Add(side, selectors_[i].value));
    }
  }

  void Branch(const Guard& assumed, int id) {
    const Selector selector = selectors_[id];
    Branches branches(importer_.flow());
    Exports exports = {.items = std::vector<Items>(selector.count)};
    for (int side = 0; side < selector.count; ++side) {
      const size_t first_node = executed_.size(), first_selector = selectors_.size();
      branches.Add([&] { RunUnder(Joined(assumed, {{id, side}})); });
      Export(side, first_node, first_selector, exports);
    }
    const Items results =
        branches.Finish(Convert(selector.value, DType::kI32), std::move(exports.items));
    if (!builder_.ok()) return;
    for (const auto& [endpoint, place] : exports.outputs) {
      states_[endpoint.node].outputs[endpoint.index].item = results[place];
    }
    for (const auto& [index, place] : exports.selectors) {
      selectors_[index].value = importer_.TensorOf(results[place]);
    }
  }

  Importer& importer_;
  Builder& builder_;
  const Dataflow& dataflow_;
  const Attributes& values_;
  const Output dead_ = {Item::Of(Kind::kDead)};
  std::vector<State> states_;
  std::map<Endpoint, std::set<int>> pending_;  // The users that have not run yet.
  std::map<Guard, std::set<int>> ready_;
  std::deque<int> dead_nodes_;
  std::vector<int> executed_;
  std::vector<Selector> selectors_;
  std::map<Selector, int> selector_ids_;
};

}  // namespace

Items Importer::Run(const Dataflow& dataflow, const Items& arguments, const Attributes& values) {
  steps_ += std::ssize(dataflow.nodes);
  if (steps_ > kMaxOps) {
    builder_.Fail(Unsupported("the function is above the limit of ", kMaxOps, " ops"));
  }
  return Scheduler(*this, dataflow, values).Run(arguments);
}

}  // namespace graft::tensorflow
