#include "frontends/tensorflow/node_names.h"

#include <charconv>

#include "compiler/ir/limits.h"
#include "compiler/support/status_macros.h"

namespace graft::tensorflow {

absl::StatusOr<NodeNames> NodeNames::Of(const Dataflow& dataflow) {
  NodeNames names;
  for (int i = 0; i < dataflow.nodes.size(); ++i) {
    if (!names.nodes_.emplace(dataflow.nodes[i].name, i).second) {
      return Invalid("two nodes are named ", Quoted(dataflow.nodes[i].name));
    }
  }
  return names;
}

absl::StatusOr<Endpoint> NodeNames::Find(std::string_view name) const {
  const size_t first_colon = name.find(':');
  const auto node = nodes_.find(std::string(name.substr(0, first_colon)));
  if (node == nodes_.end()) return Invalid("there is no node ", Quoted(name));
  Endpoint endpoint = {.node = node->second};
  if (first_colon == std::string_view::npos) return endpoint;

  const size_t last_colon = name.rfind(':');
  if (last_colon > first_colon) {
    endpoint.argument = name.substr(first_colon + 1, last_colon - first_colon - 1);
  }
  const char* end = name.data() + name.size();
  const auto [stop, error] = std::from_chars(name.data() + last_colon + 1, end, endpoint.index);
  if (error != std::errc() || stop != end || endpoint.index < 0 || endpoint.index > kMaxOps) {
    return Invalid(Quoted(name), " does not end in the number of an output");
  }
  return endpoint;
}

}  // namespace graft::tensorflow
