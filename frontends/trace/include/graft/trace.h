// Models as C++ code over lazy tensors. docs/trace.md is the manual.
#pragma once

#include "graft/trace/control.h"
#include "graft/trace/dataset.h"
#include "graft/trace/execution.h"
#include "graft/trace/layers.h"
#include "graft/trace/module.h"
#include "graft/trace/ops.h"
#include "graft/trace/tensor.h"
#include "graft/trace/tree.h"
#include "graft/trace/types.h"
