// Recovers loops from the Enter, Merge, Switch, NextIteration and Exit nodes of a frame.
#pragma once

#include "absl/status/status.h"
#include "frontends/tensorflow/model.h"

namespace graft::tensorflow {

// Makes each outermost frame's Exit nodes read a new While node, whose functions go into
// `library` with any inner frames as they were. The frame's other nodes are left unused.
absl::Status ReplaceFrames(Dataflow& dataflow, Library& library);

}  // namespace graft::tensorflow
