#include "compiler/codegen/summary.h"

#include "compiler/codegen/entry.h"

namespace graft {
namespace {

std::string StoredType(const Kernel& kernel) {
  TensorType type = {kernel.nodes[kernel.outputs[0]].dtype, {}};
  for (const Loop& loop : kernel.loops) type.shape.push_back(loop.extent);
  return type.ToString();
}

const char* KindName(const Buffer& buffer) {
  if (buffer.in_workspace()) return "workspace";
  if (buffer.kind == Buffer::Kind::kArgument) return "argument";
  if (buffer.kind == Buffer::Kind::kResult) return "result";
  return buffer.kind == Buffer::Kind::kWeight ? "weight" : "seed";
}

CodeSummary::BufferSummary SummarizeBuffer(const Buffer& buffer) {
  CodeSummary::BufferSummary summary = {KindName(buffer), buffer.type.ToString()};
  if (buffer.kind <= Buffer::Kind::kFixed) summary.place = buffer.place;
  const Dim count = ElementCount(buffer.type.shape);
  if (count.is_constant()) summary.bytes = count.constant() * ByteSize(buffer.type.dtype);
  return summary;
}

}  // namespace

CodeSummary SummarizeProgram(Program& program) {
  CodeSummary summary = {.kernel_count = static_cast<int>(program.kernels.size()),
                         .weights_size = program.weights_size};
  for (int number = 0; number < std::ssize(program.functions); ++number) {
    FunctionPlan& plan = program.functions[number];
    CodeSummary::FunctionSummary& function = summary.functions.emplace_back();
    function.workspace_size = DescribeEntry(program, number).workspace_size;
    for (const Buffer& buffer : plan.buffers) function.buffers.push_back(SummarizeBuffer(buffer));
    ForEachKernelStep(plan.steps, [&](const KernelStep& call) {
      const Kernel& kernel = program.kernels[call.kernel];
      function.calls.push_back({call.kernel, kernel.ClassName(), StoredType(kernel), call.origins,
                                call.inputs, call.outputs});
    });
  }
  return summary;
}

}  // namespace graft
