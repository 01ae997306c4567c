// Puts graphs into the form that the importer runs.
#pragma once

#include <optional>
#include <set>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"
#include "frontends/tensorflow/model.h"

namespace graft::tensorflow {

bool IsBuiltIn(std::string_view op);
// The output arguments of an op or a function, with spaces between. Empty if it is unknown.
std::optional<std::string> OutputNames(std::string_view op, const Library& library);

// Whether the op gives other numbers each time that it runs.
bool IsRandom(std::string_view op);

// The names of the functions that a node may call.
std::set<std::string> CalleesOf(const GraphNode& node);

// The nodes that the results and the effects depend on.
std::vector<bool> NeededNodes(const Dataflow& dataflow);

// Replaces placeholders, also in the attributes of functions. One with no value is unreadable.
Attributes Substituted(const Attributes& attributes, const Attributes& values);
bool HasPlaceholders(const Attributes& attributes);

// Numbers all outputs by position, drops the nodes that are not needed, and turns loops of
// Enter and Exit nodes into While nodes, whose functions it adds to `library`.
absl::StatusOr<Dataflow> Prepare(Dataflow dataflow, Library& library);

}  // namespace graft::tensorflow
