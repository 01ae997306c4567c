#include "compiler/codegen/entry.h"

#include <cstddef>
#include <map>

#include "compiler/codegen/object_file.h"
#include "compiler/ir/limits.h"
#include "compiler/lower/compile_kernels.h"
#include "graft/core.h"
#include "llvm/IR/IRBuilder.h"
#include "llvm/IR/Module.h"

namespace graft {
namespace {

using llvm::BasicBlock;
using IrValue = llvm::Value*;

// Where graft_context has its fields, on a target whose pointers and sizes take `word` bytes.
struct ContextLayout {
  int64_t word;
  int64_t workspace = 0;
  int64_t workspace_size = word;
  int64_t pool = 2 * word;
  int64_t seed = 4 * word;
  int64_t error = seed + 8;
  int64_t workspace_needed = error + word;
};
static_assert(ContextLayout{sizeof(void*)}.pool == offsetof(graft_context, pool));
static_assert(ContextLayout{sizeof(void*)}.workspace_needed ==
              offsetof(graft_context, workspace_needed));

llvm::Function* DefineFunction(llvm::Module& module, const std::string& name,
                               const std::vector<llvm::Type*>& parameters) {
  auto* type =
      llvm::FunctionType::get(llvm::Type::getInt32Ty(module.getContext()), parameters, false);
  auto* function = llvm::Function::Create(type, llvm::Function::ExternalLinkage, name, module);
  function->setVisibility(llvm::Function::HiddenVisibility);
  function->setDoesNotThrow();
  BasicBlock::Create(module.getContext(), "", function);
  return function;
}

// Halide's parallel loop, which goes to the context's pool if there is one.
void DefineParallelHook(llvm::Module& module, const ContextLayout& layout) {
  llvm::IRBuilder<> ir(module.getContext());
  llvm::Type* pointer = ir.getPtrTy();
  llvm::Type* integer = ir.getInt32Ty();
  llvm::Function* hook =
      DefineFunction(module, "halide_do_par_for", {pointer, pointer, integer, integer, pointer});
  IrValue context = hook->getArg(0);
  IrValue task = hook->getArg(1);
  IrValue first = hook->getArg(2);
  IrValue count = hook->getArg(3);
  IrValue closure = hook->getArg(4);
  const auto new_block = [&] { return BasicBlock::Create(ir.getContext(), "", hook); };
  BasicBlock* pooled = new_block();
  BasicBlock* test = new_block();
  BasicBlock* body = new_block();
  BasicBlock* done = new_block();

  ir.SetInsertPoint(&hook->getEntryBlock());
  IrValue pool =
      ir.CreateLoad(pointer, ir.CreateConstGEP1_64(ir.getInt8Ty(), context, layout.pool));
  ir.CreateCondBr(ir.CreateAnd(ir.CreateIsNotNull(pool), ir.CreateICmpSGT(count, ir.getInt32(1))),
                  pooled, test);

  ir.SetInsertPoint(pooled);
  static_assert(offsetof(graft_pool, parallel_for) == 0);
  ir.CreateCall(llvm::FunctionType::get(
                    ir.getVoidTy(), {pointer, pointer, pointer, integer, integer, pointer}, false),
                ir.CreateLoad(pointer, pool), {pool, task, context, first, count, closure});
  ir.CreateBr(done);

  ir.SetInsertPoint(test);
  llvm::PHINode* index = ir.CreatePHI(integer, 2);
  index->addIncoming(first, &hook->getEntryBlock());
  ir.CreateCondBr(ir.CreateICmpSLT(index, ir.CreateAdd(first, count)), body, done);

  ir.SetInsertPoint(body);
  ir.CreateCall(llvm::FunctionType::get(integer, {pointer, integer, pointer}, false), task,
                {context, index, closure});
  index->addIncoming(ir.CreateAdd(index, ir.getInt32(1)), body);
  ir.CreateBr(test);

  ir.SetInsertPoint(done);
  ir.CreateRet(ir.getInt32(0));
}

// Emits one of a function's two entry points.
class EntryEmitter {
 public:
  EntryEmitter(llvm::Module& module, const Program& program, const FunctionPlan& plan,
               const ContextLayout& layout)
      : module_(module),
        program_(program),
        plan_(plan),
        layout_(layout),
        ir_(module.getContext()) {}

