#include "frontends/trace/compiler.h"

#include <dlfcn.h>
#include <fcntl.h>
#include <spawn.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <csignal>
#include <cstdlib>
#include <fstream>
#include <iterator>
#include <new>
#include <system_error>

#include "absl/strings/ascii.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_replace.h"
#include "compiler/ir/verifier.h"
#include "compiler/support/status_macros.h"
#include "frontends/text/printer.h"
#include "graft/trace/execution.h"

namespace graft::trace {
namespace detail {
namespace {

namespace fs = std::filesystem;

struct CompilerPaths {
  std::mutex mutex;
  std::string chosen;
  std::string suggested;
};

CompilerPaths& Paths() {
  static auto* const kPaths = new CompilerPaths;
  return *kPaths;
}

std::string CompilerPath() {
  CompilerPaths& paths = Paths();
  const std::lock_guard lock(paths.mutex);
  if (!paths.chosen.empty()) return paths.chosen;
  if (const char* named = std::getenv("GRAFT"); named != nullptr && *named != 0) return named;
  return access(paths.suggested.c_str(), X_OK) == 0 ? paths.suggested : "graft";
}

std::string Cause(int error) { return std::generic_category().message(error); }

class TemporaryFolder {
 public:
  explicit TemporaryFolder(const fs::path& parent) : path_(parent / ".graft-trace-XXXXXX") {
    if (mkdtemp(path_.data()) == nullptr) {
      throw Error(absl::StrCat("cannot write in ", parent.string(), ": ", Cause(errno)));
    }
  }
  TemporaryFolder() : TemporaryFolder(SystemFolder()) {}
  TemporaryFolder(const TemporaryFolder&) = delete;
  TemporaryFolder& operator=(const TemporaryFolder&) = delete;
  ~TemporaryFolder() {
    std::error_code ignored;
    fs::remove_all(path_, ignored);
  }

  std::string Path(const std::string& name) const { return path_ + "/" + name; }
  // Returns the file's path.
  std::string Write(const std::string& name, const std::string& contents) const {
    std::ofstream file(Path(name), std::ios::binary);
    file << contents;
    file.close();
    if (!file) throw Error(absl::StrCat("cannot write ", Path(name), ": ", Cause(errno)));
    return Path(name);
  }

 private:
  static fs::path SystemFolder() {
    const char* named = std::getenv("TMPDIR");
    return named != nullptr && *named != 0 ? named : "/tmp";
  }

