#include "jit/translation.h"

#include <algorithm>

#include "base/error.h"
#include "jit/dialects.h"
#include "jit/lanes/loops.h"
#include "jit/scopes.h"

namespace treadle::jit {
namespace {

// The files of jit/prelude, as `common_prelude`, `metal_prelude`, `cuda_prelude` and
// `lanes_prelude`.
#include "preludes.inc"

struct MetalAttribute {
  const char* names;
  const char* type;
  const char* value;  // With `@` for the thread's `abi::Place`.
  bool shows_groups = true;
};

constexpr MetalAttribute metal_attributes[] = {
    {"thread_position_in_grid", "uint3", "treadle::jit::to_uint3(@.in_grid)", false},
    {"threads_per_grid grid_size", "uint3", "treadle::jit::to_uint3(@.launch.threads)", false},
    {"grid_origin", "uint3", "0", false},
    {"threads_per_simdgroup thread_execution_width", "uint", "32", false},
    {"thread_position_in_threadgroup", "uint3", "treadle::jit::to_uint3(@.in_group)"},
    {"threadgroup_position_in_grid", "uint3", "treadle::jit::to_uint3(@.group)"},
    {"threadgroups_per_grid", "uint3", "treadle::jit::to_uint3(@.launch.groups)"},
    {"threads_per_threadgroup", "uint3", "treadle::jit::to_uint3(@.group_size)"},
    {"dispatch_threads_per_threadgroup", "uint3", "treadle::jit::to_uint3(@.launch.group_size)"},
    {"thread_index_in_threadgroup", "uint", "@.index"},
    {"thread_index_in_simdgroup", "uint", "@.index % 32"},
    {"thread_index_in_quadgroup", "uint", "@.index % 4"},
    {"simdgroup_index_in_threadgroup", "uint", "@.index / 32"},
    {"quadgroup_index_in_threadgroup", "uint", "@.index / 4"},
    {"simdgroups_per_threadgroup", "uint", "treadle::jit::runs_in(@.group_size, 32)"},
    {"quadgroups_per_threadgroup", "uint", "treadle::jit::runs_in(@.group_size, 4)"},
    {"dispatch_simdgroups_per_threadgroup", "uint",
     "treadle::jit::runs_in(@.launch.group_size, 32)"},
    {"dispatch_quadgroups_per_threadgroup", "uint",
     "treadle::jit::runs_in(@.launch.group_size, 4)"},
};

std::string element_type(const Parameter& parameter) {
  const std::string type = type_name(parameter.dtype);
  if (parameter.kind == Parameter::Kind::atomic_output) return "metal::atomic<" + type + ">";
  return parameter.kind == Parameter::Kind::output ? type : "const " + type;
}

class Translator {
 public:
  explicit Translator(const Source& source)
      : source_(source), header_(source.header), body_(source.body) {
    for (const Tokens* part : {&header_, &body_}) {
      const Unsupported found = find_unsupported(*part, source.language);
      require<std::runtime_error>(
          found.feature.empty(), op_name(source.language),
          "kernel '{}' uses what is not supported on the CPU, in line {} of its {}: {}",
          source.name, found.line, part == &header_ ? "header" : "source", found.feature);
      for (int i = 0; i < part->size(); ++i) {
        if (part->is_name(i)) mentioned_.insert((*part)[i].text);
      }
    }
  }

  Translation translate() {
    const bool waits = add_scopes(header_, body_, source_.language);
    result_.fibers = waits ? Fibers::for_threads : Fibers::none;
    result_.ignores_groups = is_metal() && !waits && !mentioned_.contains("threadgroup");
    return assemble();
  }

  std::optional<Translation> translate_to_lane_loops() {
    const std::optional<LaneLoops> loops = write_lane_loops(source_);
    if (!loops) return std::nullopt;
    has_lane_loops_ = true;
    header_ = Tokens(loops->header);
    body_ = Tokens(loops->body);
    result_.fibers = loops->has_barriers ? Fibers::for_simd_groups : Fibers::none;
    return assemble();
  }

