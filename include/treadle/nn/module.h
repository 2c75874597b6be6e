#pragma once

#include <concepts>
#include <functional>
#include <set>
#include <string_view>
#include <utility>
#include "treadle/transforms.h"

#include "treadle/io.h"
#include "treadle/ops/quantized.h"

/// Lists the members that make up a module, under their C++ names less any trailing underscore:
///
///     struct Perceptron : nn::Module {
///       nn::Linear hidden{784, 128};
///       nn::Linear output{128, 10};
///       TREADLE_MEMBERS(hidden, output)
///
///       Array operator()(const Array& x) const { return output(nn::relu(hidden(x))); }
///     };
///
/// A subclass cannot list more members. To extend a module, hold it in another.
#define TREADLE_MEMBERS(...)                                           \
  void list_members(::treadle::nn::Members& treadle_members) final {   \
    treadle_members.add_each(#__VA_ARGS__ __VA_OPT__(, ) __VA_ARGS__); \
  }

TREADLE_PUBLIC_BEGIN
namespace treadle::nn {

class Module;

/// What a module consists of. A member is an array, a module or a `Layer`, or to any depth an
/// optional, a `unique_ptr`, a sequence or a map from strings that holds such members.
class Members {
 public:
  template <class T>
  void add(const std::string& name, T& member) {
    if constexpr (std::same_as<T, Array> || std::same_as<T, OptionalArray>) {
      add_array(name, member);
    } else if constexpr (std::derived_from<T, Module> && !std::is_const_v<T>) {
      add_module(name, member);
    } else if constexpr (requires { member.as_module(); }) {
      if (Module* module = member.as_module()) add_module(name, *module);
    } else if constexpr (requires { member.has_value(); } || requires { member.get_deleter(); }) {
      if (member) add(name, *member);
    } else if constexpr (requires { typename T::mapped_type; }) {
      for (auto& [key, item] : member) add(name + '.' + key, item);
    } else {
      static_assert(
          requires { std::begin(member); },
          "a member must be a non-const array or module, or an owning container of those");
      std::size_t position = 0;
      for (auto& item : member) add(name + '.' + std::to_string(position++), item);
    }
  }
  /// `names` has one name for each member, with commas between them.
  template <class... T>
  void add_each([[maybe_unused]] std::string_view names, T&... members) {
    (add(take_name(names), members), ...);
  }

 protected:
  Members() = default;
  ~Members() = default;

 private:
  virtual void add_array(const std::string& name, Array& array) = 0;
  virtual void add_array(const std::string& name, OptionalArray& array) = 0;
  virtual void add_module(const std::string& name, Module& module) = 0;
  static std::string take_name(std::string_view& names);
};

/// Something with arrays that change as it is used, which `nn::compile` can carry through a graph.
class Stateful {
 public:
  virtual ~Stateful() = default;
  virtual NamedArrays state() const = 0;
  /// Takes what `state` gave. If that does not fit, it throws and changes nothing.
  virtual void set_state(const NamedArrays& state) = 0;
  /// Differs whenever a switch is set that changes what is computed.
  virtual std::string mode() const { return {}; }
};

/// A layer or a model. A subclass lists its parts with `TREADLE_MEMBERS`, and computes in an
/// `operator()` of any signature.
///
/// A module is a value that owns its parts. A copy is independent, and cheap since arrays are
/// immutable. An array's name is the dotted path to it, such as "layers.0.weight", as in Python.
/// Arrays are parameters, unless a name on their path starts with an underscore, and are trainable
/// until they are frozen. A call that throws leaves the parameters as they were.
class Module : public Stateful {
 public:
  using NamedModules = std::vector<std::pair<std::string, Module*>>;

  /// Written by `TREADLE_MEMBERS`; or by hand, for names that are not those of the C++ members.
  virtual void list_members(Members& members) = 0;
  /// The name to print: by default that of the class.
  virtual std::string name() const;
  /// What to print between the parentheses.
  virtual std::string settings() const { return {}; }

  NamedArrays parameters() const;
  NamedArrays trainable_parameters() const;
  /// The number of elements in all parameters.
  Index parameter_count() const;
  /// The modules directly inside this one.
  NamedModules children();
  /// The modules inside this one that hold no others.
  NamedModules leaf_modules();
  /// This module, named "", and all inside it, each before its own children.
  NamedModules named_modules();

  /// Replaces some or all parameters. With `strict`, an unknown name is an error.
  void update(const NamedArrays& parameters, bool strict = true);
  /// Replaces each parameter by `map(name, parameter)`.
  void apply(const std::function<Array(const std::string&, const Array&)>& map);
  /// Converts the floating-point parameters.
  void set_dtype(Dtype dtype);
  /// Quantizes every `Quantizable` layer that is not so already, in place.
  void quantize(const Quantization& format = {});
  /// As above, to the format that `choose(name, layer)` gives, if it gives one.
  void quantize_chosen(
      const std::function<std::optional<Quantization>(const std::string&, const Module&)>& choose);

  /// Writes the parameters to a file whose name ends in ".safetensors" or ".npz".
  void save_weights(const std::string& path) const;
  /// With `strict`, names and shapes must be exactly the module's. Without it, unknown names are
  /// ignored and shapes may change. For quantized weights, call `quantize` first.
  void load_weights(const NamedArrays& weights, bool strict = true);
  /// The same from a safetensors, npz or GGUF file.
  void load_weights(const std::string& path, bool strict = true);

  /// Takes parameters out of training: all, or those whose own name is in `keys`, such as "bias".
  /// With `recurse` it acts on the modules inside too. A key that matches nothing is an error.
  void freeze(const std::vector<std::string>& keys = {}, bool recurse = true);
  void unfreeze(const std::vector<std::string>& keys = {}, bool recurse = true);

  /// Turns training mode on or off throughout. Dropout and batch norm depend on it.
  void train(bool training = true);
  void eval() { train(false); }
  bool is_training() const { return training_; }

  /// All arrays, whether or not they are parameters.
  NamedArrays state() const final;
  void set_state(const NamedArrays& state) final;
  std::string mode() const final;

 protected:
  // Protected, so that no module is cut down to its base.
  Module() = default;
  Module(const Module&) = default;
  Module(Module&&) = default;
  Module& operator=(const Module&) = default;
  Module& operator=(Module&&) = default;

  /// Whether one of this module's own arrays stays frozen even after `unfreeze`.
  virtual bool is_never_trained(const std::string& /*name*/) const { return false; }
  /// Called by `train` on each module, before its mode is set.
  virtual void prepare_for_mode(bool /*training*/) {}

 private:
  void set_frozen(const char* op, const std::vector<std::string>& keys, bool recurse, bool frozen);

  std::set<std::string> frozen_;
  bool training_ = true;
};

/// A module without parameters.
struct Stateless : Module {
  TREADLE_MEMBERS()
};

/// A layer with a matrix that can be stored in a few bits. `weight` then holds the codes, and it is
/// frozen along with `scales` and `biases`.
class Quantizable : public Module {
 public:
  Array weight;
  OptionalArray scales;
  OptionalArray biases;

  /// Nothing, until the layer is quantized.
  const std::optional<Quantization>& format() const { return format_; }
  /// The rows and columns of the matrix, however it is stored.
  Shape matrix_shape() const;

 protected:
  explicit Quantizable(Array matrix) : weight(std::move(matrix)) {}
  /// `x @ matrix.T + bias`.
  Array project(const Array& x, const OptionalArray& bias) const;
  /// Such as ", group_size=64, bits=4, mode=affine", or nothing.
  std::string format_settings() const;
  bool is_never_trained(const std::string& name) const override;

 private:
  friend class Module;
  std::optional<Quantization> format_;
};

/// A module or a function from one array to another, held by value: `Linear(4, 2)`, `relu`,
/// `sigmoid` or a lambda. The parameters of a module that a lambda captures are not found through
/// it.
class Layer {
 public:
  Layer(Array (*function)(const Array&)) : call_(function) {}
  Layer(Array (*op)(const Array&, Stream)) : call_([op](const Array& x) { return op(x, {}); }) {}
  template <class T>
    requires(!std::same_as<T, Layer> && std::is_invocable_r_v<Array, T&, const Array&>)
  Layer(T callable) : call_(std::move(callable)) {
    if constexpr (std::derived_from<T, Module>) {
      module_in_ = [](Call& call) -> Module* { return call.target<T>(); };
    }
  }

  Array operator()(const Array& x) { return call_(x); }
  /// Null for a function.
  Module* as_module() { return module_in_ != nullptr ? module_in_(call_) : nullptr; }
  /// The module as a `T`. Throws if it is something else.
  template <std::derived_from<Module> T>
  T& as() {
    T* module = dynamic_cast<T*>(as_module());
    if (module == nullptr) refuse_cast();
    return *module;
  }

 private:
  using Call = std::function<Array(const Array&)>;
  [[noreturn]] void refuse_cast();

  Call call_;
  Module* (*module_in_)(Call&) = nullptr;
};

/// Feeds the result of each layer to the next.
///
///     nn::Sequential model{nn::Linear(784, 128), nn::relu, nn::Linear(128, 10)};
struct Sequential : Module {
  Sequential(std::initializer_list<Layer> in_order = {}) : layers(in_order) {}
  Array operator()(Array x);

  std::vector<Layer> layers;
  TREADLE_MEMBERS(layers)
};

struct Identity : Stateless {
  Array operator()(const Array& x) const { return x; }
};

/// One line for each module, indented as they nest.
std::string to_string(const Module& module);
std::ostream& operator<<(std::ostream& out, const Module& module);

// Transforms of functions that use modules. They refer to those modules, which must outlive them
// and must not move. `treadle::checkpoint` needs no such form: it sees the parameters by itself.

template <class Value>
struct WithGradients {
  Value value;
  /// One for each trainable parameter, under its name.
  NamedArrays gradients;
};

/// Runs `loss` and differentiates the first of its results, which must be 0-d.
WithGradients<Arrays> differentiate(Module& model, const std::function<Arrays()>& loss);

/// A function that takes the arguments of `loss`, and gives its result with its gradients. `loss`
/// returns a 0-d array, or `Arrays` that start with one.
///
///     const auto [value, gradients] = nn::value_and_grad(model, loss)(inputs, targets);
template <class Loss>
auto value_and_grad(Module& model, Loss loss) {
  return [&model, loss = std::move(loss)](auto&&... arguments) {
    WithGradients<Arrays> result = differentiate(model, [&] { return Arrays{loss(arguments...)}; });
    if constexpr (std::same_as<decltype(loss(arguments...)), Arrays>) {
      return result;
    } else {
      return WithGradients<Array>{result.value[0], std::move(result.gradients)};
    }
  };
}

/// Modules and optimizers, such as `{model, optimizer}`.
using Holders = std::vector<std::reference_wrapper<Stateful>>;

/// Computes all their arrays, together.
void evaluate(const Holders& holders);

/// `treadle::compile` for a function that reads or changes modules and optimizers, or draws random
/// numbers. Their arrays and the thread's random key pass through the graph, and a change of
/// training mode or of what is frozen traces it again. Any other setting is fixed by the first
/// call. The function may fill or empty an `OptionalArray`, but not resize a module's containers.
/// The new state is lazy, like the results. If the function throws, the state stays as it was.
Function compile(Function function, Holders holders);

}  // namespace treadle::nn
TREADLE_PUBLIC_END
