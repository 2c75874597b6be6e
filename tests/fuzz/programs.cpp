// Inputs that describe a computation, which is then also run.

#include <sys/time.h>

#include <algorithm>
#include <csignal>
#include <fstream>

#include "targets.h"
#include "treadle/exporting.h"
#include "treadle/graph.h"
#include "treadle/interruption.h"
#include "treadle/treadle.h"

namespace treadle::fuzz {
namespace {

// A valid program may take any time. One that does not stop when it is told to is a find.
class TimeLimit {
 public:
  TimeLimit() {
    is_over = false;
    std::signal(SIGVTALRM, [](int) { is_over = true; });  // libFuzzer has SIGALRM.
    start_timer(100'000);
  }
  ~TimeLimit() { start_timer(0); }

 private:
  static void start_timer(long microseconds) {
    const itimerval timer{{}, {0, microseconds}};
    setitimer(ITIMER_VIRTUAL, &timer, nullptr);
  }

  static inline std::atomic<bool> is_over;
  InterruptScope scope_{is_over};
};

// The message of a clear refusal starts with an op's name in brackets.
bool accepts(const std::function<void()>& use) {
  const TimeLimit limit;
  try {
    use();
    return true;
  } catch (const std::exception& error) {
    if (error.what()[0] != '[') throw;
    return false;
  }
}

const std::string& as_safetensors(std::string_view input) {
  const std::uint64_t length = std::min(input.find('\0'), input.size());
  std::ofstream file(scratch_path(), std::ios::binary);
  file.write(reinterpret_cast<const char*>(&length), sizeof length);
  file << input.substr(0, length) << input.substr(std::min(length + 1, input.size()));
  return scratch_path();
}

graph::NamedData zeros_for(const graph::NamedTensors& tensors) {
  graph::NamedData data;
  for (const auto& [name, tensor] : tensors)
    data.emplace(name, zeros(tensor.shape(), tensor.dtype()));
  return data;
}

void compile_and_run(graph::RunnableGraph loaded) {
  loaded.dot();
  loaded.compile();
  if (loaded.device_memory_size() > (1 << 20)) return;
  loaded.run(
      {zeros_for(loaded.inputs()), zeros_for(loaded.labels()), zeros_for(loaded.label_weights())});
}

// An operand that suits `term`. A letter gives its axis's length, and a dot that of one more axis.
Shape shape_for(std::string_view term) {
  Shape shape;
  for (const unsigned char symbol : term) {
    if (symbol != ' ') shape.push_back(symbol == 'z' ? 0 : 1 + symbol % 3);
  }
  return shape;
}

}  // namespace

bool exported_function(std::string_view input) {
  return accepts([&] {
    const Array x = reshape(arange(12.0), {3, 4});  // As in seeds.py.
    eval(import_function(as_safetensors(input)).function({x, x}, {}));
  });
}

bool saved_graph(std::string_view input) {
  const std::string& path = as_safetensors(input);
  const bool infers = accepts([&] { compile_and_run(graph::InferenceGraph::load(path)); });
  return accepts([&] { compile_and_run(graph::TrainingGraph::load(path)); }) || infers;
}

bool einsum_subscripts(std::string_view input) {
  const std::string_view subscripts = input.substr(0, input.find('\n'));
  std::string_view terms =
      subscripts.size() < input.size() ? input.substr(subscripts.size() + 1) : subscripts;
  terms = terms.substr(0, terms.find("->"));
  return accepts([&] {
    Arrays operands;
    for (std::size_t start = 0, end = 0; start <= terms.size(); start = end + 1) {
      end = std::min(terms.find(',', start), terms.size());
      operands.push_back(ones(shape_for(terms.substr(start, end - start))));
    }
    einsum_path(subscripts, operands);
    eval({einsum(subscripts, operands)});
  });
}

}  // namespace treadle::fuzz
