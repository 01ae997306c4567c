#include <iostream>

#include "graft/trace.h"

int main() {
  namespace gt = graft::trace;
  gt::SetExecution(gt::Execution::kCompiled);
  std::cout << (gt::Tensor({1.f, 2.f}) * 2)[1].item<float>() << "\n";
}
