#include "distributed/heartbeat.h"

#include <algorithm>
#include <charconv>

#include "base/error.h"
#include "distributed/job.h"
#include "distributed/launcher.h"
#include "runtime/system.h"

namespace treadle::distributed {
namespace {

using Clock = std::chrono::steady_clock;
using namespace std::chrono_literals;

constexpr Heartbeat::Seconds interval = 250ms;
constexpr int beat_tag = 0;

int copy_nothing(Handle /*communicator*/, int /*key*/, void* /*context*/, void* /*value*/,
                 void* /*copy*/, int* is_copied) {
  *is_copied = 0;
  return 0;
}

int stop_heartbeat(Handle /*communicator*/, int /*key*/, void* heartbeat, void* /*context*/) {
  static_cast<Heartbeat*>(heartbeat)->stop();
  return 0;
}

}  // namespace

Heartbeat::Seconds Heartbeat::timeout() {
  const std::string text = environment("TREADLE_MPI_TIMEOUT");
  if (text.empty()) return 30s;
  int seconds = 0;
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), seconds);
  require(
      error == std::errc() && end == text.data() + text.size() && seconds >= 0, "distributed.init",
      "TREADLE_MPI_TIMEOUT must be a whole number of seconds, or 0 for no limit, got '{}'", text);
  return Seconds(seconds);
}

Heartbeat::Heartbeat(const Job& job) : job_(job) {
  const Mpi& mpi = job.mpi;
  job.check(mpi.comm_dup(job.world(), &ring_));
  // Whoever ends MPI, it first deletes the attributes of this communicator.
  int key = 0;
  job.check(mpi.comm_create_keyval(copy_nothing, stop_heartbeat, &key, nullptr));
  job.check(mpi.comm_set_attr(mpi.self, key, this));
  thread_ = std::thread(&Heartbeat::run, this);
}

void Heartbeat::stop() {
  {
    const std::lock_guard lock(mutex_);
    is_stopping_ = true;
  }
  woken_.notify_one();
  if (thread_.joinable()) thread_.join();
}

bool Heartbeat::pause() {
  std::unique_lock lock(mutex_);
  woken_.wait_for(lock, is_stopping_ ? Seconds(1ms) : interval);
  return is_stopping_;
}

void Heartbeat::run() {
  const Mpi& mpi = job_.mpi;
  const int previous = (job_.rank() + job_.size() - 1) % job_.size();
  Beat outgoing = Beat::alive;
  Beat incoming = Beat::alive;
  Handle sending = 0;
  Handle receiving = 0;
  const auto listen = [&] {
    job_.check(mpi.irecv(&incoming, 1, mpi.uint32, previous, beat_tag, ring_, &receiving));
  };

  bool is_sending = false;
  bool is_listening = true;
  Seconds silence{};
  listen();
  while (outgoing != Beat::last || is_sending || is_listening) {
    const Clock::time_point start = Clock::now();
    const bool is_stopping = pause();
    if (!is_sending && outgoing != Beat::last) {
      outgoing = is_stopping ? Beat::last : Beat::alive;
      sending = send(outgoing);
      is_sending = true;
    }
    if (is_sending) is_sending = !job_.is_complete(sending);

    // The time for which the whole job was suspended does not count.
    silence += std::min<Seconds>(Clock::now() - start, 2 * interval);
    while (is_listening && job_.is_complete(receiving)) {
      if (incoming == Beat::lost)
        give_up(message("distributed", "rank {} is told of a lost host", {job_.rank()}));
      silence = {};
      is_listening = incoming == Beat::alive;
      if (is_listening) listen();
    }
    if (is_listening && timeout_ > 0s && silence > timeout_) {
      give_up(message("distributed",
                      "rank {} has heard nothing from rank {} for {} s, so a host is down or the "
                      "network is cut",
                      {job_.rank(), previous, static_cast<int>(timeout_.count())}));
    }
  }
}

Handle Heartbeat::send(const Beat& beat) const {
  const int next = (job_.rank() + 1) % job_.size();
  Handle request = 0;
  job_.check(job_.mpi.isend(&beat, 1, job_.mpi.uint32, next, beat_tag, ring_, &request));
  return request;
}

// A launcher that is cut off from the first host ends none of its ranks, so they tell each other.
void Heartbeat::give_up(const std::string& reason) const {
  end_launcher_soon();
  const Beat lost = Beat::lost;
  Handle request = send(lost);
  job_.is_complete(request);
  job_.abort(1, reason);
}

}  // namespace treadle::distributed
