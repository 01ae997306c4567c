#include "compiler/codegen/object_file.h"

#include <memory>
#include <mutex>

#include "absl/strings/str_cat.h"
#include "llvm-c/Analysis.h"
#include "llvm-c/Core.h"
#include "llvm-c/TargetMachine.h"

namespace graft {
namespace {

template <typename T>
auto Owned(T* handle, void (*dispose)(T*)) {
  return std::unique_ptr<T, void (*)(T*)>(handle, dispose);
}

absl::Status LlvmError(char* message) {
  return absl::InternalError(absl::StrCat("LLVM: ", Owned(message, LLVMDisposeMessage).get()));
}

void InitializeTargets() {
  static std::once_flag once;
  std::call_once(once, [] {
    LLVMInitializeX86TargetInfo();
    LLVMInitializeX86Target();
    LLVMInitializeX86TargetMC();
    LLVMInitializeX86AsmPrinter();
    LLVMInitializeAArch64TargetInfo();
    LLVMInitializeAArch64Target();
    LLVMInitializeAArch64TargetMC();
    LLVMInitializeAArch64AsmPrinter();
  });
}

// The optimizing back end is worse than linear in a function's length, and long
// runs of calls gain nothing from it.
bool HasLongFunction(LLVMModuleRef module) {
  constexpr int kLongFunction = 4000;
  for (LLVMValueRef function = LLVMGetFirstFunction(module); function != nullptr;
       function = LLVMGetNextFunction(function)) {
    int length = 0;
    for (LLVMBasicBlockRef block = LLVMGetFirstBasicBlock(function); block != nullptr;
         block = LLVMGetNextBasicBlock(block)) {
      for (LLVMValueRef instruction = LLVMGetFirstInstruction(block); instruction != nullptr;
           instruction = LLVMGetNextInstruction(instruction)) {
        if (++length > kLongFunction) return true;
      }
    }
  }
  return false;
}

}  // namespace

absl::StatusOr<std::string> CompileToObject(LLVMModuleRef module, const Target& target) {
  InitializeTargets();
  const std::string triple = target.triple();
  char* message = nullptr;
  LLVMTargetRef backend;
  if (LLVMGetTargetFromTriple(triple.c_str(), &backend, &message)) return LlvmError(message);
  const LLVMCodeGenOptLevel level =
      HasLongFunction(module) ? LLVMCodeGenLevelNone : LLVMCodeGenLevelLess;
  const auto machine = Owned(LLVMCreateTargetMachine(backend, triple.c_str(), "", "", level,
                                                     LLVMRelocPIC, LLVMCodeModelSmall),
                             LLVMDisposeTargetMachine);
  LLVMSetTarget(module, triple.c_str());
  if (LLVMVerifyModule(module, LLVMReturnStatusAction, &message)) return LlvmError(message);
  LLVMDisposeMessage(message);

  LLVMMemoryBufferRef bytes;
  if (LLVMTargetMachineEmitToMemoryBuffer(machine.get(), module, LLVMObjectFile, &message,
                                          &bytes)) {
    return LlvmError(message);
  }
  const auto object = Owned(bytes, LLVMDisposeMemoryBuffer);
  return std::string(LLVMGetBufferStart(bytes), LLVMGetBufferSize(bytes));
}

}  // namespace graft
