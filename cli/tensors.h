// Between the compiler's tensors and the runtime's readers.
#pragma once

#include "absl/status/status.h"
#include "compiler/ir/tensor.h"
#include "runtime/program/job.h"

namespace graft {

// A graft_job that frees its memory.
struct Job : graft_job {
  Job() : graft_job{} {}
  Job(const Job&) = delete;
  Job& operator=(const Job&) = delete;
  ~Job() { graft_job_finish(this); }

  // The status of a runtime function that returned `ok`.
  absl::Status Check(bool ok) const {
    return ok ? absl::OkStatus() : absl::InvalidArgumentError(error.text);
  }
};

// Shares the bytes, which `owner` or the caller keeps alive.
inline Tensor View(const graft_tensor& tensor, const std::shared_ptr<const void>& owner = nullptr) {
  return {static_cast<DType>(tensor.dtype), Extents(tensor.shape, tensor.shape + tensor.rank),
          std::shared_ptr<const std::byte>(owner, static_cast<const std::byte*>(tensor.data))};
}

}  // namespace graft
