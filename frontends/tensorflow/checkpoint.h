// Reads the checkpoint of a SavedModel: an index, and the shards that it points into.
#pragma once

#include <map>
#include <string>

#include "absl/status/statusor.h"
#include "compiler/ir/tensor.h"

namespace graft::tensorflow {

// By key. A tensor of a type that Graft lacks has an error in its place.
using Checkpoint = std::map<std::string, absl::StatusOr<Tensor>>;

// Reads `folder`/variables/, and verifies every checksum. Tensors are views of the mapped shards.
absl::StatusOr<Checkpoint> ReadCheckpoint(const std::string& folder);

}  // namespace graft::tensorflow
