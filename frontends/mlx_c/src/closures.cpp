#include "closures.h"

#include <mutex>
#include <stdexcept>
#include <tuple>

#include "treadle/traced_graph.h"

namespace treadle::mlxc {
namespace {

CustomRules::BatchAxes batch_axes(const auto& axes) {
  CustomRules::BatchAxes result;
  for (const int axis : axes) result.push_back(axis == -1 ? std::nullopt : std::optional(axis));
  return result;
}

// The closure on whose behalf a cached function runs, and which it traces if it must.
thread_local const Function* caller = nullptr;

struct CallerScope {
  const Function* outer;
  ~CallerScope() { caller = outer; }
};

}  // namespace

void require_success(int status) {
  if (status != 0) throw std::runtime_error("a callback returned " + std::to_string(status));
}

Function unary_closure_of(int (*function)(mlx_array*, mlx_array)) {
  return [function](const Arrays& inputs) {
    if (inputs.size() != 1) refuse("expected one array, got " + std::to_string(inputs.size()));
    const Loan<mlx_array> input(inputs[0]);
    struct Result {
      mlx_array handle{};
      ~Result() { release(handle); }
    } output;
    require_success(function(&output.handle, input.handle));
    return Arrays{checked(output.handle, "the callback's result")};
  };
}

Ints ints_of(const Shape& numbers) { return {numbers.begin(), numbers.end()}; }

GradientFunction with_gradients(const Function& function, const Shape& argnums) {
  if (argnums.empty()) refuse("argnums must name at least one argument");
  return value_and_grad(function, ints_of(argnums));
}

Function with_rules(const Function& function, const std::optional<VjpRule>& vjp_rule,
                    const std::optional<JvpRule>& jvp_rule,
                    const std::optional<VmapRule>& vmap_rule) {
  CustomRules rules;
  if (vjp_rule) rules.vjp = *vjp_rule;
  if (jvp_rule) {
    rules.jvp = [rule = *jvp_rule](const Arrays& inputs, const std::vector<OptionalArray>& all) {
      Arrays tangents;
      Ints moving;
      for (int i = 0; i < std::ssize(all); ++i) {
        if (!all[i]) continue;
        tangents.push_back(*all[i]);
        moving.push_back(i);
      }
      return rule(inputs, tangents, moving);
    };
  }
  if (vmap_rule) {
    rules.vmap = [rule = *vmap_rule](const Arrays& inputs, const CustomRules::BatchAxes& axes) {
      Ints numbers;
      for (const std::optional<int> axis : axes) numbers.push_back(axis.value_or(-1));
      auto [outputs, output_axes] = rule(inputs, numbers);
      return std::pair(std::move(outputs), batch_axes(output_axes));
    };
  }
  return custom_function(function, std::move(rules));
}

std::pair<Arrays, Arrays> trace_entry(const Function& function, const Arrays& inputs,
                                      const Axes& in_axes) {
  TracedGraph graph = trace_one_entry(function, inputs, batch_axes(in_axes));
  return {std::move(graph.inputs), std::move(graph.outputs)};
}

Arrays map_traced(const Arrays& inputs, const Arrays& stand_ins, const Arrays& outputs,
                  const Axes& in_axes, const Axes& out_axes) {
  return vmap(function_of({stand_ins, outputs}), batch_axes(in_axes), batch_axes(out_axes))(inputs);
}

class CompileCache {
 public:
  using Key = std::tuple<std::uintptr_t, bool, std::vector<std::uint64_t>>;

  std::shared_ptr<const Function> compiled(const Key& key) {
    const std::lock_guard lock(mutex_);
    auto& function = functions_[key];
    if (!function) {
      function = std::make_shared<const Function>(
          compile([](const Arrays& inputs) { return (*caller)(inputs); }, std::get<bool>(key)));
    }
    return function;
  }

  void forget(std::optional<std::uintptr_t> id) {
    // Freed after the lock is, since a graph may hold a client's memory and its destructor.
    std::vector<std::shared_ptr<const Function>> dropped;
    const std::lock_guard lock(mutex_);
    auto next = functions_.lower_bound({id.value_or(0), false, {}});
    while (next != functions_.end() && (!id || std::get<0>(next->first) == *id)) {
      dropped.push_back(std::move(next->second));
      next = functions_.erase(next);
    }
  }

 private:
  std::mutex mutex_;
  std::map<Key, std::shared_ptr<const Function>> functions_;
};

CompileCache* compile_cache() {
  static auto* cache = new CompileCache;  // Other threads may still use it at exit.
  return cache;
}

Function compile_as(const Function& function, std::uintptr_t id, bool shapeless,
                    std::span<const std::uint64_t> constants) {
  const CompileCache::Key key{id, shapeless, {constants.begin(), constants.end()}};
  return [function, key](const Arrays& inputs) {
    const CallerScope scope{std::exchange(caller, &function)};
    return (*compile_cache()->compiled(key))(inputs);
  };
}

void forget_compiled(CompileCache* cache, std::optional<std::uintptr_t> id) { cache->forget(id); }

}  // namespace treadle::mlxc