  void EmitSizes(const std::string& name) {
    Begin(name, 4);
    error_ = function_->getArg(3);
    CheckDimensions(function_->getArg(0));
    IrValue bytes = WorkspaceBytes(PlaceSlots());
    IfNotNull(function_->getArg(1), [&](IrValue out) { StoreSize(bytes, out); });
    IfNotNull(function_->getArg(2), [&](IrValue out) {
      int64_t position = 0;
      for (const FunctionPlan::Result& result : plan_.results) {
        for (const std::optional<Dim>& bound : result.bounds) {
          ir_.CreateStore(Evaluate(bound.value_or(-1)), Word(out, position++));
        }
      }
    });
    ir_.CreateRet(ir_.getInt32(GRAFT_OK));
  }

  void EmitCall(const std::string& name) {
    Begin(name, 7);
    context_ = function_->getArg(0);
    weights_ = function_->getArg(1);
    arguments_ = function_->getArg(3);
    results_ = function_->getArg(4);
    capacities_ = function_->getArg(5);
    extents_ = function_->getArg(6);
    error_ = Field(layout_.error);
    ir_.CreateStore(llvm::ConstantPointerNull::get(ir_.getPtrTy()), error_);
    CheckDimensions(function_->getArg(2));

    IrValue given = LoadPointer(Field(layout_.workspace));
    workspace_size_ =
        ir_.CreateSelect(ir_.CreateIsNull(given), Int(0), LoadSize(Field(layout_.workspace_size)));
    IrValue misalignment = ir_.CreateNeg(ir_.CreatePtrToInt(given, ir_.getInt64Ty()));
    workspace_ = Offset(given, ir_.CreateAnd(misalignment, kBufferAlignment - 1));
    scope_.top = PlaceSlots();
    IrValue needed = WorkspaceBytes(scope_.top);
    RequireWorkspace(needed, needed);

    Emit(plan_.steps);
    ir_.CreateRet(ir_.getInt32(GRAFT_OK));
  }

  void operator()(const KernelStep& call) {
    const Kernel& kernel = program_.kernels[call.kernel];
    IrValue has_work = ir_.getTrue();
    for (const Loop& loop : kernel.loops) {
      has_work = And(has_work, ir_.CreateICmpSGT(Evaluate(loop.extent), Int(0)));
    }
    If(has_work, [&] {
      std::vector<IrValue> arguments = {context_, ir_.getInt32(0)};
      for (size_t i = 0; i < call.inputs.size(); ++i) {
        arguments.push_back(
            Offset(AddressOf(call.inputs[i]), call.input_offsets[i] * ByteSize(kernel.inputs[i])));
      }
      for (const std::string& symbol : kernel.Symbols()) {
        arguments.push_back(ir_.CreateTrunc(Evaluate(Dim::Symbol(symbol)), ir_.getInt32Ty()));
      }
      for (size_t i = 0; i < call.outputs.size(); ++i) {
        const int element_bytes = ByteSize(kernel.nodes[kernel.outputs[i]].dtype);
        arguments.push_back(
            Offset(AddressOf(call.outputs[i]), Evaluate(call.output_offsets[i] * element_bytes)));
      }
      std::vector<llvm::Type*> types;
      types.reserve(arguments.size());
      for (IrValue argument : arguments) types.push_back(argument->getType());
      llvm::FunctionCallee callee = module_.getOrInsertFunction(
          KernelSymbol(call.kernel), llvm::FunctionType::get(ir_.getInt32Ty(), types, false));
      llvm::cast<llvm::Function>(callee.getCallee())
          ->setVisibility(llvm::Function::HiddenVisibility);
      ir_.CreateCall(callee, arguments);
    });
  }

  void operator()(const CopyStep& copy) {
    IrValue from = AddressOf(copy.from);
    IrValue to = AddressOf(copy.to);
    IrValue bytes = BytesOf(copy.type);
    IrValue is_needed = ir_.CreateICmpSGT(bytes, Int(0));
    if (plan_.buffers[copy.from].kind == Buffer::Kind::kArgument &&
        plan_.buffers[copy.to].kind == Buffer::Kind::kResult) {
      is_needed = And(is_needed, ir_.CreateICmpNE(from, to));
    }
    If(is_needed,
       [&] { ir_.CreateMemCpy(to, llvm::Align(1), from, llvm::Align(1), AsSize(bytes)); });
  }

