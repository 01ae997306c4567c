#include "schedules/cpu/prefetch.h"

#include <string>
#include <utility>

namespace graft {
namespace {

using Halide::Expr;
using Halide::Internal::Call;

constexpr std::string_view kMark = "prefetch_from_";

class MarkReplacer : public Halide::Internal::IRMutator {
  using IRMutator::visit;

  Halide::Internal::Stmt visit(const Halide::Internal::For* loop) override {
    has_prefetched_ = false;
    return IRMutator::visit(loop);
  }

  Expr visit(const Call* call) override {
    if (!call->name.starts_with(kMark)) return IRMutator::visit(call);
    // Unrolling has left many marks in the loop's body.
    if (std::exchange(has_prefetched_, true)) return call->args[0];
    const Expr buffer =
        Halide::Internal::Variable::make(Halide::Handle(), call->name.substr(kMark.size()));
    const Expr position = Halide::Internal::extract_lane(call->args[1], 0);
    const Expr prefetch = Call::make(call->type.element_of(), Call::prefetch,
                                     {buffer, position, 1, 1}, Call::Intrinsic);
    return Halide::Internal::Let::make("prefetched", prefetch, call->args[0]);
  }

  bool has_prefetched_ = false;
};

}  // namespace

Expr MarkPrefetch(const Expr& value, const Halide::ImageParam& buffer, const Expr& position) {
  return Call::make(value.type(), std::string(kMark) + buffer.name(), {value, position},
                    Call::PureExtern);
}

void InsertPrefetches(Halide::Module& module) {
  for (Halide::Internal::LoweredFunc& function : module.functions()) {
    function.body = MarkReplacer().mutate(function.body);
  }
}

}  // namespace graft
