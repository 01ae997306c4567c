// Datasets and iterators, for any frontend. They exist only while a function is being
// built, and expand into while and case ops. An element is a flat list of tensors.
// Errors go to the builder, after which every call still returns a usable placeholder.
#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "compiler/datasets/element.h"
#include "compiler/ir/builder.h"

namespace graft {

class Dataset;
class DatasetStage;

// Adds a function's ops to the builder's open block. It is called once when its stage is
// made, in a region that is thrown away, and again wherever the dataset is read. So it
// must own what it refers to, and do the same each time.
template <typename Result>
struct DatasetCallback {
  // Receives the arguments, followed by the captures. It may also use other values
  // directly, if they are in scope wherever the dataset is read.
  std::function<Result(Builder&, const Values&)> body;
  Values captures;
  // How many arguments it takes besides the captures, if that should be checked.
  std::optional<size_t> arity;
};
using DatasetFunction = DatasetCallback<Values>;

// A cheap handle to an immutable pipeline. Counts and bounds are integer scalars,
// which may be known only at run time.
class Dataset {
 public:
  // start, start + step, ... short of stop, converted to `dtype`. A zero step is an error.
  static Dataset Range(Value start, Value stop, Value step, DType dtype = DType::kI64);
  // One element.
  static Dataset FromTensors(Builder& builder, const Values& tensors);
  // The slices along the first axis, whose size the tensors share.
  static Dataset FromTensorSlices(Builder& builder, const Values& tensors);
  // The inputs' elements joined into one list, for as long as all have one.
  static Dataset Zip(Builder& builder, const std::vector<Dataset>& inputs);

  Dataset Map(DatasetFunction function) const;
  // The predicates give one bool scalar.
  Dataset Filter(DatasetFunction predicate) const;
  Dataset TakeWhile(DatasetFunction predicate) const;
  // `function` maps (state..., element...) to (state..., new element...).
  Dataset Scan(const Values& initial, DatasetFunction function) const;
  Dataset FlatMap(DatasetCallback<Dataset> function) const;
  // Stacks `size` elements, which must have equal shapes.
  Dataset Batch(Value size, bool drop_remainder) const;
  Dataset Unbatch() const;
  // A negative count takes all, skips all, or repeats forever.
  Dataset Take(Value count) const;
  Dataset Skip(Value count) const;
  Dataset Repeat(Value count) const;
  // Puts an i64 index, counted from `start`, in front of each element.
  Dataset Enumerate(Value start) const;
  Dataset Concatenate(const Dataset& next) const;

  // Folds (state..., element...) -> (state...) over the elements, in one loop. A function
  // whose arity is the state's length gets no element. One that does not suit the state
  // is an error only if there is an element to call it on.
  Values Reduce(const Values& initial, const DatasetFunction& function) const;

  const ElementTypes& element_types() const;
  // The number of elements, if it follows from constants and shapes.
  const std::optional<Dim>& length() const;

  // Every bound, tensor and capture in the pipeline. To carry a dataset through a loop, a
  // branch or variables, carry these, and put values of the same types in their place.
  // They may belong to another builder. They must have come from this very pipeline, since
  // it keeps what it learned from constants.
  Values values() const;
  Dataset WithValues(const Values& values) const;
  // Whether one of the two came from the other, or both from a third, by WithValues.
  bool SamePipeline(const Dataset& other) const;

 private:
  friend class DatasetStage;
  friend class DatasetIterator;
  explicit Dataset(std::shared_ptr<const DatasetStage> stage) : stage_(std::move(stage)) {}

  std::shared_ptr<const DatasetStage> stage_;
};

// A dataset and a position in it. Copies advance separately.
class DatasetIterator {
 public:
  // Stands before the first element.
  explicit DatasetIterator(Dataset dataset);
  // Stands where an iterator over the same pipeline had this state.
  DatasetIterator(Dataset dataset, Values state);

  // Gives the next element and advances. Past the end, this fails the call.
  Values GetNext();
  // Past the end, this gives none, however often it is asked.
  OptionalElement GetNextAsOptional();

  const Dataset& dataset() const { return dataset_; }
  // What advancing changes. Its types never do. A loop or a branch that only
  // advances the iterator need carry no more than this.
  const Values& state() const { return state_; }
  DatasetIterator WithState(Values state) const;
  // The dataset's values and then the state, as for Dataset::values().
  Values values() const;
  DatasetIterator WithValues(const Values& values) const;

 private:
  Dataset dataset_;
  Values state_;
};

}  // namespace graft