  void operator()(const LoopStep& loop) {
    BasicBlock* test = NewBlock();
    BasicBlock* body = NewBlock();
    BasicBlock* done = NewBlock();
    ir_.CreateBr(test);
    ir_.SetInsertPoint(test);
    Scoped([&] {
      Emit(loop.test);
      ir_.CreateCondBr(LoadBool(loop.condition), body, done);
    });
    ir_.SetInsertPoint(body);
    Scoped([&] { Emit(loop.body); });
    ir_.CreateBr(test);
    ir_.SetInsertPoint(done);
  }

  void operator()(const BranchStep& branch) {
    BasicBlock* done = NewBlock();
    llvm::SwitchInst* choice =
        ir_.CreateSwitch(ir_.CreateLoad(ir_.getInt32Ty(), AddressOf(branch.selector)), done);
    for (size_t i = 0; i < branch.cases.size(); ++i) {
      BasicBlock* block = NewBlock();
      if (i + 1 < branch.cases.size()) {
        choice->addCase(ir_.getInt32(i), block);
      } else {
        choice->setDefaultDest(block);
      }
      ir_.SetInsertPoint(block);
      Scoped([&] { Emit(branch.cases[i]); });
      ir_.CreateBr(done);
    }
    ir_.SetInsertPoint(done);
  }

  void operator()(const AssertStep& check) {
    FailIf(ir_.CreateNot(LoadBool(check.condition)), GRAFT_ASSERTION_FAILED, check.message);
  }

  void operator()(const RequireOp& requirement) {
    FailIf(ir_.CreateICmpSLT(Evaluate(requirement.nonnegative), Int(0)), GRAFT_BAD_DIMENSIONS,
           requirement.message);
  }

  void operator()(const SizeCheckStep& check) {
    // As for fixed shapes, zeros count as ones.
    IrValue count = Int(1);
    for (const Dim& dim : check.shape) count = Multiply(count, Larger(Evaluate(dim), Int(1)));
    FailIf(ir_.CreateICmpSGT(count, Int(kMaxElements)), GRAFT_BAD_DIMENSIONS,
           "a tensor would have more than " + std::to_string(kMaxElements) + " elements");
  }

  void operator()(const BindStep& bind) {
    IrValue size = LoadInt(AddressOf(bind.size));
    IrValue most = Evaluate(Min(bind.binding.bound.value_or(kMaxElements), kMaxElements));
    FailIf(ir_.CreateOr(ir_.CreateICmpSLT(size, Int(0)), ir_.CreateICmpSGT(size, most)),
           GRAFT_BAD_DIMENSIONS,
           (bind.origin.empty() ? "" : bind.origin + ": ") +
               "a computed size is negative or too large");
    Remember(Dim::Symbol(bind.binding.symbol), size);
  }

  void operator()(const AllocateStep& allocate) {
    growing_[allocate.buffer] = Offset(workspace_, scope_.top);
    scope_.top = Add(scope_.top, Aligned(BytesOf(plan_.buffers[allocate.buffer].type)));
    // More such buffers usually follow, so ask for room to spare.
    IrValue needed = WorkspaceBytes(scope_.top);
    RequireWorkspace(needed, Multiply(needed, Int(2)));
  }

  void operator()(const ReportStep&) {
    IfNotNull(extents_, [&](IrValue out) {
      int64_t position = 0;
      for (const FunctionPlan::Result& result : plan_.results) {
        for (const Dim& dim : result.type.shape)
          ir_.CreateStore(Evaluate(dim), Word(out, position++));
      }
    });
    for (int64_t i = 0; i < std::ssize(plan_.results); ++i) {
      const FunctionPlan::Result& result = plan_.results[i];
      if (!result.depends_on_data) continue;
      const auto fail_above = [&](IrValue capacity) {
        FailIf(ir_.CreateICmpUGT(BytesOf(result.type), capacity), GRAFT_RESULT_TOO_SMALL,
               "a result does not fit its capacity");
      };
      IfNotNull(capacities_, [&](IrValue all) { fail_above(LoadSize(Item(all, i))); });
      if (!std::ranges::all_of(result.bounds, &std::optional<Dim>::has_value)) {
        If(ir_.CreateIsNull(capacities_), [&] { fail_above(Int(0)); });
      }
    }
  }

