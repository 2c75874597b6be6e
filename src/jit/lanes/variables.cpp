#include "jit/lanes/variables.h"

#include <algorithm>

namespace treadle::jit::lanes {
namespace {

constexpr std::string_view thread_positions =
    "thread_position_in_grid thread_position_in_threadgroup threadIdx";
constexpr std::string_view group_widths = "dispatch_threads_per_threadgroup blockDim";
constexpr std::string_view metal_triples =
    "thread_position_in_grid thread_position_in_threadgroup dispatch_threads_per_threadgroup "
    "threads_per_grid grid_size grid_origin threadgroup_position_in_grid threadgroups_per_grid "
    "threads_per_threadgroup";
constexpr std::string_view metal_numbers =
    "thread_index_in_threadgroup thread_index_in_simdgroup thread_index_in_quadgroup "
    "simdgroup_index_in_threadgroup quadgroup_index_in_threadgroup simdgroups_per_threadgroup "
    "quadgroups_per_threadgroup dispatch_simdgroups_per_threadgroup "
    "dispatch_quadgroups_per_threadgroup threads_per_simdgroup thread_execution_width";
constexpr std::string_view cuda_triples = "threadIdx blockIdx blockDim gridDim";
constexpr std::string_view cuda_numbers = "warpSize WARP_SIZE";

Form natural(bool is_aligned) {
  return {.is_integer = true, .is_natural = true, .is_aligned = is_aligned};
}

}  // namespace

Variables::Variables(const Source& source, Tree& tree, Block& preamble)
    : source_(source), tree_(tree), preamble_(preamble) {
  Variable& lane = tree.variables[lane_name] = {lane_name};
  lane.storage = Variable::Storage::formula;
  lane.form = natural(true);
  lane.form.step = 1;
}

Variable& Variables::add(const std::string& hint) {
  const std::string name = "treadle_" + std::to_string(tree_.variables.size()) + "_" + hint;
  return tree_.variables[name] = {name};
}

Variable& Variables::declare(const std::string& hint, const std::string& type,
                             const std::string& value) {
  Variable& variable = add(hint);
  variable.before = Tokens(type);
  if (is_integer_type(variable.before, 0, variable.before.size()))
    variable.type = Variable::Type::integer;
  if (type.starts_with("constexpr")) variable.storage = Variable::Storage::shared;
  preamble_.push_back({Statement::Kind::declaration, &variable, Tokens("= " + value)});
  return variable;
}

bool Variables::is_argument(std::string_view name) const {
  return std::ranges::count(source_.parameters, name, &Parameter::name) > 0 ||
         std::ranges::count(source_.template_arguments, name, &TemplateArgument::first) > 0;
}

Variable* Variables::argument(const std::string& name) {
  Variable*& known = known_[name];
  if (known != nullptr) return known;
  for (const auto& [other, value] : source_.template_arguments) {
    const int* number = std::get_if<int>(&value);
    if (other == name && number != nullptr)
      known = &declare(name, "constexpr int", std::to_string(*number));
  }
  for (const Parameter& parameter : source_.parameters) {
    if (parameter.name != name) continue;
    if (parameter.kind == Parameter::Kind::scalar)
      return known = &declare(name, "const " + type_name(parameter.dtype), name);
    known = &declare(name, "auto", name);
    known->type = Variable::Type::pointer;
    known->is_input =
        parameter.kind == Parameter::Kind::input || parameter.kind == Parameter::Kind::axis_list;
    known->element = parameter.dtype;
  }
  return known;
}

bool Variables::has_axes(std::string_view position) const {
  return is_among(position, source_.language == Language::metal ? metal_triples : cuda_triples);
}

bool Variables::is_position(std::string_view name) const {
  return has_axes(name) ||
         is_among(name, source_.language == Language::metal ? metal_numbers : cuda_numbers);
}

Variable& Variables::position(const std::string& name, const std::string& axis) {
  Variable*& known = known_[name + "." + axis];
  if (known == nullptr) known = &new_position(name, axis);
  known->is_position = true;
  return *known;
}

// In the generated code, a position's own name gives its value in the first lane.
Variable& Variables::new_position(const std::string& name, const std::string& axis) {
  const std::string lane = lane_name;
  if (is_among(name, cuda_numbers)) return declare(name, "constexpr int", "32");
  if (is_among(name, "threads_per_simdgroup thread_execution_width"))
    return declare(name, "uint", "32");
  if (name == "thread_index_in_simdgroup") return declare(name, "uint", lane);
  if (name == "thread_index_in_quadgroup") return declare(name, "uint", lane + " % 4");
  if (name == "quadgroup_index_in_threadgroup")
    return declare(name, "uint", name + " + " + lane + " / 4");
  if (has_axes(name) && axis.empty()) {
    std::string parts = position(name, "x").name;
    parts += ", " + position(name, "y").name;
    parts += ", " + position(name, "z").name;
    const std::string type = source_.language == Language::metal ? "uint3" : "dim3";
    return declare(name, type, type + "(" + parts + ")");
  }
  const bool is_own = is_among(name, thread_positions);
  const bool is_along_lanes = source_.fills_simd_groups && axis == "x";
  const bool counts_lanes = name == "thread_index_in_threadgroup" || (is_own && is_along_lanes);
  Variable& first = declare(name, "uint", axis.empty() ? name : name + "." + axis);
  first.given = natural(counts_lanes || (is_along_lanes && is_among(name, group_widths)));
  if (counts_lanes) return declare(name, "uint", first.name + " + " + lane);
  if (!is_own || source_.fills_simd_groups) return first;
  return declare(name, "uint",
                 first.name + " + treadle_lanes::distance(treadle_here, " + lane + ")." + axis);
}

}  // namespace treadle::jit::lanes
