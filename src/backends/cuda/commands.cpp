#include "backends/cuda/commands.h"

#include <algorithm>
#include <cstring>

#include "backends/cuda/graphs.h"

namespace treadle::cuda {
namespace {

// A larger grid fills the GPU by itself, and would only pay for the fence.
constexpr std::size_t most_overlapping_threads = 1 << 19;

// The `extra` list of a launch.
struct PackedArguments {
  PackedArguments(std::span<const Word> words, std::size_t byte_count)
      : bytes(byte_count),
        list{reinterpret_cast<void*>(api::parameter_buffer), const_cast<Word*>(words.data()),
             reinterpret_cast<void*>(api::parameter_size), &bytes, nullptr} {}

  std::size_t bytes;
  void* list[5];
};

bool is_ordered(const Command& command) {
  return command.kernel != nullptr && command.kernel->is_ordered;
}

std::size_t thread_count(const Grid& grid) {
  const auto& [blocks, threads, shared_bytes] = grid;
  return std::size_t{blocks.x} * blocks.y * blocks.z * threads.x * threads.y * threads.z;
}

}  // namespace

void Segment::send(const Command& command, Handle stream) const {
  if (command.call) return command.call->run(arguments(command).data(), stream);
  api::LaunchAttribute early{api::programmatic_serialization, {1}};
  const auto& [blocks, threads, shared_bytes] = command.grid;
  const api::LaunchConfig config{blocks, threads, shared_bytes,
                                 stream, &early,  command.starts_early ? 1U : 0U};
  PackedArguments packed(arguments(command), command.byte_count);
  check(driver().cuLaunchKernelEx(&config, command.kernel->function, nullptr, packed.list),
        "launch a kernel");
}

void Segment::update(const Command& command, Handle executable, Handle node) const {
  PackedArguments packed(arguments(command), command.byte_count);
  const auto& [blocks, threads, shared_bytes] = command.grid;
  const api::KernelNode launch{command.kernel->function,
                               blocks,
                               threads,
                               shared_bytes,
                               nullptr,
                               packed.list,
                               nullptr,
                               nullptr};
  check(driver().cuGraphExecKernelNodeSetParams_v2(executable, node, &launch), "update a graph");
}

Commands::Commands(Handle stream) : stream_(stream), graphs_(std::make_unique<Graphs>()) {}
Commands::~Commands() = default;

void Commands::add(Command command, const void* parameters, std::size_t bytes, const Uses& uses) {
  std::uint64_t after = sent_level_;
  for (const DeviceBlock* block : uses.reads) after = std::max(after, block->last_write);
  for (const DeviceBlock* block : uses.writes)
    after = std::max({after, block->last_write, block->last_read});
  command.level = after + 1;
  top_level_ = std::max(top_level_, command.level);
  for (DeviceBlock* block : uses.reads)
    block->last_read = std::max(block->last_read, command.level);
  for (DeviceBlock* block : uses.writes) block->last_write = command.level;

  static_assert(sizeof(Ordering) == sizeof(Word));
  const std::size_t header = is_ordered(command) ? 1 : 0;
  command.first_word = segment_.words.size();
  command.byte_count = header * sizeof(Word) + bytes;
  command.word_count = (command.byte_count + sizeof(Word) - 1) / sizeof(Word);
  segment_.words.resize(command.first_word + command.word_count);
  std::memcpy(&segment_.words[command.first_word + header], parameters, bytes);
  segment_.commands.push_back(std::move(command));
}

// The first kernel of a level waits for all before it, and only then lets the others of its level
// start. The next level may start at any time, since it waits in turn.
void Commands::arrange() {
  std::vector<Command>& commands = segment_.commands;
  std::ranges::stable_sort(commands, {}, &Command::level);
  if (driver().compiled_capability < 90) return;
  const auto follows = [&](std::size_t i) {
    return i > 0 && i < commands.size() && is_ordered(commands[i - 1]) && is_ordered(commands[i]);
  };
  const auto is_independent = [&](std::size_t i) {
    return follows(i) && commands[i - 1].level == commands[i].level &&
           thread_count(commands[i].grid) <= most_overlapping_threads;
  };
  for (std::size_t i = 0; i < commands.size(); ++i) {
    if (!is_ordered(commands[i])) continue;
    const Ordering ordering{is_independent(i), !follows(i + 1)         ? Ordering::at_exit
                                               : is_independent(i + 1) ? Ordering::after_waiting
                                                                       : Ordering::at_entry};
    commands[i].starts_early = follows(i);
    std::memcpy(&segment_.words[commands[i].first_word], &ordering, sizeof ordering);
  }
}

void Commands::flush() {
  if (segment_.commands.empty()) return;
  struct Emptier {
    Segment& sent;
    ~Emptier() {
      sent.commands.clear();
      sent.words.clear();
    }
  } const emptier{segment_};
  sent_level_ = top_level_;
  arrange();
  if (graphs_->replay(segment_, segments_sent_, stream_)) {
    ++segments_sent_;
    return;
  }
  ++segments_sent_;
  for (const Command& command : segment_.commands) segment_.send(command, stream_);
}

}  // namespace treadle::cuda