 private:
  // What holds only within a block and those nested in it.
  struct Scope {
    size_t remembered_count = 0;
    IrValue top = nullptr;  // Where the next growing buffer starts.
  };

  void Begin(const std::string& name, int parameter_count) {
    function_ =
        DefineFunction(module_, name, std::vector<llvm::Type*>(parameter_count, ir_.getPtrTy()));
    ir_.SetInsertPoint(&function_->getEntryBlock());
  }

  void Emit(const Steps& steps) {
    for (const Step& step : steps) std::visit(*this, step.action);
  }

  void CheckDimensions(IrValue dims) {
    for (int64_t i = 0; i < std::ssize(plan_.input_symbols); ++i) {
      if (i == 0) FailIf(ir_.CreateIsNull(dims), GRAFT_BAD_ARGUMENT, "the dimensions are missing");
      const Dim symbol = Dim::Symbol(plan_.input_symbols[i]);
      IrValue size = LoadInt(Word(dims, i));
      FailIf(ir_.CreateICmpUGT(size, Int(kMaxElements)), GRAFT_BAD_DIMENSIONS,
             "the dimension " + symbol.ToString() + " is negative or too large");
      Remember(symbol, size);
    }
    Emit(plan_.checks);
  }

  // Returns the offset past the last slot.
  IrValue PlaceSlots() {
    IrValue end = Int(plan_.fixed_bytes);
    for (const std::vector<TensorType>& slot : plan_.slots) {
      slot_offsets_.push_back(end);
      IrValue size = Int(0);
      for (const TensorType& type : slot) size = Larger(size, BytesOf(type));
      end = Add(end, Aligned(size));
    }
    return end;
  }

  // Leaves room to align the caller's memory.
  IrValue WorkspaceBytes(IrValue used) {
    return ir_.CreateSelect(ir_.CreateIsNull(used), used, Add(used, Int(kBufferAlignment)));
  }

  void RequireWorkspace(IrValue needed, IrValue suggested) {
    If(ir_.CreateICmpUGT(needed, workspace_size_), [&] {
      StoreSize(suggested, Field(layout_.workspace_needed));
      FailIf(ir_.getTrue(), GRAFT_WORKSPACE_TOO_SMALL, "the workspace is too small");
    });
  }

  // Sizes in a branch that is not taken may be anything, so they are clamped.
  IrValue BytesOf(const TensorType& type) {
    IrValue count = Int(1);
    for (const Dim& dim : type.shape) count = Multiply(count, Larger(Evaluate(dim), Int(0)));
    return Multiply(Smaller(count, Int(kMaxElements)), Int(ByteSize(type.dtype)));
  }

  IrValue AddressOf(BufferId id) {
    const Buffer& buffer = plan_.buffers[id];
    switch (buffer.kind) {
      case Buffer::Kind::kArgument:
        return LoadPointer(Item(arguments_, buffer.place));
      case Buffer::Kind::kResult:
        return LoadPointer(Item(results_, buffer.place));
      case Buffer::Kind::kWeight:
        return Offset(weights_, buffer.place);
      case Buffer::Kind::kSeed:
        return Field(layout_.seed);
      case Buffer::Kind::kFixed:
        return Offset(workspace_, buffer.place);
      case Buffer::Kind::kSlotted:
        return Offset(workspace_, slot_offsets_[buffer.place]);
      case Buffer::Kind::kGrowing:
        break;
    }
    return growing_.at(id);
  }

  // Saturates, so that a size that overflows fails its check.
  IrValue Evaluate(const Dim& dim) {
    if (dim.is_constant()) return Int(dim.constant());
    if (const auto known = values_.find(dim); known != values_.end()) return known->second;
    IrValue sum = Int(dim.constant());
    for (const Dim::Term& term : dim.terms()) {
      IrValue product = Int(term.coefficient);
      for (const Dim::AtomRef& factor : term.factors) product = Multiply(product, Evaluate(factor));
      sum = Add(sum, product);
    }
    return Remember(dim, sum);
  }

