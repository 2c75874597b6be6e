#include "backends/cuda/batches.h"

#include <algorithm>

#include "base/error.h"
#include "ops/shape/indexing.h"
#include "runtime/releases.h"

namespace treadle::cuda {
namespace {

template <class F>
std::exception_ptr error_of(F f) noexcept {
  try {
    f();
  } catch (...) {
    return std::current_exception();
  }
  return nullptr;
}

}  // namespace

std::exception_ptr Batch::error_for(std::uint64_t mask) const {
  for (std::size_t i = 0; i < errors.size() && !failure; ++i) {
    if (errors[i] && (mask >> i & 1) != 0) return errors[i];
  }
  return failure;
}

void Doubts::add(const std::shared_ptr<Batch>& batch, std::uint64_t checks) {
  Entry* known = std::ranges::find(entries_, batch, &Entry::batch);
  if (known == entries_.end()) return entries_.push_back({batch, checks});
  known->checks |= checks;
}

void Doubts::add(const Doubts& others) {
  for (const auto& [batch, checks] : others) {
    if (!batch->has_ended()) {
      add(batch, checks);
    } else if (const std::exception_ptr error = batch->error_for(checks)) {
      std::rethrow_exception(error);
    }
  }
}

Batches::Batches() {
  void* memory = nullptr;
  check(driver().cuMemHostAlloc(&memory, most_in_flight * Batch::most_checks * sizeof(Index),
                                api::mapped_host_memory),
        "map host memory");
  faults_ = static_cast<Index*>(memory);
  for (Handle& event : events_)
    check(driver().cuEventCreate(&event, api::untimed_event), "make an event");
}

const std::shared_ptr<Batch>& Batches::current() {
  if (current_) return current_;
  std::unique_lock lock(mutex_);
  const auto blocking = in_flight_.size() == most_in_flight ? in_flight_.front() : nullptr;
  lock.unlock();
  if (blocking) wait(blocking.get());
  current_ = std::make_shared<Batch>();
  const std::size_t slot = begun_++ % most_in_flight;
  current_->event = events_[slot];
  current_->faults = faults_ + slot * Batch::most_checks;
  std::fill_n(current_->faults, Batch::most_checks, 0);
  return current_;
}

void Batches::submit(Handle stream) noexcept {
  const api::Status status = driver().cuEventRecord(current_->event, stream);
  if (!current_->failure) current_->failure = error_of([=] { check(status, "run on the GPU"); });
  const std::lock_guard lock(mutex_);
  while (!in_flight_.empty() && driver().cuEventQuery(in_flight_.front()->event) == 0)
    end_oldest(0);
  current_->state.store(Batch::State::submitted, std::memory_order_release);
  in_flight_.push_back(std::move(current_));
}

void Batches::wait(const Batch* batch) noexcept {
  const ReleaseDelay delay;  // A batch that ends lets go of its sources.
  std::shared_ptr<Batch> newest;
  if (batch == nullptr) {
    const std::lock_guard lock(mutex_);
    if (in_flight_.empty()) return;
    newest = in_flight_.back();
    batch = newest.get();
  }
  if (batch->has_ended()) return;
  // Should the event be used again meanwhile, the batch has ended and this only waits longer.
  const api::Status status = driver().cuEventSynchronize(batch->event);
  const std::lock_guard lock(mutex_);
  while (!batch->has_ended()) end_oldest(status);
}

void Batches::end_oldest(api::Status status) noexcept {
  Batch& batch = *in_flight_.front();
  if (!batch.failure) batch.failure = error_of([=] { check(status, "run on the GPU"); });
  for (std::size_t i = 0; i < batch.checks.size(); ++i) {
    if (batch.faults[i] == 0) continue;
    const Bound& bound = batch.checks[i];
    batch.errors.resize(batch.checks.size());
    batch.errors[i] = error_of([&] {
      fail_out_of_bounds(
          bound.op,
          Scalar::load(bound.is_unsigned ? Dtype::uint64 : Dtype::int64, &batch.faults[i]),
          bound.axis, bound.length);
    });
  }
  batch.sources.clear();
  const std::exception_ptr error = batch.error_for(~std::uint64_t{0});
  if (!unreported_) unreported_ = error;
  batch.state.store(error ? Batch::State::failed : Batch::State::passed, std::memory_order_release);
  in_flight_.pop_front();
}

std::exception_ptr Batches::take_unreported(const std::exception_ptr& only) {
  const std::lock_guard lock(mutex_);
  return !only || only == unreported_ ? std::exchange(unreported_, nullptr) : nullptr;
}

}  // namespace treadle::cuda
