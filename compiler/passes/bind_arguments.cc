#include "compiler/passes/bind_arguments.h"

#include <set>

#include "compiler/passes/instantiate.h"
#include "compiler/support/status_macros.h"

namespace graft {
namespace {

// Takes the subtree at `path` out of `tree`, and returns whether there was one. In
// a tuple or list it becomes none, so that its neighbours keep their paths.
bool RemoveSubtree(Tree& tree, std::string_view path, bool leaves_by_name) {
  for (size_t i = 0; i < tree.children.size(); ++i) {
    const std::string step = !tree.has_keys() ? std::to_string(i)
                             : leaves_by_name ? tree.keys[i]
                                              : EscapePathKey(tree.keys[i]);
    if (!leaves_by_name && path.starts_with(step + "/")) {
      return RemoveSubtree(tree.children[i], path.substr(step.size() + 1), false);
    }
    if (path != step) continue;
    if (tree.has_keys()) {
      tree.keys.erase(tree.keys.begin() + static_cast<ptrdiff_t>(i));
      tree.children.erase(tree.children.begin() + static_cast<ptrdiff_t>(i));
    } else {
      tree.children[i] = {Tree::Kind::kNone};
    }
    return true;
  }
  return false;
}

// Follows the removal of the parameters in `bound`, which are next to each other.
void RenumberDonations(Signature& signature, const std::map<int, Tensor>& bound) {
  if (bound.empty()) return;
  std::erase_if(signature.donations,
                [&](auto donation) { return bound.contains(donation.argument); });
  for (Signature::Donation& donation : signature.donations) {
    if (donation.argument > bound.begin()->first)
      donation.argument -= static_cast<int>(bound.size());
  }
}

absl::StatusOr<Substitutions> SubstitutionsFor(const Function& function, const std::string& path,
                                               const std::map<std::string, Tensor>& leaves,
                                               std::set<std::string>& used) {
  Substitutions substitutions;
  const std::vector<std::string> paths = function.signature.ArgumentPaths();
  for (Value parameter : function.ArgumentLeaves()) {
    const std::string& leaf = paths[parameter.index()];
    const bool is_below = !function.signature.leaves_by_name && leaf.starts_with(path + "/");
    if (leaf != path && !is_below) continue;
    const auto given = leaves.find(leaf);
    if (given == leaves.end()) return Invalid("there is no value for ", leaf);
    const Tensor& tensor = given->second;
    if (tensor.dtype() != parameter.dtype()) {
      return Invalid(leaf, ": expected ", parameter.type().ToString(), ", got ",
                     tensor.type().ToString());
    }
    GRAFT_RETURN_IF_ERROR(
        Within(leaf, MatchShape(parameter.shape(), tensor.extents(), substitutions)));
    substitutions.parameters.emplace(parameter.index(), tensor);
    used.insert(leaf);
  }
  return substitutions;
}

}  // namespace

absl::StatusOr<Module> BindArguments(const Module& module, const std::string& path,
                                     const std::map<std::string, Tensor>& leaves) {
  Module bound = {.variables = module.variables};
  std::set<std::string> used;
  bool found = false;
  for (const Function& function : module.functions) {
    if (!function.exported) continue;
    GRAFT_ASSIGN_OR_RETURN(const Substitutions values,
                           SubstitutionsFor(function, path, leaves, used));
    GRAFT_ASSIGN_OR_RETURN(bound.functions.emplace_back(), Instantiate(module, function, values));
    Signature& signature = bound.functions.back().signature;
    found |= RemoveSubtree(signature.arguments, path, signature.leaves_by_name);
    RenumberDonations(signature, values.parameters);
  }
  if (!found) return Invalid("no function has an argument at ", path);
  for (const auto& [leaf, tensor] : leaves) {
    if (!used.contains(leaf)) return Invalid("there is a value for ", leaf, ", but no such leaf");
  }
  return bound;
}

}  // namespace graft
