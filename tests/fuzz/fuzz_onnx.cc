#include "frontends/onnx/import.h"
#include "tests/fuzz/properties.h"
#include "tests/fuzz/scratch_folder.h"

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  static const graft::ScratchFolder folder;
  const std::string path = folder.Write(graft::kFuzzedFile, graft::BytesOf(data, size));
  graft::IsAccepted(graft::ImportOnnx(path, {}));
  return 0;
}
