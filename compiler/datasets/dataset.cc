// Datasets and iterators as flat lists of values.
#include "compiler/datasets/dataset.h"

#include <algorithm>
#include <utility>

#include "compiler/datasets/stage.h"
#include "compiler/support/status_macros.h"

namespace graft {
namespace {

void CollectValues(const DatasetStage& stage, Values& values) {
  values.insert(values.end(), stage.operands.begin(), stage.operands.end());
  for (const DatasetStage::Ref& input : stage.inputs) CollectValues(*input, values);
}

DatasetStage::Ref Rebuild(const DatasetStage& stage, Builder& builder,
                          Values::const_iterator& next) {
  std::shared_ptr<DatasetStage> copy = stage.Clone();
  copy->builder = &builder;
  for (Value& operand : copy->operands) operand = *next++;
  for (DatasetStage::Ref& input : copy->inputs) input = Rebuild(*input, builder, next);
  return copy;
}

// `values`, or `count` placeholders if they are not that many.
Values Counted(Builder& builder, Values values, size_t count) {
  if (values.size() == count) return values;
  values.assign(count, builder.Fail(Invalid("a dataset or an iterator of ", count,
                                            " values is given ", values.size())));
  return values;
}

}  // namespace

const ElementTypes& Dataset::element_types() const { return stage_->element; }

const std::optional<Dim>& Dataset::length() const { return stage_->length; }

Values Dataset::values() const {
  Values values;
  CollectValues(*stage_, values);
  return values;
}

Dataset Dataset::WithValues(const Values& values) const {
  // The values that the stages hold may be of a graph that is gone, so they are only counted.
  Builder& builder = values.empty() ? *stage_->builder : values.front().builder();
  const Values checked = Counted(builder, values, this->values().size());
  auto next = checked.begin();
  return Dataset(Rebuild(*stage_, builder, next));
}

bool Dataset::SamePipeline(const Dataset& other) const {
  return stage_->identity == other.stage_->identity;
}

DatasetIterator::DatasetIterator(Dataset dataset)
    : dataset_(std::move(dataset)), state_(dataset_.stage_->Start()) {}

DatasetIterator::DatasetIterator(Dataset dataset, Values state)
    : dataset_(std::move(dataset)),
      state_(Counted(*dataset_.stage_->builder, std::move(state), dataset_.stage_->state_size)) {}

Values DatasetIterator::GetNext() {
  const std::string message = "the iterator has no more elements: end of sequence";
  const DatasetStage& stage = *dataset_.stage_;
  if (!stage.is_counted) return GetNextAsOptional().Get(message);
  Assert(Greater(stage.Remaining(state_), 0.0), message);
  return stage.Produce(state_);
}

OptionalElement DatasetIterator::GetNextAsOptional() { return dataset_.stage_->PullStored(state_); }

DatasetIterator DatasetIterator::WithState(Values state) const {
  return {dataset_, std::move(state)};
}

Values DatasetIterator::values() const { return Joined(dataset_.values(), state_); }

DatasetIterator DatasetIterator::WithValues(const Values& values) const {
  const auto split = values.end() - std::min(std::ssize(values), std::ssize(state_));
  return {dataset_.WithValues({values.begin(), split}), {split, values.end()}};
}

}  // namespace graft
