#include "ops/sparse/bags.h"

#include "ops/shape/clamping.h"
#include "ops/shape/known_indices.h"
#include "treadle/ops.h"

namespace treadle {
namespace {

Bags bags_of(const Inputs& inputs) {
  return {inputs[1], inputs[2], inputs.size() > 3 ? OptionalArray(inputs[3]) : std::nullopt};
}

Array combined(const char* op, PrimitivePtr how, Dtype dtype, const Array& table, int axis,
               const Bags& bags) {
  require(is_floating(table.dtype()) && table.ndim() > axis, op,
          "the table must be floating and have an axis {}, got {} of shape {}", axis, table.dtype(),
          table.shape());
  require_indices(op, bags.rows);
  require(bags.rows.ndim() == 1 && bags.bounds.ndim() == 1 && bags.bounds.size() > 0 &&
              bags.bounds.dtype() == Dtype::int64,
          op, "the rows must be a vector, and the bounds one of int64, got {} and {} of shape {}",
          bags.rows.shape(), bags.bounds.dtype(), bags.bounds.shape());
  Shape shape = table.shape();
  const Index count = element_count(part(shape, 0, axis));
  const Index width = element_count(part(shape, axis + 1));
  const Array rows = indices_to_read(bags.rows, shape[axis]);
  Inputs inputs{reshape(table, {count, shape[axis], width}), rows, bags.bounds};
  if (bags.weights) {
    require(bags.weights->shape() == bags.rows.shape(), op,
            "the weights must have the shape {} of the indices", bags.rows.shape());
    inputs.push_back(astype(*bags.weights, dtype));
  }
  check_known_indices(op, rows, 0, shape[axis]);
  shape[axis] = bags.bounds.size() - 1;
  checked_count(op, shape);
  return reshape(make_array({count, shape[axis], width}, dtype, std::move(how), inputs, {}), shape);
}

Array bag_of_each_entry(const Bags& bags) {
  const Array entries = positions(bags.rows.size(), 0, 1);
  return astype(searchsorted(bags.bounds, entries, "right"), Dtype::int64) - 1;
}

// The bags of the transposed map: one for each of `length` rows, with the bags that it is in.
Bags transposed(const Bags& bags, Index length) {
  const Array rows = take(positions(length, 0, 1), bags.rows, 0);  // None is negative.
  const Array order = argsort(rows);
  const Array bounds = searchsorted(take(rows, order, 0), positions(length + 1, 0, 1));
  return {take(bag_of_each_entry(bags), order, 0), astype(bounds, Dtype::int64),
          bags.weights ? OptionalArray(take(*bags.weights, order, 0)) : std::nullopt};
}

const Builder bag_sums_builder("bag_sums", [](const Ingredients& in) -> Arrays {
  return {bag_sums("bag_sums", in.input(0), 1, {in.input(1), in.input(2), in.optional_input(3)})};
});
const Builder bag_argmax_builder("bag_argmax", [](const Ingredients& in) -> Arrays {
  const Array table = squeeze(in.input(0), 0);
  return {expand_dims(bag_argmax("bag_argmax", table, {in.input(1), in.input(2)}), 0)};
});

}  // namespace

bool can_read_bags(const Array& table) {
  return is_floating(table.dtype()) && table.ndim() > 0 && table.size() > 0 &&
         Stream().resolved().device().type == DeviceType::cpu;
}

Array bag_sums(const char* op, const Array& table, int axis, const Bags& bags) {
  return combined(op, primitive<BagSum>(op), lane_dtype(table.dtype()), table, axis, bags);
}

Array bag_argmax(const char* op, const Array& table, const Bags& bags) {
  require(bags.rows.size() <= INT32_MAX, op, "a maximum takes fewer than 2^31 indices, got {}",
          bags.rows.size());
  return combined(op, primitive<BagArgmax>(op), Dtype::int64, table, 0, {bags.rows, bags.bounds});
}

Work BagSum::work(const Call& call) const {
  const Array& table = call.inputs[0];
  const double terms = 1.0 * table.shape(0) * call.in(1).size * table.shape(2);
  const double unread = std::max(0.0, 1 - terms / std::max<Index>(table.size(), 1));
  return {2 * terms, Primitive::work(call).bytes - unread * table.nbytes()};
}

OptionalArray BagSum::pull_back(const Site& site, const Array& cotangent, std::size_t input) const {
  const Array& table = site.inputs[0];
  const Bags bags = bags_of(site.inputs);
  if (input == 0) return bag_sums(op, cotangent, 1, transposed(bags, table.shape(1)));
  require(input == 3, op, "indices have no gradient; wrap them in stop_gradient");
  return sum(take(cotangent, bag_of_each_entry(bags), 1) * take(table, bags.rows, 1), {0, 2});
}

OptionalArray BagSum::push_forward(const Site& site, const Array& tangent,
                                   std::size_t input) const {
  return input == 0 || input == 3 ? OptionalArray(site.with(input, tangent)) : std::nullopt;
}

// Unless only the table is batched, the batch's bags follow each other in one list.
std::optional<Arrays> BagSum::vmap(const Site& site, const Inputs& inputs,
                                   const Flags& batched) const {
  if (std::count(batched.begin() + 1, batched.end(), true) == 0)
    return Arrays{bag_sums(op, inputs[0], 2, bags_of(inputs))};
  const Index size = batch_size(inputs, batched);
  const auto each = [&](std::size_t i) { return with_batch(inputs[i], batched[i], size); };
  const Array members = positions(size, 0, 2);
  const Index length = site.inputs[0].shape(1);
  const Index entries = site.inputs[1].size();
  Array table = inputs[0];
  Array rows = each(1);
  if (batched[0]) {
    table = flatten(swapaxes(table, 0, 1), 1, 2);
    rows = take(positions(length, 0, 1), rows, 0) + members * length;
  }
  const Array ends = subscript(each(2), {Range{}, Range{.start = 1}}) + members * entries;
  const Bags all{flatten(rows), concatenate({zeros({1}, Dtype::int64), flatten(ends)}),
                 inputs.size() > 3 ? OptionalArray(flatten(each(3))) : std::nullopt};
  const Array sums = unflatten(bag_sums(op, table, 1, all), 1, {size, site.output.shape(1)});
  return Arrays{swapaxes(sums, 0, 1)};
}

}  // namespace treadle
