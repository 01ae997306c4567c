#include "frontends/text/parser.h"
#include "frontends/text/printer.h"
#include "tests/fuzz/properties.h"

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  const auto module = graft::ParseGraftText(graft::BytesOf(data, size), graft::kFuzzedFile);
  if (!graft::IsAccepted(module)) return 0;
  const auto again = graft::ParseGraftText(graft::PrintGraftText(*module), graft::kFuzzedFile);
  graft::Require(graft::IsAccepted(again), "printed text reads back", again.status());
  return 0;
}
