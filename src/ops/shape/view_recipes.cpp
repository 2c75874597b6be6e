#include "ops/rules.h"

namespace treadle {
namespace {

const Builder reshape_builder("reshape", [](const Ingredients& in) -> Arrays {
  return {reshape(in.input(0), in.shape(0))};
});

const Builder flatten_builder("flatten", [](const Ingredients& in) -> Arrays {
  return {flatten(in.input(0), in.integer(0), in.integer(1))};
});

const Builder unflatten_builder("unflatten", [](const Ingredients& in) -> Arrays {
  return {unflatten(in.input(0), in.integer(0), in.shape(1))};
});

const Builder squeeze_builder("squeeze", [](const Ingredients& in) -> Arrays {
  return {squeeze(in.input(0), in.axes(0))};
});

const Builder expand_dims_builder("expand_dims", [](const Ingredients& in) -> Arrays {
  return {expand_dims(in.input(0), in.axes(0))};
});

const Builder transpose_builder("transpose", [](const Ingredients& in) -> Arrays {
  return {transpose(in.input(0), in.axes(0))};
});

const Builder broadcast_to_builder("broadcast_to", [](const Ingredients& in) -> Arrays {
  return {broadcast_to(in.input(0), in.shape(0))};
});

const Builder as_strided_builder("as_strided", [](const Ingredients& in) -> Arrays {
  return {as_strided(in.input(0), in.shape(0), in.shape(1), in.index(2))};
});

const Builder view_builder("view", [](const Ingredients& in) -> Arrays {
  return {view(in.input(0), in.dtype(0))};
});

const Builder contiguous_builder("contiguous", [](const Ingredients& in) -> Arrays {
  return {contiguous(in.input(0), in.flag(0))};
});

const Builder stop_gradient_builder("stop_gradient", [](const Ingredients& in) -> Arrays {
  return {stop_gradient(in.input(0))};
});

const Builder depends_builder("depends", [](const Ingredients& in) -> Arrays {
  const Arrays all = in.inputs();
  const Array& last = in.input(all.size() - 1);  // Throws if there is none.
  return depends({last}, {all.begin(), all.end() - 1});
});

}  // namespace
}  // namespace treadle
