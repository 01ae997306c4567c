// MLIR text, MLIR bytecode and .jaxexport files. The seeds decide which gets the work.
#include "frontends/stablehlo/import.h"
#include "tests/fuzz/properties.h"

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  const std::string_view bytes = graft::BytesOf(data, size);
  // A FlatBuffer opens with a small offset.
  const bool is_export = size > 3 && data[3] == 0;
  graft::IsAccepted(is_export ? graft::ImportJaxExport(bytes, graft::kFuzzedFile)
                              : graft::ImportStablehloText(bytes, graft::kFuzzedFile));
  return 0;
}
