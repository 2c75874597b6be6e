// `compile` for functions of trees, constants and captured state.

#include <algorithm>
#include <list>

#include "bindings.h"
#include "transformed.h"
#include "treadle/transforms.h"
#include "tree.h"

namespace treadle::python {
namespace {

bool is_constant(nb::handle leaf) {
  PyObject* p = leaf.ptr();
  return p == Py_None || PyLong_Check(p) || PyFloat_Check(p) || PyComplex_Check(p) ||
         PyUnicode_Check(p) || nb::isinstance<DtypeObject>(leaf);
}

// Where the captured inputs and outputs are. Their arrays are passed by position, so a graph serves
// only states that have the same keys in the same order.
struct StateLayout {
  Slots::Paths inputs;
  Slots::Paths outputs;
};

// The native function for one structure of arguments and state. It takes the arguments' arrays and
// then the captured inputs. It gives the result's arrays, the captured outputs, and last the number
// of the result's skeleton, which may differ from one shape to another.
class Specialization {
 public:
  Specialization(Skeleton arguments, StateLayout state, bool shapeless)
      : arguments_(std::move(arguments)),
        state_(std::move(state)),
        compiled_(compile([this](const Arrays& inputs) { return trace(inputs); }, shapeless)) {}
  Specialization(const Specialization&) = delete;
  Specialization& operator=(const Specialization&) = delete;

  bool serves(const Skeleton& arguments, const Slots& read, const Slots& written) const {
    return !reshapes_state_ && arguments_ == arguments && state_.inputs == read.paths() &&
           state_.outputs == written.paths();
  }

  nb::object run(const Invocation& call, const Arrays& inputs) {
    current = &call;
    const Arrays outputs = compiled_(inputs);
    const Array* next = outputs.data();
    nb::object result = results_[outputs.back().item<std::size_t>()].fill(next);
    const Slots written(call.captured[1]);
    if (next + written.size() != &outputs.back()) {
      throw std::invalid_argument(
          "[compile] the number of arrays in the captured outputs has changed since the function "
          "was compiled");
    }
    written.write(next);
    return result;
  }

 private:
  Arrays trace(const Arrays& inputs) {
    const Invocation& call = *current;
    const Snapshot before(call.captured);
    const Slots read(call.captured[0]);
    const Slots written(call.captured[1]);
    try {
      const Array* next = inputs.data();
      const nb::object arguments = arguments_.fill(next);
      read.write(next);
      Arrays outputs;
      const Skeleton result(call.call(arguments), outputs);
      const Slots now_written(call.captured[1]);
      now_written.read(outputs);
      read.restore();
      // A replay would not add the entries that this call added, as an optimizer's first step does.
      reshapes_state_ = reshapes_state_ || now_written.paths() != written.paths();
      const std::size_t number = std::ranges::find(results_, result) - results_.begin();
      if (number == results_.size()) results_.push_back(result);
      outputs.emplace_back(number);
      return outputs;
    } catch (...) {
      before.restore();
      written.restore();
      read.restore();
      throw;
    }
  }

  static inline thread_local const Invocation* current = nullptr;

  Skeleton arguments_;
  StateLayout state_;
  Function compiled_;
  std::vector<Skeleton> results_;
  bool reshapes_state_ = false;
};

class CompiledFunction {
 public:
  explicit CompiledFunction(bool shapeless) : shapeless_(shapeless) {}

  nb::object operator()(const Invocation& call) {
    if (!is_compile_enabled()) return call.function(*call.args, **call.kwargs);
    Arrays inputs;
    Skeleton arguments(call.arguments(), inputs);
    const nb::handle other = arguments.find_leaf(is_constant);
    if (other.is_valid()) {
      throw std::invalid_argument(
          std::string("[compile] Function arguments must be trees of arrays or constants, which "
                      "are numbers, strings, dtypes and None; got ") +
          nb::inst_name(other).c_str());
    }
    const Slots read(call.captured[0]);
    const Slots written(call.captured[1]);
    read.read(inputs);
    auto found = std::ranges::find_if(
        known_, [&](const auto& known) { return known->serves(arguments, read, written); });
    if (found == known_.end()) {
      found = known_.insert(
          found, std::make_shared<Specialization>(
                     std::move(arguments), StateLayout{read.paths(), written.paths()}, shapeless_));
    }
    known_.splice(known_.begin(), known_, found);
    const std::shared_ptr<Specialization> chosen = known_.front();
    if (known_.size() > most_known) known_.pop_back();
    return chosen->run(call, inputs);
  }

 private:
  static constexpr std::size_t most_known = 256;

  bool shapeless_;
  std::list<std::shared_ptr<Specialization>> known_;  // The most recently used first.
};

}  // namespace

void bind_compile(nb::module_& core) {
  core.def(
      "compile",
      [](const nb::callable& function, nb::handle inputs, nb::handle outputs, bool shapeless) {
        return make_transformed(function, nb::make_tuple(inputs, outputs),
                                CompiledFunction(shapeless));
      },
      "fun"_a, "inputs"_a = nb::none(), "outputs"_a = nb::none(), "shapeless"_a = false,
      nb::sig("def compile(fun: collections.abc.Callable[..., typing.Any], inputs: object = None, "
              "outputs: object = None, "
              "shapeless: bool = False) -> collections.abc.Callable[..., typing.Any]"),
      Docstring("Records a function's graph once, and from then on replays it.\n\nIt runs again "
                "for each new combination of shapes, dtypes and constant arguments. All else that "
                "it reads is frozen.")
          .arg("fun", "A function of trees of arrays and constants.")
          .arg("inputs",
               "A tree whose arrays are read anew on every call, such as a model's `state`.")
          .arg("outputs", "A tree whose arrays are written on every call.")
          .arg("shapeless",
               "Whether one graph serves other lengths too, unless an op fixed one in it.")
          .returns("A function with the same arguments and results.")
          .example("mx.compile(lambda x: x * x + 1)(mx.array([1, 2]))",
                   "array([2, 5], dtype=int32)")
          .c_str());
  core.def("disable_compile", disable_compile, "Makes compiled functions run as written.");
  core.def("enable_compile", enable_compile, "Undoes `disable_compile` and MLX_DISABLE_COMPILE.");
}

}  // namespace treadle::python
