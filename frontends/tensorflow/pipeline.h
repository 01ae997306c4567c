// A dataset whose functions are TensorFlow's.
//
// The compiler's datasets take pure functions over tensors. TensorFlow's may assign variables
// or carry lists: the body of `for x in dataset` is a scan. From the first such stage on,
// stages are kept aside, and a reduction runs them in a loop that carries all that they change.
#pragma once

#include <cstdint>
#include <vector>

#include "compiler/datasets/dataset.h"
#include "frontends/tensorflow/importer.h"

namespace graft::tensorflow {

struct Stage {
  enum class Kind : uint8_t { kMap, kFilter, kTakeWhile, kScan, kFlatMap, kReduce };

  Kind kind;
  FunctionAttribute function;
  Items captures;
  Items state;  // Of a scan or a reduction.
};

struct Pipeline {
  Dataset source;
  std::vector<Stage> deferred;
  // What the functions in `source` take mutable resources to hold.
  Contents assumed;
};

Item DatasetItem(Importer& importer, Pipeline pipeline);

Pipeline WithStage(Importer& importer, Pipeline pipeline, Stage stage);
// Makes the deferred stages part of the source, which fails if they change a resource.
Pipeline Settled(Importer& importer, Pipeline pipeline);
// Fails unless the resources hold what the pipeline assumes.
void CheckAssumptions(Importer& importer, const Pipeline& pipeline);

Items Reduced(Importer& importer, const Pipeline& pipeline, const Stage& reduction);

// The next element as an optional item.
Item NextOptional(Builder& builder, DatasetIterator& iterator);

}  // namespace graft::tensorflow
