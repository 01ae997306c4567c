// The executables' readers of JSON, .npy and .npz.
#include <algorithm>
#include <cstdint>
#include <string>
#include <vector>

#include "runtime/program/json.h"
#include "runtime/program/numpy.h"
#include "tests/fuzz/properties.h"
#include "tests/runtime/described.h"

namespace graft {
namespace {

bool Read(graft_job* job, graft_bytes file, const graft_function& function, graft_tensor* leaves) {
  const graft_tree* tree = function.arguments;
  if (graft_is_npy(file)) {
    return tree->leaf_count == 1 ? graft_read_npy(job, file, tree->leaves, leaves)
                                 : graft_fail(job, "one array is not enough");
  }
  if (graft_is_zip(file)) return graft_read_npz_leaves(job, file, tree, leaves);
  return graft_read_json_arguments(job, file, &function, leaves);
}

void ReadFor(const graft_function& function, std::string_view input) {
  // Exactly as long as readers may look, so that a step beyond is caught.
  std::vector<uint8_t> bytes(input.size() + 1);
  input.copy(reinterpret_cast<char*>(bytes.data()), input.size());
  std::vector<graft_tensor> leaves(function.arguments->leaf_count);
  std::vector<int64_t> dims(function.dim_count);
  graft_job job = {};
  if (Read(&job, {bytes.data(), input.size()}, function, leaves.data()) &&
      graft_infer_dims(&function, leaves.data(), dims.data(), &job.error) == GRAFT_OK) {
    // Printing reads every element. Without elements, extents are not bounded by the input.
    static FILE* const sink = std::fopen("/dev/null", "w");
    if (std::ranges::all_of(dims, [&](size_t extent) { return extent <= input.size(); })) {
      graft_write_json(sink, function.arguments, leaves.data());
    }
  } else {
    Require(job.error.text[0] != '\0', "a refusal has a message", absl::OkStatus());
  }
  graft_job_finish(&job);
}

}  // namespace
}  // namespace graft

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  // seeds.py writes inputs for each of these.
  static const graft::Described kSignatures[] = {
      graft::Described("images: f32[n, 7, 5]"),
      graft::Described("x: i32[n, m]"),
      graft::Described("x: bf16[n]"),
      graft::Described("x: string[n]"),
      graft::Described(R"(p: {"é/": c64[n], e: f16[0, n], t: (none, bool[], u64[2, 1])}, q: i4[])"),
  };
  for (const graft::Described& signature : kSignatures) {
    graft::ReadFor(signature.function(), graft::BytesOf(data, size));
  }
  return 0;
}
