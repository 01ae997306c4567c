// Damaged input files, read under AddressSanitizer. tests/cli checks the values that are read.
#include <random>

#include "absl/strings/escaping.h"
#include "gtest/gtest.h"
#include "runtime/program/json.h"
#include "runtime/program/numpy.h"
#include "tests/runtime/described.h"

namespace graft {
namespace {

using Reader = std::function<bool(graft_job*, graft_bytes, graft_tensor*)>;

// Returns whether the leaves are accepted. If so all their bytes must be readable, and
// otherwise there must be a message.
bool Read(const graft_function& function, const Reader& reader, const std::string& input) {
  // Exactly as long as readers may look, so that a step beyond is caught.
  std::vector<uint8_t> bytes(input.c_str(), input.c_str() + input.size() + 1);
  std::vector<graft_tensor> leaves(function.arguments->leaf_count);
  std::vector<int64_t> dims(function.dim_count);
  graft_job job = {};
  const bool ok = reader(&job, {bytes.data(), input.size()}, leaves.data()) &&
                  graft_infer_dims(&function, leaves.data(), dims.data(), &job.error) == GRAFT_OK;
  EXPECT_TRUE(ok || job.error.text[0] != '\0');
  for (size_t i = 0; ok && i < leaves.size(); ++i) {
    const std::string copy(static_cast<const char*>(leaves[i].data),
                           graft_tensor_bytes(&leaves[i]));
  }
  graft_job_finish(&job);
  return ok;
}

void ReadDamagedCopies(const graft_function& function, const Reader& reader,
                       const std::string& intact) {
  ASSERT_TRUE(Read(function, reader, intact));
  for (size_t size = 0; size < intact.size(); ++size) {
    EXPECT_FALSE(Read(function, reader, intact.substr(0, size))) << size;
  }
  std::mt19937 random(1);
  for (int round = 0; round < 10'000; ++round) {
    std::string damaged = intact;
    for (int edit = 0; edit <= round % 3; ++edit) {
      char& byte = damaged[random() % damaged.size()];
      byte = round % 2 == 0 ? byte ^ 1 << random() % 8 : intact[random() % intact.size()];
    }
    Read(function, reader, damaged);
  }
}

TEST(DamagedInput, Json) {
  const Described model(
      R"(p: {"é😀": c64[n], e: f16[0, n], t: (none, bool[], u64[2, 1])}, x: f8e8m0[])");
  const Reader reader = [&](graft_job* job, graft_bytes text, graft_tensor* leaves) {
    return graft_read_json_arguments(job, text, &model.function(), leaves);
  };
  ReadDamagedCopies(
      model.function(), reader,
      R"({"x": 4e1, "p": {"\u00e9\ud83d\ude00": [[1.5, "-inf"], [NaN, -0.0]], "e": [],)"
      R"( "t": [null, true, [[18446744073709551615], [2.50e+1]]]}})");
  for (const char* opening : {"[", "{\"p\":", "[{\"e\":["}) {
    std::string deep;
    for (int i = 0; i < 100'000; ++i) deep += opening;
    EXPECT_FALSE(Read(model.function(), reader, deep));
  }
}

TEST(DamagedInput, Strings) {
  const Described model("x: string[n, m]");
  const Reader json = [&](graft_job* job, graft_bytes text, graft_tensor* leaves) {
    return graft_read_json_arguments(job, text, &model.function(), leaves);
  };
  ReadDamagedCopies(model.function(), json,
                    R"([[["", "é\u0000\udcff"], ["\ud83d\ude00", "a\"b"]]])");

  const Reader npy = [&](graft_job* job, graft_bytes file, graft_tensor* leaves) {
    return graft_read_npy(job, file, model.function().arguments->leaves, leaves);
  };
  const std::string header = "{'descr': '<U2', 'fortran_order': True, 'shape': (2, 2), }\n";
  std::string file =
      std::string("\x93NUMPY\1\0", 8) + static_cast<char>(header.size()) + '\0' + header;
  const std::u32string items = U"é😀abcdef";
  file.append(reinterpret_cast<const char*>(items.data()), items.size() * sizeof(char32_t));
  ReadDamagedCopies(model.function(), npy, file);
}

TEST(DamagedInput, Npy) {
  const Described model("x: i32[n, m]");
  const std::string header = "{'descr': '>i8', 'fortran_order': True, 'shape': (2, 3), }\n";
  const std::string start = {
      '\x93', 'N', 'U', 'M', 'P', 'Y', 1, 0, static_cast<char>(header.size()), 0};
  const Reader reader = [&](graft_job* job, graft_bytes file, graft_tensor* leaves) {
    return graft_read_npy(job, file, model.arguments().leaves, leaves);
  };
  ReadDamagedCopies(model.function(), reader, start + header + std::string(48, '\0'));
}

TEST(DamagedInput, CompressedNpz) {
  const Described model("x: u8[n], y: f32[]");
  // numpy.savez_compressed(file, x=(numpy.arange(300) ** 2 // 7 % 11).astype("u1"),
  // y=numpy.float32(1))
  std::string archive;
  ASSERT_TRUE(absl::Base64Unescape(
      "UEsDBC0AAAAIAAAAIQCV9i/F//////////8FABQAeC5ucHkBABAArAEAAAAAAACLAAAAAAAAAN2MOwpCMRBFZybk"
      "M7OKdFFI8cTOBdgpNhZWEnwRC/FJojbqKtywEVyBpae7h8N9LdeL1QbhBvfQ57orYebD4zoJ0Yf9UC4lnbZD6fPH"
      "z9Ox5ubrIZ1z26Np18Vx9E//MwIASEpbBmWYjChHlpxijU6TWK0QhF2DBbB1Qtqh5m8mhtgo4NYRAvz52RtQSwME"
      "LQAAAAgAAAAhACBcn63//////////wUAFAB5Lm5weQEAEACEAAAAAAAAAEYAAAAAAAAAm+wX6hsQychQxlCtnpJa"
      "nFykbqWgbpNmoq6joJ6WX1RSlJgXn1+UkgoSd0vMKU4FihdnJBakAvkamjoKtQoUAS4GhgZ7AFBLAQItAy0AAAAI"
      "AAAAIQCV9i/FiwAAAKwBAAAFAAAAAAAAAAAAAACAAQAAAAB4Lm5weVBLAQItAy0AAAAIAAAAIQAgXJ+tRgAAAIQA"
      "AAAFAAAAAAAAAAAAAACAAcIAAAB5Lm5weVBLBQYAAAAAAgACAGYAAAA/AQAAAAA=",
      &archive));
  const Reader reader = [&](graft_job* job, graft_bytes file, graft_tensor* leaves) {
    return graft_read_npz_leaves(job, file, &model.arguments(), leaves);
  };
  ReadDamagedCopies(model.function(), reader, archive);
}

}  // namespace
}  // namespace graft