 private:
  Translation assemble() {
    rewrite();
    result_.prelude = "#define TREADLE_FIBERS " + std::to_string(has_thread_fibers()) +
                      "\n#define TREADLE_SHARED_BYTES " + std::to_string(source_.shared_bytes) +
                      "\n" + common_prelude + (is_metal() ? metal_prelude : cuda_prelude) +
                      (has_lane_loops_ ? lanes_prelude : "");
    result_.code = "#line 1 \"header\"\n" + header_.output() + "\n\n#line 1 \"signature\"\n" +
                   signature() + " {\n" + attributes() + "  {\n#line 1 \"source\"\n" +
                   body_.output() + "\n\n  }\n}\n#line 1 \"entry\"\n" + entry();
    return result_;
  }

  bool has_thread_fibers() const { return result_.fibers == Fibers::for_threads; }
  bool is_metal() const { return source_.language == Language::metal; }

  bool has_dtype(bool (*test)(Dtype)) const {
    return std::ranges::any_of(source_.parameters, test, &Parameter::dtype) ||
           std::ranges::any_of(source_.template_arguments, [&](const TemplateArgument& argument) {
             const auto* dtype = std::get_if<Dtype>(&argument.second);
             return dtype != nullptr && test(*dtype);
           });
  }

  void rewrite() {
    const bool names_halves = std::ranges::any_of(mentioned_, [](const std::string& name) {
      return name.find("half") != name.npos || name.find("bfloat") != name.npos ||
             name == "float16_t";
    });
    Dialect dialect{source_.language,
                    names_halves || has_dtype(is_half),
                    has_dtype([](Dtype dtype) { return dtype == Dtype::float64; }),
                    has_thread_fibers() || has_lane_loops_,
                    {}};
    add_members(header_, dialect.members);
    add_members(body_, dialect.members);
    rewrite_dialect(header_, dialect);
    rewrite_dialect(body_, dialect);
  }

  std::string function_name() const {
    return "custom_kernel" + (is_identifier("_" + source_.name) ? "_" + source_.name : "");
  }

  std::string signature() const {
    std::string text = "template <";
    for (const auto& [name, value] : source_.template_arguments) {
      const char* kinds[] = {"bool ", "int ", "typename "};
      text += kinds[value.index()] + name + ", ";
    }
    text += "typename = void>\nTREADLE_INLINE void " + function_name() +
            "(\n    const treadle::jit::abi::Place& treadle_here";
    for (const Parameter& parameter : source_.parameters) {
      const std::string type = element_type(parameter);
      text += ",\n    ";
      if (parameter.kind == Parameter::Kind::axis_list && !is_metal()) {
        text += "treadle::jit::AxisList<" + type + "> " + parameter.name;
      } else {
        text += type + (parameter.kind == Parameter::Kind::scalar ? "& " : "* ") + parameter.name;
      }
    }
    return text + ")";
  }

  std::string attributes() {
    std::string text;
    for (const std::string& name : mentioned_) {
      const auto* found = std::ranges::find_if(metal_attributes, [&](const MetalAttribute& known) {
        return is_among(name, known.names);
      });
      const bool is_taken =
          std::ranges::count(source_.parameters, name, &Parameter::name) > 0 ||
          std::ranges::count(source_.template_arguments, name, &TemplateArgument::first) > 0;
      if (!is_metal() || found == std::end(metal_attributes) || is_taken) continue;
      std::string value = found->value;
      if (const std::size_t at = value.find('@'); at != value.npos)
        value.replace(at, 1, "treadle_here");
      text += "  " + std::string(found->type) + " " + name + " = " + value + ";\n";
      result_.ignores_groups &= !found->shows_groups;
    }
    return text;
  }

