#include "saved.h"

#include <algorithm>

namespace treadle::torch {
namespace {

thread_local RecordedOp* newest_op = nullptr;

}  // namespace

void SavedTensors::add(const Tensor& tensor, bool is_result) {
  const TensorBody& body = tensor.body();
  entries_.push_back({.storage = body.storage,
                      .writes = body.storage->writes,
                      .counter = body.version,
                      .version = *body.version,
                      .sizes = tensor.sizes(),
                      .dtype = body.dtype,
                      .is_result = is_result});
}

void SavedTensors::check() const {
  for (const Entry& entry : entries_) {
    require(*entry.counter == entry.version,
            "a {} tensor of sizes {} that the gradient needs has been modified by an in-place "
            "operation: it is at version {}, and was saved at version {}",
            entry.dtype, entry.sizes, *entry.counter, entry.version);
  }
}

bool SavedTensors::was_rewritten(const Storage& storage, bool is_result) const {
  return std::ranges::any_of(entries_, [&](const Entry& entry) {
    return entry.storage.get() == &storage && entry.is_result == is_result &&
           entry.writes != storage.writes;
  });
}

RecordedOp::RecordedOp() : outer_(std::exchange(newest_op, this)) {}
RecordedOp::~RecordedOp() { newest_op = outer_; }

void RecordedOp::join(const std::shared_ptr<ValueGradNode>& step) {
  if (newest_op != nullptr) newest_op->steps_.push_back(step);
}

void RecordedOp::save(const Tensor& tensor, bool is_result) {
  if (!saved_) {
    saved_ = std::make_shared<SavedTensors>();
    for (const auto& step : steps_) step->saved = saved_;
  }
  saved_->add(tensor, is_result);
}

void RecordedOp::save_nothing() {
  for (const auto& step : steps_) step->is_reusable = true;
  shed_values();
}

void RecordedOp::shed_values() {
  for (const auto& step : steps_) step->shed_values();
}

}  // namespace treadle::torch
