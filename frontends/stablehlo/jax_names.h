// Trees from the names that JAX gives leaves, such as `state.params['layers'][0]`.
#pragma once

#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "compiler/ir/tree.h"

namespace graft::stablehlo {

// Each takes one name for each leaf, and an empty one where it is unknown. Where the names
// make no tree, arguments are arg0, arg1, ... and results are a tuple, or else the only leaf.
absl::StatusOr<Tree> ArgumentsFromNames(const std::vector<std::string>& names);
absl::StatusOr<Tree> ResultFromNames(const std::vector<std::string>& names);

// An export has exact trees, but no names for its positional arguments or for the fields
// of custom nodes, which are tuples with a type name. These two add them.
// `call` is the pair of positional and keyword arguments.
absl::StatusOr<Tree> NameArguments(Tree call, const std::vector<std::string>& names);
Tree NameResult(Tree result, const std::vector<std::string>& names);

}  // namespace graft::stablehlo