  // A lambda that runs one thread, on the pointers `treadle_0`, `treadle_1` and so on.
  std::string thread_lambda(const std::string& setup) const {
    std::string call = function_name() + "<";
    for (const auto& [name, value] : source_.template_arguments) {
      if (const auto* flag = std::get_if<bool>(&value)) call += *flag ? "true" : "false";
      if (const auto* number = std::get_if<int>(&value)) call += std::to_string(*number);
      if (const auto* dtype = std::get_if<Dtype>(&value)) call += type_name(*dtype);
      call += ", ";
    }
    call += "void>(treadle_place";
    for (std::size_t i = 0; i < source_.parameters.size(); ++i) {
      const bool is_scalar = source_.parameters[i].kind == Parameter::Kind::scalar;
      call += is_scalar ? ", *" + pointer(i) : ", {" + pointer(i) + "}";
    }
    return "[&](const treadle::jit::abi::Place& treadle_place) __attribute__((always_inline)) {\n" +
           setup + "    " + call + ");\n  }";
  }

  static std::string pointer(std::size_t i) { return "treadle_" + std::to_string(i); }
  std::string argument(const char* launch, std::size_t i) const {
    return "static_cast<" + element_type(source_.parameters[i]) + "*>(" + launch + ".arguments[" +
           std::to_string(i) + "])";
  }

  std::string entry() const {
    const std::string exported =
        "extern \"C\" __attribute__((visibility(\"default\"))) void " + std::string(entry_name);
    const std::size_t count = source_.parameters.size();
    if (has_thread_fibers()) {
      std::string setup;
      for (std::size_t i = 0; i < count; ++i)
        setup += "    auto* " + pointer(i) + " = " + argument("treadle_place.launch", i) + ";\n";
      return exported + "() {\n  treadle::jit::run_fiber(" + thread_lambda(setup) + ");\n}\n";
    }
    // A function of its own tells the compiler that the arrays do not overlap. While a fiber waits,
    // others write to the outputs.
    const bool is_fiber = result_.fibers != Fibers::none;
    std::string parameters;
    std::string arguments;
    for (std::size_t i = 0; i < count; ++i) {
      const std::string type = element_type(source_.parameters[i]);
      const bool is_own = !is_fiber || type.starts_with("const ");
      parameters += ",\n    " + type + (is_own ? "* __restrict " : "* ") + pointer(i);
      arguments += ",\n    " + argument(is_fiber ? "treadle_place.launch" : "treadle_launch", i);
    }
    const std::string run = std::string(has_lane_loops_ ? "TREADLE_KEEP_LOOPS " : "") +
                            "__attribute__((noinline, flatten)) static void treadle_run(";
    if (is_fiber) {
      const std::string place = "const treadle::jit::abi::Place& treadle_place";
      return run + place + parameters + ") {\n  " + thread_lambda("") + "(treadle_place);\n}\n" +
             exported + "() {\n  treadle::jit::run_fiber([](" + place +
             ") {\n    treadle_run(treadle_place" + arguments + ");\n  });\n}\n";
    }
    const std::string range =
        "const treadle::jit::abi::Launch& treadle_launch, ulong treadle_first, ulong treadle_last";
    const std::string passed = "treadle_launch, treadle_first, treadle_last";
    const bool header_needs_place = !is_metal() && mentions_cuda_position(header_);
    const char* loop = has_lane_loops_ ? "lanes::run_simd_groups(" : "run_loop(";
    return run + range + parameters + ") {\n  treadle::jit::" + loop + passed + ", " +
           thread_lambda(header_needs_place ? "    treadle_here = treadle_place;\n" : "") +
           ");\n}\n" + exported + "(" + range + ") {\n  treadle_run(" + passed + arguments +
           ");\n}\n";
  }

  const Source& source_;
  Tokens header_;
  Tokens body_;
  Names mentioned_;
  bool has_lane_loops_ = false;
  Translation result_;
};

}  // namespace

std::string type_name(Dtype dtype) {
  if (dtype == Dtype::bool_) return "bool";
  if (dtype == Dtype::float32) return "float";
  return dtype == Dtype::float64 ? "double" : std::string(name_of(dtype)) + "_t";
}

Translation translate(const Source& source) { return Translator(source).translate(); }

std::optional<Translation> translate_to_lane_loops(const Source& source) {
  if (!source.is_optimized) return std::nullopt;
  return Translator(source).translate_to_lane_loops();
}

}  // namespace treadle::jit
