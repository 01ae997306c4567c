#include <unistd.h>

#include <filesystem>
#include <fstream>

#include "frontends/onnx/import.h"
#include "tests/fuzz/properties.h"

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  // The importer maps a file. In a folder of its own, external data can name no other file.
  const std::filesystem::path folder =
      std::filesystem::temp_directory_path() / ("graft-fuzz-" + std::to_string(getpid()));
  std::filesystem::create_directory(folder);
  std::ofstream(folder / graft::kFuzzedFile, std::ios::binary) << graft::BytesOf(data, size);
  graft::IsAccepted(graft::ImportOnnx(folder / graft::kFuzzedFile, {}));
  std::filesystem::remove_all(folder);
  return 0;
}
