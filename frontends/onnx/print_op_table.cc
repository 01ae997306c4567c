#include <cstdio>

#include "frontends/onnx/op_table.h"

int main() { return std::fputs(graft::onnx::DescribeOps().c_str(), stdout) < 0 ? 1 : 0; }
