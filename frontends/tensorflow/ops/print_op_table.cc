#include <cstdio>

#include "frontends/tensorflow/ops/families.h"

// With any argument, prints each op's name and the names of its outputs instead of the page.
int main(int argc, char**) {
  if (argc == 1) return std::fputs(graft::tensorflow::DescribeOps().c_str(), stdout) < 0 ? 1 : 0;
  for (const auto& [name, entry] : graft::tensorflow::AllOps()) {
    if (std::printf("%s %s\n", entry.name, entry.outputs) < 0) return 1;
  }
  return 0;
}
