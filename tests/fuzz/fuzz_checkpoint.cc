// An input is a byte with the size of a shard, the shard, and then the checkpoint's index.
#include <array>
#include <bit>
#include <cstring>
#include <string>

#include "frontends/tensorflow/checkpoint.h"
#include "tests/fuzz/properties.h"
#include "tests/fuzz/scratch_folder.h"

namespace graft {
namespace {

constexpr size_t kFooterSize = 48;
constexpr size_t kTrailerSize = 5;  // A block's compression, and its checksum.

void Sign(std::string& index, uint64_t offset, uint64_t size) {
  if (offset > index.size() || size > index.size() || offset + size + kTrailerSize > index.size())
    return;
  uint32_t crc = ~uint32_t{0};
  for (uint8_t byte : std::string_view(index).substr(offset, size + 1)) {
    crc ^= byte;
    for (int bit = 0; bit < 8; ++bit) crc = (crc >> 1) ^ (crc & 1) * 0x82F63B78;
  }
  const uint32_t masked = std::rotr(~crc, 15) + 0xA282EAD8;
  std::memcpy(&index[offset + size + 1], &masked, sizeof masked);
}

// Otherwise nearly every change would stop at a checksum. A small table has three blocks: the two
// that its footer places, and the entries before them.
void SignBlocks(std::string& index) {
  if (index.size() < kFooterSize) return;
  std::array<uint64_t, 4> places = {};
  size_t at = index.size() - kFooterSize;
  for (uint64_t& number : places) {
    for (int shift = 0; shift < 64; shift += 7) {
      const auto byte = static_cast<uint8_t>(index[at++]);
      number |= uint64_t{byte & 0x7FU} << shift;
      if (byte < 0x80) break;
    }
  }
  Sign(index, 0, places[0] - kTrailerSize);
  Sign(index, places[0], places[1]);
  Sign(index, places[2], places[3]);
}

}  // namespace
}  // namespace graft

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  if (size == 0 || data[0] >= size) return -1;
  static const graft::ScratchFolder folder;
  const std::string_view bytes = graft::BytesOf(data + 1, size - 1);
  std::string index(bytes.substr(data[0]));
  graft::SignBlocks(index);
  folder.Write("variables/variables.data-00000-of-00001", bytes.substr(0, data[0]));
  folder.Write("variables/variables.index", index);
  const auto checkpoint = graft::tensorflow::ReadCheckpoint(folder.path());
  if (!checkpoint.ok()) return 0;
  for (const auto& [key, tensor] : *checkpoint) {
    for (int64_t i = 0; tensor.ok() && i < tensor->element_count(); ++i) tensor->GetInteger(i);
  }
  return 0;
}