  IrValue Evaluate(const Dim::AtomRef& atom) {
    const Dim whole = Dim::FromAtom(atom);
    if (atom->kind == Dim::Atom::Kind::kSymbol || values_.contains(whole)) return values_.at(whole);
    IrValue a = Evaluate(atom->lhs);
    IrValue b = Evaluate(atom->rhs);
    if (atom->kind == Dim::Atom::Kind::kMin) return Remember(whole, Smaller(a, b));
    if (atom->kind == Dim::Atom::Kind::kMax) return Remember(whole, Larger(a, b));
    // Keeps clear of the two divisions that trap.
    IrValue is_zero = ir_.CreateIsNull(b);
    a = ir_.CreateSelect(is_zero, Int(0), Larger(a, Int(-INT64_MAX)));
    b = ir_.CreateSelect(is_zero, Int(1), b);
    IrValue rounded_up = And(ir_.CreateIsNotNull(ir_.CreateSRem(a, b)),
                             ir_.CreateICmpSLT(ir_.CreateXor(a, b), Int(0)));
    return Remember(whole,
                    ir_.CreateSub(ir_.CreateSDiv(a, b), ir_.CreateZExt(rounded_up, a->getType())));
  }

  IrValue Remember(const Dim& dim, IrValue value) {
    if (values_.try_emplace(dim, value).second) remembered_.push_back(dim);
    return value;
  }

  void Scoped(const std::function<void()>& emit) {
    scope_.remembered_count = remembered_.size();
    const Scope outer = scope_;
    emit();
    for (; remembered_.size() > outer.remembered_count; remembered_.pop_back()) {
      values_.erase(remembered_.back());
    }
    scope_ = outer;
  }

  void If(IrValue condition, const std::function<void()>& emit) {
    if (condition == ir_.getFalse()) return;
    if (condition == ir_.getTrue()) return emit();
    BasicBlock* then = NewBlock();
    BasicBlock* done = NewBlock();
    ir_.CreateCondBr(condition, then, done);
    ir_.SetInsertPoint(then);
    Scoped(emit);
    ir_.CreateBr(done);
    ir_.SetInsertPoint(done);
  }

  void IfNotNull(IrValue pointer, const std::function<void(IrValue)>& emit) {
    If(ir_.CreateIsNotNull(pointer), [&] { emit(pointer); });
  }

  void FailIf(IrValue condition, graft_status status, const std::string& message) {
    If(condition, [&] {
      IfNotNull(error_,
                [&](IrValue out) { ir_.CreateStore(ir_.CreateGlobalString(message), out); });
      ir_.CreateRet(ir_.getInt32(status));
      ir_.SetInsertPoint(NewBlock());
    });
  }

  static const llvm::APInt* AsConstant(IrValue value) {
    const auto* constant = llvm::dyn_cast<llvm::ConstantInt>(value);
    return constant == nullptr ? nullptr : &constant->getValue();
  }
  IrValue Add(IrValue a, IrValue b) {
    if (a == Int(0)) return b;
    if (AsConstant(a) && AsConstant(b)) return ir_.getInt(AsConstant(a)->sadd_sat(*AsConstant(b)));
    return ir_.CreateBinaryIntrinsic(llvm::Intrinsic::sadd_sat, a, b);
  }
  IrValue Multiply(IrValue a, IrValue b) {
    if (a == Int(1)) return b;
    if (AsConstant(a) && AsConstant(b)) return ir_.getInt(AsConstant(a)->smul_sat(*AsConstant(b)));
    return ir_.CreateIntrinsic(llvm::Intrinsic::smul_fix_sat, {a->getType()},
                               {a, b, ir_.getInt32(0)});
  }
  IrValue Larger(IrValue a, IrValue b) { return ir_.CreateSelect(ir_.CreateICmpSGT(a, b), a, b); }
  IrValue Smaller(IrValue a, IrValue b) { return ir_.CreateSelect(ir_.CreateICmpSLT(a, b), a, b); }
  IrValue And(IrValue a, IrValue b) {
    if (a == ir_.getFalse() || b == ir_.getTrue()) return a;
    return a == ir_.getTrue() || b == ir_.getFalse() ? b : ir_.CreateAnd(a, b);
  }
  IrValue Aligned(IrValue bytes) {
    return ir_.CreateAnd(Add(bytes, Int(kBufferAlignment - 1)), Int(-kBufferAlignment));
  }

