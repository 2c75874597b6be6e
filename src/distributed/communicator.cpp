#include "distributed/communicator.h"

#include <algorithm>
#include <cstring>

#include "base/element.h"
#include "base/error.h"
#include "graph/exchange.h"
#include "kernels/kernels.h"
#include "runtime/allocator.h"

namespace treadle::distributed::detail {
namespace {

// Arrays travel in pieces, since MPI counts in ints. A piece of a collective is so small that it
// stays in cache, with MPI's own copies of it.
constexpr Index collective_piece = Index{1} << 19;  // Bytes for each rank.
constexpr Index message_piece = Index{16} << 20;
constexpr int message_tag = 0;

// Goes ahead of a message, and settles a disagreement on a collective.
struct Notice {
  Notice() = default;
  explicit Notice(const std::string& statement, Index following = 0) : bytes(following) {
    statement.copy(text, sizeof text - 1);
  }

  Index bytes = 0;
  char text[248] = {};
};

Index item_size(const Intent& intent) { return static_cast<Index>(size_of(intent.dtype)); }

std::string elements(Dtype dtype, Index count) {
  return std::to_string(count) + " " + Shown(dtype).text();
}
std::string asking(const Intent& intent) {
  return std::string("asks for ") + intent.op + " of " + elements(intent.dtype, intent.count);
}
std::string sending(Dtype dtype, Index count) { return "sends " + elements(dtype, count); }
std::string failing(const std::string& reason) { return "has failed: " + reason; }

// FNV-1a, which is the same on every host.
std::int64_t fingerprint(const std::string& text) {
  std::uint64_t hash = 0xcbf29ce484222325;
  for (const unsigned char letter : text) hash = (hash ^ letter) * 0x100000001b3;
  return static_cast<std::int64_t>(hash);
}

template <class F>
void for_each_piece(Index count, Index piece, F f) {
  for (Index start = 0; start < count; start += piece)
    f(start, static_cast<int>(std::min(piece, count - start)));
}

// MPI hands its operators no context. The job's lock guards this.
struct {
  Fn fn;
  Dtype dtype;
} combination;

void combine(const void* in, void* in_out, const int* count, const void* /*type*/) {
  const kernels::ElementwiseKernels& loops = *kernels::active().elementwise;
  const auto [fn, dtype] = combination;
  const kernels::Loop apply = loops.function(fn, lane_dtype(dtype));
  if (lane_dtype(dtype) == dtype) return apply(in_out, in, in_out, nullptr, *count);
  constexpr Index tile = 1024;
  alignas(64) std::int32_t lanes[2][tile];
  for_each_piece(*count, tile, [&](Index start, Index length) {
    const Index offset = start * static_cast<Index>(size_of(dtype));
    char* target = static_cast<char*>(in_out) + offset;
    loops.widen(dtype)(lanes[0], static_cast<const char*>(in) + offset, nullptr, nullptr, length);
    loops.widen(dtype)(lanes[1], target, nullptr, nullptr, length);
    apply(lanes[0], lanes[0], lanes[1], nullptr, length);
    loops.narrow(dtype)(target, lanes[0], nullptr, nullptr, length);
  });
}

struct Reduction {
  Handle type;
  Handle op;
};

// MPI's own operators serve the sums of wide numbers. For the rest, it lacks the type, loses NaN,
// or in some versions saturates, so it is given the engine's kernels.
Reduction prepare_reduction(const Job& job, Fn fn, Dtype dtype) {
  const Mpi& mpi = job.mpi;
  const std::size_t size = size_of(dtype);
  const Handle bits = size == 1   ? mpi.uint8
                      : size == 2 ? mpi.uint16
                      : size == 4 ? mpi.uint32
                                  : mpi.uint64;
  if (fn == Fn::add && size >= 4 && dtype != Dtype::complex64) {
    const Handle real = size == 4 ? mpi.float32 : mpi.float64;
    return {is_inexact(dtype) ? real : bits, mpi.sum};
  }
  static Handle own = 0;
  if (own == 0) job.check(mpi.op_create(combine, /*commutes=*/1, &own));
  combination = {fn == Fn::add && dtype == Dtype::bool_ ? Fn::maximum : fn, dtype};
  return {bits, own};
}

void finish_sends() {
  const auto lock = Job::current()->lock();
  Job::current()->finish_sends();
}

}  // namespace

Communicator::Communicator(Job& job, Handle handle) : job_(job), mpi_(job.mpi), handle_(handle) {
  int count = 0;
  int world_rank = 0;
  job_.check(mpi_.comm_rank(handle_, &rank_));
  job_.check(mpi_.comm_size(handle_, &count));
  job_.check(mpi_.comm_rank(job_.world(), &world_rank));
  members_.resize(count);
  job_.check(mpi_.allgather(&world_rank, 1, mpi_.uint32, members_.data(), 1, mpi_.uint32, handle_));
}

Communicator::~Communicator() {
  if (!is_world()) job_.retire(handle_);
}

CommunicatorPtr Communicator::split(int color, int key) const {
  const auto lock = job_.lock();
  agree("split", "asks for a split");
  job_.free_retired();
  Handle part = 0;
  job_.check(mpi_.comm_split(handle_, color, key, &part));
  auto made = std::make_shared<const Communicator>(job_, part);
  return made->size() > 1 ? made : nullptr;
}

std::optional<std::string> Communicator::disagreement(const std::string& statement) const {
  const Notice own(statement);
  const std::int64_t mark = fingerprint(own.text);
  std::int64_t extremes[2] = {mark, ~mark};
  Handle request = 0;
  job_.check(mpi_.iallreduce(mpi_.in_place, extremes, 2, mpi_.int64, mpi_.max, handle_, &request));
  job_.wait(request, members_);
  if (extremes[0] == ~extremes[1]) return std::nullopt;

  std::vector<Notice> all(size());
  job_.check(
      mpi_.allgather(&own, sizeof own, mpi_.uint8, all.data(), sizeof own, mpi_.uint8, handle_));
  const auto other = std::ranges::find_if(
      all, [&](const Notice& notice) { return std::strcmp(notice.text, own.text) != 0; });
  return "rank " + std::to_string(other - all.begin()) + " " + other->text;
}

void Communicator::agree(const char* op, const std::string& statement) const {
  if (const std::optional<std::string> other = disagreement(statement))
    fail<std::runtime_error>(op, "rank {} {}, but {}", rank_, statement, *other);
}

void Communicator::abandon_collective(const std::string& reason) const {
  const auto lock = job_.lock();
  disagreement(failing(reason));
}

void Communicator::all_reduce(const Intent& intent, Fn fn, const char* in, char* out) const {
  const auto lock = job_.lock();
  agree(intent.op, asking(intent));
  const Reduction reduction = prepare_reduction(job_, fn, intent.dtype);
  const Index item = item_size(intent);
  const Index piece = collective_piece * std::min(size(), 1024) / item;
  for_each_piece(intent.count, piece, [&](Index start, int count) {
    job_.check(mpi_.allreduce(in == out ? mpi_.in_place : in + start * item, out + start * item,
                              count, reduction.type, reduction.op, handle_));
  });
}

void Communicator::all_gather(const Intent& intent, const char* in, char* out) const {
  const auto lock = job_.lock();
  agree(intent.op, asking(intent));
  const Index bytes = intent.count * item_size(intent);
  Scratch scratch;
  char* pieces = bytes <= collective_piece ? out : scratch.take(collective_piece * size());
  for_each_piece(bytes, collective_piece, [&](Index start, int count) {
    job_.check(mpi_.allgather(in + start, count, mpi_.uint8, pieces, count, mpi_.uint8, handle_));
    for (Index rank = 0; rank < size() && pieces != out; ++rank)
      std::memcpy(out + rank * bytes + start, pieces + rank * count, count);
  });
}

void Communicator::sum_scatter(const Intent& intent, const char* in, char* out) const {
  const auto lock = job_.lock();
  agree(intent.op, asking(intent));
  const Reduction reduction = prepare_reduction(job_, Fn::add, intent.dtype);
  const Index item = item_size(intent);
  const Index bytes = intent.count / size() * item;
  Scratch scratch;
  char* pieces = bytes <= collective_piece ? nullptr : scratch.take(collective_piece * size());
  for_each_piece(bytes, collective_piece, [&](Index start, int count) {
    for (Index rank = 0; rank < size() && pieces != nullptr; ++rank)
      std::memcpy(pieces + rank * count, in + rank * bytes + start, count);
    job_.check(mpi_.reduce_scatter_block(pieces != nullptr ? pieces : in, out + start,
                                         static_cast<int>(count / item), reduction.type,
                                         reduction.op, handle_));
  });
}

void Communicator::post(const Array& row_major, int destination) const {
  for_each_piece(static_cast<Index>(row_major.nbytes()), message_piece,
                 [&](Index start, int count) {
                   Handle request = 0;
                   job_.check(mpi_.isend(node(row_major).data + start, count, mpi_.uint8,
                                         destination, message_tag, handle_, &request));
                   job_.add_send(request, members_[destination], row_major);
                 });
  Exchange::defer(finish_sends);
}

void Communicator::send(const Array& row_major, int destination) const {
  const Notice notice(sending(row_major.dtype(), row_major.size()),
                      static_cast<Index>(row_major.nbytes()));
  const auto lock = job_.lock();
  post(Array::copy_of(&notice, {Index{sizeof notice}}, Dtype::uint8), destination);
  post(row_major, destination);
}

void Communicator::abandon_send(const std::string& reason, int destination) const {
  const Notice notice(failing(reason));
  const auto lock = job_.lock();
  post(Array::copy_of(&notice, {Index{sizeof notice}}, Dtype::uint8), destination);
}

void Communicator::receive(const Intent& intent, char* out, int source) const {
  const auto lock = job_.lock();
  Notice notice;
  Handle request = 0;
  job_.check(
      mpi_.irecv(&notice, sizeof notice, mpi_.uint8, source, message_tag, handle_, &request));
  job_.wait(request, {&members_[source], 1});

  const bool is_expected = notice.text == sending(intent.dtype, intent.count);
  Scratch scratch;
  char* dropped =
      is_expected && out != nullptr ? nullptr : scratch.take(std::min(notice.bytes, message_piece));
  for_each_piece(notice.bytes, message_piece, [&](Index start, int count) {
    job_.check(mpi_.recv(dropped != nullptr ? dropped : out + start, count, mpi_.uint8, source,
                         message_tag, handle_, mpi_.no_status));
  });
  require<std::runtime_error>(
      is_expected || out == nullptr, intent.op, "rank {} expects {}, but rank {} {}", rank_,
      elements(intent.dtype, intent.count), source, std::string(notice.text));
}

}  // namespace treadle::distributed::detail
