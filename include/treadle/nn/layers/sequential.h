#pragma once

#include "treadle/nn/module.h"

TREADLE_PUBLIC_BEGIN
namespace treadle::nn {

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

}  // namespace treadle::nn
TREADLE_PUBLIC_END