  IrValue Int(int64_t value) { return ir_.getInt64(value); }
  IrValue Offset(IrValue base, IrValue bytes) {
    return ir_.CreateGEP(ir_.getInt8Ty(), base, bytes);
  }
  IrValue Offset(IrValue base, int64_t bytes) { return Offset(base, Int(bytes)); }
  IrValue Field(int64_t offset) { return Offset(context_, offset); }
  // Of an array of pointers or sizes.
  IrValue Item(IrValue array, int64_t position) { return Offset(array, position * layout_.word); }
  llvm::Type* SizeType() { return ir_.getIntNTy(8 * layout_.word); }
  // Saturates, so that what does not fit in memory is never taken to.
  IrValue AsSize(IrValue bytes) {
    return layout_.word == 8 ? bytes : ir_.CreateTrunc(Smaller(bytes, Int(UINT32_MAX)), SizeType());
  }
  void StoreSize(IrValue bytes, IrValue address) { ir_.CreateStore(AsSize(bytes), address); }
  IrValue LoadSize(IrValue address) {
    return ir_.CreateZExt(ir_.CreateLoad(SizeType(), address), ir_.getInt64Ty());
  }
  IrValue Word(IrValue array, int64_t position) { return Offset(array, position * 8); }
  IrValue LoadInt(IrValue address) { return ir_.CreateLoad(ir_.getInt64Ty(), address); }
  IrValue LoadPointer(IrValue address) { return ir_.CreateLoad(ir_.getPtrTy(), address); }
  IrValue LoadBool(BufferId buffer) {
    return ir_.CreateIsNotNull(ir_.CreateLoad(ir_.getInt8Ty(), AddressOf(buffer)));
  }
  BasicBlock* NewBlock() { return BasicBlock::Create(ir_.getContext(), "", function_); }

  llvm::Module& module_;
  const Program& program_;
  const FunctionPlan& plan_;
  const ContextLayout layout_;
  llvm::IRBuilder<> ir_;
  llvm::Function* function_ = nullptr;

  IrValue context_ = nullptr;
  IrValue weights_ = nullptr;
  IrValue arguments_ = nullptr;
  IrValue results_ = nullptr;
  IrValue capacities_ = nullptr;
  IrValue extents_ = nullptr;
  IrValue error_ = nullptr;
  IrValue workspace_ = nullptr;
  IrValue workspace_size_ = nullptr;
  std::vector<IrValue> slot_offsets_;
  std::map<BufferId, IrValue> growing_;

  Scope scope_;
  std::map<Dim, IrValue, Dim::Less> values_;
  std::vector<Dim> remembered_;
};

}  // namespace

CompiledFunction DescribeEntry(const Program& program, int number) {
  const FunctionPlan& plan = program.functions[number];
  CompiledFunction entry = {"graft.call." + std::to_string(number),
                            "graft.sizes." + std::to_string(number)};
  if (plan.slots.empty()) {
    entry.workspace_size = plan.fixed_bytes == 0 ? 0 : plan.fixed_bytes + kBufferAlignment;
  }
  return entry;
}

absl::StatusOr<std::string> CompileEntries(const Program& program, const Target& target) {
  llvm::LLVMContext context;
  llvm::Module module("entries", context);
  const ContextLayout layout = {target.pointer_bytes()};
  if (layout.word == 4) module.setDataLayout("e-p:32:32-i64:64");
  DefineParallelHook(module, layout);
  for (int number = 0; number < std::ssize(program.functions); ++number) {
    const CompiledFunction entry = DescribeEntry(program, number);
    EntryEmitter(module, program, program.functions[number], layout).EmitSizes(entry.sizes_symbol);
    EntryEmitter(module, program, program.functions[number], layout).EmitCall(entry.call_symbol);
  }
  return CompileToObject(llvm::wrap(&module), target);
}

}  // namespace graft
