#include <algorithm>
#include <list>

#include "base/system.h"
#include "transforms/graph.h"
#include "treadle/transforms.h"

namespace treadle {
namespace {

std::atomic<bool>& compile_enabled() {
  static std::atomic<bool> enabled{!environment_flag("MLX_DISABLE_COMPILE")};
  return enabled;
}

class Compiled {
 public:
  Compiled(Function function, bool shapeless)
      : function_(std::move(function)), shapeless_(shapeless) {}

  Arrays operator()(const Arrays& arguments) {
    // Inside another transform, the function may close over that transform's tracers.
    if (!is_compile_enabled() || Trace::is_active()) return function_(arguments);
    std::shared_ptr<const Entry> entry = find(arguments);
    if (!entry) entry = trace(arguments);
    Arrays values = arguments;
    values.insert(values.end(), entry->graph.constants().begin(), entry->graph.constants().end());
    return entry->graph.replay(std::move(values), fits_any_shape(*entry));
  }

 private:
  static constexpr std::size_t most_entries = 256;

  struct Entry {
    std::vector<Spec> specs;
    Stream stream;
    Graph graph;
  };

  bool fits_any_shape(const Entry& entry) const {
    return shapeless_ && entry.graph.is_elementwise();
  }

  std::shared_ptr<const Entry> find(const Arrays& arguments) {
    const std::lock_guard lock(mutex_);
    const auto found = std::ranges::find_if(entries_, [&](const auto& entry) {
      const auto matches = [&](const Spec& spec, const Array& a) {
        return spec.dtype == a.dtype() &&
               (fits_any_shape(*entry) ? spec.shape.size() == a.shape().size()
                                       : spec.shape == a.shape());
      };
      return entry->stream == Stream() && std::ranges::equal(entry->specs, arguments, matches);
    });
    if (found == entries_.end()) return nullptr;
    entries_.splice(entries_.begin(), entries_, found);
    return entries_.front();
  }

  std::shared_ptr<const Entry> trace(const Arrays& arguments) {
    Trace trace(Trace::Kind::replay);
    std::vector<Spec> specs;
    Arrays placeholders;
    for (const Array& a : arguments) {
      specs.push_back({a.shape(), a.dtype()});
      placeholders.push_back(trace.placeholder(a.shape(), a.dtype()));
    }
    auto entry = std::make_shared<const Entry>(
        Entry{std::move(specs), Stream().resolved(), Graph(trace.record(function_(placeholders)))});
    std::shared_ptr<const Entry> evicted;  // Freed after the lock is.
    const std::lock_guard lock(mutex_);
    entries_.push_front(entry);
    if (entries_.size() > most_entries) {
      evicted = entries_.back();
      entries_.pop_back();
    }
    return entry;
  }

  Function function_;
  bool shapeless_;
  std::mutex mutex_;
  std::list<std::shared_ptr<const Entry>> entries_;  // The most recently used first.
};

}  // namespace

Function compile(Function function, bool shapeless) {
  return [compiled = std::make_shared<Compiled>(std::move(function), shapeless)](
             const Arrays& arguments) { return (*compiled)(arguments); };
}

void disable_compile() { compile_enabled() = false; }
void enable_compile() { compile_enabled() = true; }
bool is_compile_enabled() { return compile_enabled(); }

}  // namespace treadle
