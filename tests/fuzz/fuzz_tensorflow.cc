// TFG text, and GraphDefs in both forms.
#include "frontends/tensorflow/import.h"
#include "tests/fuzz/properties.h"

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  const std::string_view bytes = graft::BytesOf(data, size);
  const auto import =
      bytes.find("tfg.") != std::string_view::npos ? graft::ImportTfg : graft::ImportGraphDef;
  graft::IsAccepted(import(bytes, graft::kFuzzedFile, {}));
  return 0;
}
