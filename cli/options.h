// The command line, parsed.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "compiler/emit/emit.h"
#include "frontends/load.h"
#include "schedules/target.h"

namespace graft {

inline constexpr int kExitFailure = 1;
inline constexpr int kExitBadUsage = 2;

enum class Command : uint8_t { kCompile, kRun, kCheck, kInspect, kConvert };

struct Options {
  Command command = Command::kCompile;
  std::string model;
  LoadOptions load;
  std::vector<std::string> bindings;  // Each is PATH=FILE.
  Target target;
  bool profile = false;
  EmitOptions emit;  // `convert` uses only the output.
  std::string depfile;

  // For `run`, all that the executable is given. For `check`, the inputs.
  std::vector<std::string> arguments;
  bool reference = false;
  bool json = false;
  std::string svg;

  std::string expected;
  std::optional<double> tolerance;
  bool search = true;  // For the first kernel that diverges.
  uint64_t seed = 0;
};

// After bad usage, --help or --version, which it reports, this returns the exit status.
std::optional<int> ParseOptions(int argc, char** argv, Options& options);

}  // namespace graft
