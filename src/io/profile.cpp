#include "treadle/profile.h"

#include <unistd.h>

#include <algorithm>
#include <charconv>
#include <cmath>
#include <cstdio>
#include <deque>
#include <map>
#include <nlohmann/json.hpp>

#include "graph/evaluator.h"
#include "graph/recording.h"
#include "io/output.h"
#include "runtime/system.h"

namespace treadle {
namespace {

constexpr std::size_t most_events = 1'000'000;

// Unlike printf, this ignores the locale.
std::string fixed(double value, int decimals) {
  char text[400];
  return {text,
          std::to_chars(text, text + sizeof text, value, std::chars_format::fixed, decimals).ptr};
}

std::string table_row(std::string name, std::size_t name_width,
                      std::initializer_list<std::string> cells) {
  constexpr std::size_t cell_width = 9;
  name.resize(name_width, ' ');
  for (const std::string& cell : cells)
    name += std::string(1 + cell_width - std::min(cell_width, cell.size()), ' ') + cell;
  return name + '\n';
}

class WholeProgramProfile {
 public:
  WholeProgramProfile() {
    if (!path_.empty()) profile_.emplace();
  }

  ~WholeProgramProfile() {
    if (!profile_ || getpid() != process_) return;
    std::fputs(profile_->table().c_str(), stderr);
    try {
      profile_->save_trace(path_);
    } catch (const std::exception& error) {
      std::fprintf(stderr, "TREADLE_PROFILE: %s\n", error.what());
    }
  }

 private:
  // Made absolute now, since the program may change its directory.
  static std::string wanted_path() {
    const std::string path = environment("TREADLE_PROFILE");
    char directory[4096];
    return path.empty() || path[0] == '/' || getcwd(directory, sizeof directory) == nullptr
               ? path
               : directory + ('/' + path);
  }

  std::string path_ = wanted_path();
  pid_t process_ = getpid();
  std::optional<Profile> profile_;
};

const WholeProgramProfile whole_program;

}  // namespace

struct Profile::State final : Recorder {
  void add(const Event& event) override {
    OpProfile& total = totals[event.name];
    ++total.calls;
    total.seconds += event.seconds;
    total.operations += event.work.operations;
    total.bytes += event.work.bytes;
    total.peak_memory = std::max(total.peak_memory, event.memory);
    if (events.size() < most_events) events.push_back(event);
  }

  std::chrono::steady_clock::time_point origin = std::chrono::steady_clock::now();
  std::map<std::string, OpProfile> totals;
  std::deque<Event> events;
};

Profile::Profile() : state_(std::make_unique<State>()) { state_->start(); }

Profile::~Profile() { state_->stop(); }

void Profile::stop() {
  wait_for_background();
  state_->stop();
}

std::vector<OpProfile> Profile::ops() const {
  std::vector<OpProfile> ops;
  const std::lock_guard lock(Recorder::mutex());
  for (const auto& [name, total] : state_->totals) ops.emplace_back(total).name = name;
  std::ranges::sort(ops, std::greater(), &OpProfile::seconds);
  return ops;
}

std::string Profile::table() const {
  std::vector<OpProfile> rows = ops();
  OpProfile total{.name = "total"};
  std::size_t width = total.name.size();
  for (const OpProfile& op : rows) {
    total = {total.name,
             total.calls + op.calls,
             total.seconds + op.seconds,
             total.operations + op.operations,
             total.bytes + op.bytes,
             std::max(total.peak_memory, op.peak_memory)};
    width = std::max(width, op.name.size());
  }
  rows.push_back(total);
  std::string text = table_row("op", width, {"calls", "ms", "%", "GFLOP/s", "GB/s", "peak MB"});
  for (const OpProfile& op : rows) {
    const auto ratio = [](double amount, double whole) {
      return amount > 0 && whole > 0 ? fixed(amount / whole, 1) : "-";
    };
    text +=
        table_row(op.name, width,
                  {std::to_string(op.calls), fixed(1e3 * op.seconds, 2),
                   ratio(100 * op.seconds, total.seconds), ratio(op.operations / 1e9, op.seconds),
                   ratio(op.bytes / 1e9, op.seconds), fixed(op.peak_memory / 1e6, 1)});
  }
  return text;
}

void Profile::save_trace(const std::string& path) const {
  using Json = nlohmann::json;
  const pid_t process = getpid();
  const Json title = {
      {"name", "process_name"}, {"ph", "M"}, {"pid", process}, {"args", {{"name", "Treadle"}}}};
  // Events are written one by one, since a tree of a million takes over a gigabyte.
  std::string text = R"({"displayTimeUnit":"ms","traceEvents":[)" + title.dump();
  std::unique_lock lock(Recorder::mutex());
  for (const Event& event : state_->events) {
    const double start = std::max(
        0.0, std::chrono::duration<double, std::micro>(event.start - state_->origin).count());
    const Json details = {{"operands", event.operands},
                          {"operations", std::llround(event.work.operations)},
                          {"bytes", std::llround(event.work.bytes)},
                          {"active_memory", event.memory}};
    const Json entry = {
        {"name", event.name}, {"ph", "X"},           {"ts", start},    {"dur", 1e6 * event.seconds},
        {"pid", process},     {"tid", event.thread}, {"args", details}};
    text += ",\n" + entry.dump(-1, ' ', false, Json::error_handler_t::replace);
  }
  lock.unlock();
  text += "]}\n";
  write_file("save_trace", path,
             [&](ByteWriter& writer) { writer.write(text.data(), text.size()); });
}

}  // namespace treadle
