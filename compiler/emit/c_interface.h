// The C names and struct layouts of a model, which its header and its entry
// functions must agree on. docs/c-interface.md states the rules.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "compiler/codegen/codegen.h"
#include "compiler/emit/descriptor.h"

namespace graft {

// Identifiers for the members of one struct, all different.
std::vector<std::string> MemberNames(const std::vector<std::string>& keys);
// The prefix of a model's symbols.
std::string SymbolPrefix(const std::string& name);

// What stands for a leaf in a struct that mirrors a tree.
enum class Mirror : uint8_t {
  kArguments,  // A pointer.
  kResults,    // A pointer; where the size depends on data, also a capacity and the extents.
  kShapes,     // The extents, or a placeholder for a scalar.
};

// The byte at which each leaf starts, on a target whose pointers and size_t have `pointer_bytes`.
std::vector<int64_t> LeafOffsets(const graft_tree& tree, Mirror mirror, int pointer_bytes);

struct CFunction {
  const Descriptor* descriptor;
  CompiledFunction compiled;
  // The call. Its types, and the function `_sizes`, add suffixes to this name.
  std::string name;
  std::string workspace_macro;
  bool has_dims;
  bool has_shapes;  // Some result's shape is not fixed.
  bool has_data_dependent_results;

  bool has_sizes() const { return has_dims || has_shapes || !compiled.workspace_size; }
};

struct CInterface {
  std::string prefix;
  std::vector<CFunction> functions;
  // Without its folder. Empty for embedded weights.
  std::string weights_file;

  std::string descriptor_name() const { return prefix + "_model"; }
};

CInterface PlanInterface(const std::string& prefix, const Descriptors& descriptors,
                         const std::vector<CompiledFunction>& compiled);

}  // namespace graft
