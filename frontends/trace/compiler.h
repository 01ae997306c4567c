// Compiling through the `graft` executable. That keeps Halide and LLVM, with their global state,
// their signal handlers and their forks, out of the user's process and its threads.
#pragma once

#include <filesystem>
#include <memory>
#include <mutex>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "frontends/trace/node.h"
#include "graft/model.h"

namespace graft::trace::detail {

// Writes `contents` whole, or throws and leaves what was there.
void WriteFile(const std::filesystem::path& path, const std::string& contents);

// Runs `graft compile` on `.graft` text. Throws what that printed if it fails.
void CompileText(const std::string& text, const std::filesystem::path& output,
                 const std::vector<std::string>& flags);

// A function compiled for this machine. Threads may run it at the same time.
class LoadedFunction {
 public:
  // The signature is ignored.
  explicit LoadedFunction(ir::Function function);

  absl::StatusOr<std::vector<ir::Tensor>> Run(const std::vector<ir::Tensor>& inputs) const;

 private:
  using Runner = std::unique_ptr<graft_runner, void (*)(graft_runner*)>;
  Runner TakeRunner() const;

  std::shared_ptr<void> library_;
  const graft_function* function_ = nullptr;
  // Each keeps its workspace from one run to the next.
  mutable std::vector<Runner> idle_runners_;
  mutable std::mutex mutex_;
};

}  // namespace graft::trace::detail
