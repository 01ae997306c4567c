// Finds the outputs of nodes by name.
#pragma once

#include <string>
#include <string_view>
#include <unordered_map>

#include "absl/status/statusor.h"
#include "frontends/tensorflow/model.h"

namespace graft::tensorflow {

class NodeNames {
 public:
  // Fails if two nodes have one name.
  static absl::StatusOr<NodeNames> Of(const Dataflow& dataflow);

  // Takes `node`, `node:1`, or a function's `node:argument:1`.
  absl::StatusOr<Endpoint> Find(std::string_view name) const;

 private:
  std::unordered_map<std::string, int> nodes_;
};

}  // namespace graft::tensorflow
