#include "backends/cuda/gpu.h"

#include <algorithm>
#include <cstring>

#include "backends/cuda/exit.h"
#include "base/error.h"
#include "base/shape.h"
#include "runtime/releases.h"

namespace treadle::cuda {
namespace {

Handle new_stream() {
  Handle stream = nullptr;
  check(driver().cuStreamCreate(&stream, api::non_blocking_stream), "make a stream");
  return stream;
}

// A context that has failed may refuse even to be entered. Its calls then fail too, and that is
// how the error reaches the batch.
template <class F>
void in_context(F f) noexcept {
  std::optional<ContextScope> context;
  try {
    context.emplace();
  } catch (const std::exception&) {
    context.reset();
  }
  f();
}

}  // namespace

Gpu::Gpu() : stream_(new_stream()), download_stream_(new_stream()), commands_(stream_) {
  install();
}

Gpu& Gpu::instance() {
  static Gpu* const gpu = [] {
    const ContextScope context;
    return new Gpu;
  }();
  return *gpu;
}

void Gpu::run(void (*routine)(const Call&), const Call& call) {
  const std::lock_guard lock(work_mutex());
  require_not_exiting();
  const ContextScope context;
  instance().run_alone(routine, call);
  close_at_exit();
}

void Gpu::run_alone(void (*routine)(const Call&), const Call& call) {
  doubts_.clear();
  try {
    routine(call);
  } catch (...) {
    temporaries_.clear();
    throw;
  }
  temporaries_.clear();
  doubts_.add(batches_.current(), 0);
  for (const Array& output : call.outputs) {
    if (node(output).buffer.is_on_device()) block_of(node(output).buffer).doubts = doubts_;
  }
}

void Gpu::rely_on(const DeviceBlock& block) {
  try {
    doubts_.add(block.doubts);
  } catch (...) {
    batches_.take_unreported(std::current_exception());  // The evaluator has it now.
    throw;
  }
}

Index* Gpu::add_check(const Bound& bound) {
  if (batches_.current()->checks.size() == Batch::most_checks) {
    doubts_.add(batches_.current(), 0);
    end_batch();
  }
  const std::shared_ptr<Batch>& batch = batches_.current();
  doubts_.add(batch, std::uint64_t{1} << batch->checks.size());
  batch->checks.push_back(bound);
  return batch->faults + batch->checks.size() - 1;
}

void Gpu::add(Command command, const void* parameters, std::size_t bytes, const Uses& uses) {
  batches_.current();
  commands_.add(std::move(command), parameters, bytes, uses);
  if (commands_.is_full()) flush();
}

void Gpu::flush() noexcept {
  try {
    commands_.flush();
  } catch (...) {
    Batch& batch = *batches_.current();
    if (!batch.failure) batch.failure = std::current_exception();
  }
  pool_.end_rest();
}

void Gpu::end_batch() noexcept {
  if (!batches_.has_current()) return;
  flush();
  commands_.end_batch();
  batches_.submit(stream_);
}

void Gpu::free_cache(std::size_t target) noexcept {
  flush();
  driver().cuStreamSynchronize(stream_);  // A failure shows again at the batch's event.
  pool_.shrink(target);
}

void Gpu::submit() noexcept {
  const ReleaseDelay delay;
  const std::lock_guard lock(work_mutex());
  if (!batches_.has_current()) return;
  in_context([this] {
    end_batch();
    if (pool_.cached_bytes() > cache_limit()) free_cache(cache_limit());
  });
}

void Gpu::wait_for_all() noexcept {
  submit();
  in_context([this] { batches_.wait(); });
}

Buffer Gpu::allocate(std::size_t bytes) {
  DeviceBlock* block = pool_.reuse(bytes);
  if (block == nullptr) {
    if (const std::size_t allowed = pool_.allowance(); pool_.cached_bytes() > allowed)
      free_cache(allowed / 2);
    block = pool_.obtain(bytes);
  }
  if (block == nullptr) {
    free_cache(0);
    block = pool_.obtain(bytes);
  }
  if (block == nullptr) {
    fail<OutOfMemory>("allocate",
                      "the GPU is full: cannot allocate {} bytes; {} are in use, and it has {}",
                      bytes, pool_.held_bytes(), driver().properties.memory_size);
  }
  return Buffer(block);
}

Buffer Gpu::upload(const Buffer& source, const char* from, std::size_t bytes, std::size_t skipped) {
  const auto words = static_cast<unsigned>(
      std::min<Index>(ceil_div(skipped + bytes, sizeof(Word)), UploadParameters::most_words + 1));
  const bool is_small = words <= UploadParameters::most_words;
  Buffer buffer = allocate(is_small ? words * sizeof(Word) : skipped + bytes);
  block_of(buffer).doubts.add(batches_.current(), 0);
  if (is_small) {  // As a kernel's arguments, it can be part of a graph.
    UploadParameters parameters{reinterpret_cast<Word*>(buffer.data()), {}};
    std::memcpy(reinterpret_cast<char*>(parameters.words) + skipped, from, bytes);
    add({&kernel("copies", "upload"), {{}, {words}}}, &parameters, sizeof parameters,
        {{}, {&block_of(buffer)}});
    return buffer;
  }
  flush();
  batches_.current()->sources.push_back(source);
  check(driver().cuMemcpyHtoDAsync_v2(buffer.data() + skipped, from, bytes, stream_),
        "copy to the GPU");
  return buffer;
}

bool Gpu::is_settled(const Buffer& buffer) {
  return std::ranges::all_of(block_of(buffer).doubts, [](const Doubts::Entry& doubt) {
    return doubt.batch->has_ended() && !doubt.batch->error_for(doubt.checks);
  });
}

void Gpu::wait(const Buffer& buffer) {
  if (is_settled(buffer)) return;
  const ContextScope context;
  for (const auto& [batch, checks] : block_of(buffer).doubts) {
    if (batch->state.load(std::memory_order_acquire) == Batch::State::open) submit();
    batches_.wait(batch.get());
    if (const std::exception_ptr error = batch->error_for(checks)) {
      batches_.take_unreported(error);
      std::rethrow_exception(error);
    }
  }
}

void Gpu::read(const Buffer& buffer, const char* from, std::size_t bytes, char* to) {
  wait(buffer);
  const ContextScope context;
  check(driver().cuMemcpyDtoHAsync_v2(to, from, bytes, download_stream_), "copy from the GPU");
  check(driver().cuStreamSynchronize(download_stream_), "copy from the GPU");
}

void Gpu::release(Buffer::Block* block) noexcept {
  if (!is_forked()) pool_.release(static_cast<DeviceBlock*>(block));
}

std::size_t Gpu::cached_bytes() { return is_forked() ? 0 : pool_.cached_bytes(); }

void Gpu::shrink_cache(std::size_t bytes) {
  if (cached_bytes() <= bytes) return;
  const ReleaseDelay delay;
  const std::lock_guard lock(work_mutex());
  in_context([&] { free_cache(bytes); });
}

}  // namespace treadle::cuda
