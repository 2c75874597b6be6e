#include "archive/rebuilding.h"

#include <algorithm>

#include "archive/archive.h"
#include "families/quantized.h"
#include "families/sort.h"
#include "families/sparse.h"
#include "graph.h"
#include "treadle/ops.h"

namespace treadle::torch {
namespace {

using script::as;

Value unreadable(const char* description) {
  return Value(std::make_shared<Unreadable>(description));
}

const StoredElements& storage_of(const Value::Items& fields) {
  return expect<Elements>(fields[0], "a storage").stored;
}

// The fields start with the storage, the offset, the sizes and the strides.
Tensor window_of(Storages& storages, const Value::Items& fields, const StoredType& type) {
  const StoredElements& elements = storage_of(fields);
  const Geometry own =
      Geometry::checked(fields[2].to_integers(), fields[3].to_integers(), fields[1].to_integer());
  return storages.tensor(elements, type,
                         Geometry::checked(own.sizes, own.strides, elements.first + own.offset));
}

// PyTorch may note that a tensor is conjugated or negated, and leave its elements as they were.
Tensor with_notes(Tensor tensor, const Value& notes) {
  const script::Dict* flags = as<script::Dict>(notes);
  const auto is_set = [&](std::string name) {
    const Value* flag = flags != nullptr ? flags->find(Value(std::move(name))) : nullptr;
    return flag != nullptr && flag->to_boolean();
  };
  const DeviceScope scope(tensor.device());
  if (is_set("conj")) tensor = Tensor(conjugate(tensor.array()));
  if (is_set("neg")) tensor = Tensor(negative(tensor.array()));
  settle(tensor);
  return tensor;
}

Value field_or_none(const Value::Items& fields, std::size_t position) {
  return position < fields.size() ? fields[position] : Value();
}

Value with_grad_flag(const Value& tensor, const Value& requires_grad) {
  if (as<Unreadable>(tensor) == nullptr && !requires_grad.is_none())
    set_requires_grad(tensor.to_tensor(), requires_grad.to_boolean());
  return tensor;
}

// After the window may come requires_grad, the hooks and the notes.
Value dense(Storages& storages, const Value& arguments) {
  const Value::Items& fields = items_of(arguments, 4);
  const Tensor tensor = window_of(storages, fields, *storage_of(fields).type);
  return with_grad_flag(Value(with_notes(tensor, field_or_none(fields, 6))),
                        field_or_none(fields, 4));
}

// For a dtype with no class of storage. It comes before the notes.
Value dense_with_dtype(Storages& storages, const Value& arguments) {
  const Value::Items& fields = items_of(arguments, 7);
  const std::string& dtype = expect<Global>(fields[6], "a dtype").name;
  const auto type = std::ranges::find_if(stored_types(), [&](const StoredType& candidate) {
    return dtype == "torch." + std::string(candidate.name);
  });
  if (type == stored_types().end()) return unreadable("a tensor of an unknown dtype");
  const Tensor tensor = window_of(storages, fields, *type);
  return with_grad_flag(Value(with_notes(tensor, field_or_none(fields, 7))), fields[4]);
}

// (tensor, requires_grad, ...)
Value parameter(Storages& /*storages*/, const Value& arguments) {
  const Value::Items& fields = items_of(arguments, 1);
  return with_grad_flag(fields[0], fields.size() > 1 ? fields[1] : Value(true));
}

// (its copy on the CPU, dtype, device, requires_grad)
Value from_other_device(Storages& /*storages*/, const Value& arguments) {
  const Value::Items& fields = items_of(arguments, 4);
  return with_grad_flag(fields[0], fields[3]);
}

// (function, class, its arguments, attributes)
Value with_attributes(Storages& storages, const Value& arguments) {
  const Value::Items& fields = items_of(arguments, 3);
  const std::string& function = expect<Global>(fields[0], "a function").name;
  const Rebuild rebuild = rebuild_named(function);
  if (rebuild == nullptr) fail("it calls {}, which is not supported", function);
  return rebuild(storages, fields[2]);
}

// Before PyTorch 1.5, a list.
Tensor per_channel(const Value& numbers, Dtype dtype) {
  if (!script::is_list(numbers)) return numbers.to_tensor();
  std::vector<double> values;
  for (const Value& number : numbers.items()) values.push_back(number.to_real());
  return Tensor(astype(Array::copy_of(values.data(), {std::ssize(values)}, Dtype::float64), dtype));
}

// After the window comes (scheme, scale, zero point), with an axis if those are for each channel.
Value quantized(Storages& storages, const Value& arguments) {
  const Value::Items& fields = items_of(arguments, 5);
  const StoredType& type = *storage_of(fields).type;
  if (type.name == "quint4x2" || type.name == "quint2x4")
    return unreadable("a quantized tensor of fewer than 8 bits");
  const Tensor codes = window_of(storages, fields, type);
  const Value::Items& scheme = items_of(fields[4], 3);
  const DeviceScope scope(codes.device());
  const Tensor tensor = scheme.size() == 3
                            ? ops::_make_per_tensor_quantized_tensor(codes, scheme[1].to_real(),
                                                                     scheme[2].to_integer())
                            : ops::_make_per_channel_quantized_tensor(
                                  codes, per_channel(scheme[1], Dtype::float64),
                                  per_channel(scheme[2], Dtype::int64), scheme[3].to_integer());
  settle(tensor);
  return Value(tensor);
}

// (indices, values, sizes), and perhaps whether it is coalesced.
Tensor from_coordinates(const Value::Items& parts) {
  const Tensor& values = parts[1].to_tensor();
  const DeviceScope scope(values.device());
  const Tensor tensor = ops::sparse_coo_tensor(parts[0].to_tensor(), values, parts[2].to_integers(),
                                               {.type = values.type()});
  return script::is_true(field_or_none(parts, 3)) ? ops::coalesce(tensor) : tensor;
}

// (starts, places, values, sizes). The starts say where the entries of each line begin, and the
// places where an entry lies in its line. Leading dimensions are a batch, and an entry may be a
// block of values.
Tensor from_compressed(const Value::Items& parts, bool has_columns_as_lines, bool has_blocks) {
  const Tensor& values = parts[2].to_tensor();
  const DeviceScope scope(values.device());
  const Tensor starts(astype(parts[0].to_tensor().array(), Dtype::int64));
  const Array places = astype(parts[1].to_tensor().array(), Dtype::int64);
  const int rank = places.ndim();
  const int spanned = rank + (has_blocks ? 2 : 0);
  require(rank > 0 && starts.dim() == rank && values.dim() >= spanned &&
              std::equal(places.shape().begin(), places.shape().end(), values.sizes().begin()),
          "indices of sizes {} and {} do not fit values of sizes {}", starts.sizes(),
          places.shape(), values.sizes());

  // Each coordinate is spread over the batch, the entries and the block.
  Shape grid(values.sizes().begin(), values.sizes().begin() + spanned);
  grid.resize(rank + 2, 1);
  const auto counting = [&](int axis) {
    Shape sizes(grid.size(), 1);
    sizes[axis] = grid[axis];
    return reshape(arange(0, grid[axis], 1, Dtype::int64), sizes);
  };
  const Tensor entries(broadcast_to(flatten(counting(rank - 1)), places.shape()));
  const Array lines = ops::searchsorted(starts, entries, false, /*right=*/true).array() - 1;
  const Array rows = expand_dims(has_columns_as_lines ? places : lines, {-2, -1});
  const Array columns = expand_dims(has_columns_as_lines ? lines : places, {-2, -1});
  Arrays coordinates;
  for (int axis = 0; axis < rank - 1; ++axis) coordinates.push_back(counting(axis));
  coordinates.push_back(rows * grid[rank] + counting(rank));
  coordinates.push_back(columns * grid[rank + 1] + counting(rank + 1));
  for (Array& coordinate : coordinates) coordinate = flatten(broadcast_to(coordinate, grid));

  Shape listed{element_count(grid)};
  listed.append(values.sizes().begin() + spanned, values.sizes().end());
  return ops::sparse_coo_tensor(Tensor(stack(coordinates)), Tensor(reshape(values.array(), listed)),
                                parts[3].to_integers(), {.type = values.type()});
}

// (layout, parts). The interface has only the layout of coordinates.
Value sparse(Storages& /*storages*/, const Value& arguments) {
  const Value::Items& fields = items_of(arguments, 2);
  const std::string& layout = fields[0].to_text();
  if (layout == "torch.sparse_coo") return Value(from_coordinates(items_of(fields[1], 3)));
  const bool has_columns_as_lines = layout == "torch.sparse_csc" || layout == "torch.sparse_bsc";
  const bool has_blocks = layout == "torch.sparse_bsr" || layout == "torch.sparse_bsc";
  if (!has_columns_as_lines && !has_blocks && layout != "torch.sparse_csr")
    return unreadable("a sparse tensor of an unknown layout");
  return Value(from_compressed(items_of(fields[1], 4), has_columns_as_lines, has_blocks));
}

Value nested(Storages& /*storages*/, const Value& /*arguments*/) {
  return unreadable("a nested tensor");
}

Value meta(Storages& /*storages*/, const Value& /*arguments*/) {
  return unreadable("a meta tensor with no elements");
}

}  // namespace

Rebuild rebuild_named(std::string_view function) {
  static const std::map<std::string_view, Rebuild> functions = {
      {"torch._tensor._rebuild_from_type_v2", with_attributes},
      {"torch._utils._rebuild_device_tensor_from_cpu_tensor", from_other_device},
      {"torch._utils._rebuild_meta_tensor_no_storage", meta},
      {"torch._utils._rebuild_nested_tensor", nested},
      {"torch._utils._rebuild_parameter", parameter},
      {"torch._utils._rebuild_parameter_with_state", parameter},
      {"torch._utils._rebuild_qtensor", quantized},
      {"torch._utils._rebuild_sparse_tensor", sparse},
      {"torch._utils._rebuild_tensor", dense},
      {"torch._utils._rebuild_tensor_v2", dense},
      {"torch._utils._rebuild_tensor_v3", dense_with_dtype},
      {"torch.nn.parameter.Parameter", parameter},
  };
  const auto found = functions.find(function);
  return found != functions.end() ? found->second : nullptr;
}

}  // namespace treadle::torch
