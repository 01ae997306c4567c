#include "schedules/cpu/plain_pointers.h"

namespace graft {
namespace {

using Halide::Expr;
using Halide::Internal::Call;
using Halide::Internal::Variable;

class HostLookupRemover : public Halide::Internal::IRMutator {
  using IRMutator::visit;

  Expr visit(const Call* call) override {
    if (call->name != Call::buffer_get_host) return IRMutator::visit(call);
    return Variable::make(call->type, call->args[0].as<Variable>()->name + ".address");
  }
};

}  // namespace

void UsePlainPointers(Halide::Module& module) {
  for (Halide::Internal::LoweredFunc& function : module.functions()) {
    if (function.linkage == Halide::LinkageType::Internal) continue;
    function.body = HostLookupRemover().mutate(function.body);
    for (Halide::Internal::LoweredArgument& argument : function.args) {
      if (!argument.is_buffer()) continue;
      argument = {argument.name + ".buffer.address",
                  Halide::Argument::InputScalar,
                  Halide::Handle(),
                  0,
                  {}};
    }
  }
}

}  // namespace graft