  std::string path_;
};

// Returns whether it succeeded. What it prints goes to `log`.
bool RunCommand(const std::vector<std::string>& command, const std::string& log) {
  std::vector<char*> argv(command.size() + 1);
  std::ranges::transform(command, argv.begin(),
                         [](const std::string& word) { return const_cast<char*>(word.c_str()); });
  posix_spawn_file_actions_t actions;
  posix_spawn_file_actions_init(&actions);
  posix_spawn_file_actions_addopen(&actions, STDERR_FILENO, log.c_str(), O_WRONLY | O_CREAT, 0600);
  posix_spawn_file_actions_adddup2(&actions, STDERR_FILENO, STDOUT_FILENO);
  // A child that inherited an ignored SIGCHLD could not wait for its own.
  sigset_t signals;
  sigemptyset(&signals);
  sigaddset(&signals, SIGCHLD);
  posix_spawnattr_t attributes;
  posix_spawnattr_init(&attributes);
  posix_spawnattr_setsigdefault(&attributes, &signals);
  posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETSIGDEF);
  pid_t process = 0;
  const int error = posix_spawnp(&process, argv[0], &actions, &attributes, argv.data(), environ);
  posix_spawnattr_destroy(&attributes);
  posix_spawn_file_actions_destroy(&actions);
  if (error != 0) {
    throw Error(absl::StrCat("cannot run ", command[0], ": ", Cause(error),
                             "; name the graft executable with $GRAFT or SetCompiler"));
  }
  int status = 0;
  while (waitpid(process, &status, 0) < 0) {
    // If the application has reaped the child, the log is all there is to go by.
    std::error_code ignored;
    if (errno != EINTR) return fs::file_size(log, ignored) == 0;
  }
  return status == 0;
}

Tree FlatTreeOf(size_t count) {
  std::vector<std::string> names(count);
  for (size_t i = 0; i < count; ++i) names[i] = absl::StrCat("x", i);
  return FlatTree(std::move(names));
}

// One call at a time has the pool. The others stay on their own threads.
graft_status RunOnPool(graft_runner* runner, graft_message& message) {
  static graft_pool* const kPool = graft_pool_create(0);
  static auto* const kMutex = new std::mutex;
  const std::unique_lock lock(*kMutex, std::try_to_lock);
  graft_context context = {.pool = lock ? kPool : nullptr};
  return graft_runner_run(runner, &context, &message);
}

}  // namespace

bool SuggestCompiler(const char* path) {
  const std::lock_guard lock(Paths().mutex);
  Paths().suggested = path;
  return true;
}

void WriteFile(const fs::path& path, const std::string& contents) {
  const TemporaryFolder folder(path.has_parent_path() ? path.parent_path() : ".");
  std::error_code error;
  fs::rename(folder.Write("contents", contents), path, error);
  if (error) throw Error(absl::StrCat("cannot write ", path.string(), ": ", error.message()));
}

void CompileText(const std::string& text, const fs::path& output,
                 const std::vector<std::string>& flags) {
  const TemporaryFolder folder;
  const std::string model = folder.Write("module.graft", text);
  const std::string path = output.string().starts_with('-') ? "." / output : output;
  const std::string log = folder.Path("log");
  if (RunCommand(Joined({CompilerPath(), "compile", model, "-o", path}, flags), log)) return;
  std::ifstream file(log);
  std::string printed(std::istreambuf_iterator<char>(file), {});
  absl::StripTrailingAsciiWhitespace(&printed);
  throw Error(printed.empty() ? "graft ended without a message"
                              : absl::StrReplaceAll(printed, {{model + ": ", ""}}));
}

LoadedFunction::LoadedFunction(ir::Function function) {
  function.name = "run";
  function.signature = {FlatTreeOf(function.body.parameters.size()),
                        FlatTreeOf(function.body.results.size())};
  const ir::Module module = {{std::move(function)}};
  if (const absl::Status status = Verify(module); !status.ok()) {
    throw Error(std::string(status.message()));
  }
  const TemporaryFolder folder;
  const std::string path = folder.Path("trace.so");
  CompileText(PrintGraftText(module), path, {});
  void* library = dlopen(path.c_str(), RTLD_NOW | RTLD_LOCAL);
  if (library == nullptr) {
    throw Error(absl::StrCat(dlerror(), "; set TMPDIR to a folder from which programs may run"));
  }
  library_.reset(library, dlclose);
  const auto* model = static_cast<const graft_model*>(dlsym(library, "trace_model"));
  function_ = model != nullptr ? graft_find_function(model, nullptr) : nullptr;
  if (function_ == nullptr) throw Error(CompilerPath() + " made a library that has no model");
}

LoadedFunction::Runner LoadedFunction::TakeRunner() const {
  const std::lock_guard lock(mutex_);
  if (idle_runners_.empty()) return {graft_runner_create(function_), graft_runner_destroy};
  Runner runner = std::move(idle_runners_.back());
  idle_runners_.pop_back();
  return runner;
}

absl::StatusOr<std::vector<ir::Tensor>> LoadedFunction::Run(
    const std::vector<ir::Tensor>& inputs) const {
  Runner runner = TakeRunner();
  if (runner == nullptr) throw std::bad_alloc();
  std::vector<graft_tensor> arguments;
  arguments.reserve(inputs.size());
  for (const ir::Tensor& x : inputs) {
    arguments.push_back({static_cast<graft_dtype>(x.dtype()), static_cast<int>(x.extents().size()),
                         x.extents().data(), x.data()});
  }
  graft_message message;
  if (graft_runner_bind(runner.get(), arguments.data(), &message) != GRAFT_OK ||
      RunOnPool(runner.get(), message) != GRAFT_OK) {
    return Invalid(message.text);
  }
  std::vector<ir::Tensor> results;
  for (int i = 0; i < function_->result->leaf_count; ++i) {
    const graft_tensor& leaf = graft_runner_results(runner.get())[i];
    ir::Tensor& result = results.emplace_back(static_cast<ir::DType>(leaf.dtype),
                                              Extents(leaf.shape, leaf.shape + leaf.rank));
    std::copy_n(static_cast<const std::byte*>(leaf.data), result.byte_size(),
                result.mutable_data());
  }
  const std::lock_guard lock(mutex_);
  idle_runners_.push_back(std::move(runner));
  return results;
}

}  // namespace detail

void SetCompiler(const std::string& path) {
  const std::lock_guard lock(detail::Paths().mutex);
  detail::Paths().chosen = path;
}

}  // namespace graft::trace
