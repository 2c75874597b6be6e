// The at_, ats_ and atc_ functions: tensors' basics, autograd, scalars and settings.

#include <algorithm>
#include <cstdio>
#include <cstring>
#include <limits>

#include "api/boundary.h"
#include "families/shape.h"
#include "graph.h"
#include "mutation.h"
#include "printing.h"
#include "random_stream.h"
#include "treadle/ops/elementwise.h"
#include "treadle/ops/layout.h"
#include "treadle/runtime.h"

using namespace treadle;
using namespace treadle::torch;

namespace {

tensor host_tensor(const void* data, const Shape& sizes, Dtype stored, Dtype dtype) {
  require(data != nullptr || count_of(sizes) == 0, "the data is NULL");
  const DeviceScope scope(cpu);
  const Tensor made(astype(Array::copy_of(data, sizes, stored), dtype));
  settle(made);
  return new_handle(made);
}

void require_element_size(int given, Dtype dtype) {
  require(given == static_cast<int>(size_of(dtype)), "an element of {} has {} bytes, got {}", dtype,
          size_of(dtype), given);
}

Tensor indexed(Tensor view, int* indexes, int count) {
  const std::span<int> listed = items_of(indexes, count, "indexes");
  require(count <= view.dim(), "{} indexes are too many for sizes {}", count, view.sizes());
  const DeviceScope scope(view.device());
  for (const int index : listed) view = ops::select(view, 0, index);
  return view;
}

template <class T>
T element_at(tensor t, int* indexes, int count) {
  const GradMode mode(false);
  const DeviceScope scope(tensor_of(t).device());
  const Scalar element = indexed(tensor_of(t), indexes, count).item();
  return checked_constant(element, dtype_of<T>()).template item<T>();
}

void fill(const Tensor& target, const Scalar& value) {
  const DeviceScope scope(target.device());
  // A quantized tensor takes reals.
  const Dtype dtype = target.body().extension ? Dtype::float32 : target.dtype();
  overwrite(target, Tensor(checked_constant(value, dtype)));
}

}  // namespace

void at_manual_seed(int64_t seed) {
  guarded(__func__, [&] { RandomStream().seed(seed); });
}

int at_get_num_threads() {
  return guarded(__func__, [] { return thread_count(); });
}
void at_set_num_threads(int n_threads) {
  guarded(__func__, [&] { set_thread_count(n_threads); });
}

tensor at_new_tensor() {
  return guarded(__func__, [] { return new_handle(Tensor()); });
}

tensor at_tensor_of_data(void* vs, int64_t* dims, int ndims, int element_size_in_bytes, int type) {
  return guarded(__func__, [&] {
    const Dtype dtype = to_dtype(type_from_code(type));
    require_element_size(element_size_in_bytes, dtype);
    const std::span<int64_t> sizes = items_of(dims, ndims, "dims");
    // Any byte that is not zero is true.
    const Dtype stored = dtype == Dtype::bool_ ? Dtype::uint8 : dtype;
    return host_tensor(vs, {sizes.begin(), sizes.end()}, stored, dtype);
  });
}

tensor at_float_vec(double* values, int value_len, int type) {
  return guarded(__func__, [&] {
    return host_tensor(values, {value_len}, Dtype::float64, to_dtype(type_from_code(type)));
  });
}

tensor at_int_vec(int64_t* values, int value_len, int type) {
  return guarded(__func__, [&] {
    return host_tensor(values, {value_len}, Dtype::int64, to_dtype(type_from_code(type)));
  });
}

void at_copy_data(tensor t, void* vs, int64_t numel, int element_size_in_bytes) {
  guarded(__func__, [&] {
    const Tensor& source = tensor_of(t);
    require_element_size(element_size_in_bytes, source.dtype());
    require(numel >= 0 && numel <= source.numel(), "cannot copy {} of the tensor's {} elements",
            numel, source.numel());
    if (numel == 0) return;
    require(vs != nullptr, "the destination is NULL");
    const DeviceScope scope(source.device());
    const Array all = source.array();
    (numel == all.size() ? all : as_strided(all, {numel}, {1})).copy_to(vs, all.dtype());
  });
}

void at_copy_(tensor dst, tensor src) {
  guarded(__func__, [&] {
    const DeviceScope scope(tensor_of(dst).device());
    overwrite(tensor_of(dst), tensor_of(src));
  });
}

int at_device(tensor t) {
  return guarded(__func__, [&] { return tensor_of(t).device(); });
}
int at_defined(tensor t) {
  return guarded(__func__, [&] { return int{tensor_of(t).is_defined()}; });
}
int at_dim(tensor t) {
  return guarded(__func__, [&] { return tensor_of(t).dim(); });
}
int at_scalar_type(tensor t) {
  return guarded(__func__, [&] { return static_cast<int>(tensor_of(t).type()); });
}

void at_shape(tensor t, int* dims) {
  guarded(__func__, [&] {
    const Shape& sizes = tensor_of(t).sizes();
    for (const Index size : sizes)
      require(size <= std::numeric_limits<int>::max(), "the sizes {} do not fit in ints", sizes);
    std::ranges::copy(sizes, items_of(dims, std::ssize(sizes), "dims").begin());
  });
}

tensor at_get(tensor t, int index) {
  return guarded(__func__, [&] { return new_handle(indexed(tensor_of(t), &index, 1)); });
}

double at_double_value_at_indexes(tensor t, int* indexes, int indexes_len) {
  return guarded(__func__, [&] { return element_at<double>(t, indexes, indexes_len); });
}

int64_t at_int64_value_at_indexes(tensor t, int* indexes, int indexes_len) {
  return guarded(__func__, [&] { return element_at<int64_t>(t, indexes, indexes_len); });
}

void at_set_double_value_at_indexes(tensor t, int* indexes, int indexes_len, double v) {
  guarded(__func__, [&] { fill(indexed(tensor_of(t), indexes, indexes_len), v); });
}

void at_set_int64_value_at_indexes(tensor t, int* indexes, int indexes_len, int64_t v) {
  guarded(__func__, [&] { fill(indexed(tensor_of(t), indexes, indexes_len), v); });
}

void at_fill_double(tensor t, double v) {
  guarded(__func__, [&] { fill(tensor_of(t), v); });
}
void at_fill_int64(tensor t, int64_t v) {
  guarded(__func__, [&] { fill(tensor_of(t), v); });
}

void at_print(tensor t) {
  guarded(__func__, [&] {
    std::puts(describe(tensor_of(t), 80).c_str());
    std::fflush(stdout);
  });
}

char* at_to_string(tensor t, int line_size) {
  return guarded(__func__, [&] { return new_string(describe(tensor_of(t), line_size)); });
}

void at_free(tensor t) { delete reinterpret_cast<Tensor*>(t); }

int at_requires_grad(tensor t) {
  return guarded(__func__,
                 [&] { return int{tensor_of(t).is_defined() && tensor_of(t).requires_grad()}; });
}

int at_grad_set_enabled(int enabled) {
  return guarded(__func__, [&] { return int{set_grad_enabled(enabled != 0)}; });
}

void at_backward(tensor t, int keep_graph, int create_graph) {
  guarded(__func__, [&] {
    const Tensor& root = tensor_of(t);
    require(root.numel() == 1, "the tensor must have one element, got sizes {}", root.sizes());
    backward(root, {keep_graph != 0, create_graph != 0});
  });
}

void at_run_backward(tensor* tensors, int ntensors, tensor* inputs, int ninputs, tensor* outputs,
                     int keep_graph, int create_graph) {
  guarded(__func__, [&] {
    std::ranges::fill(items_of(outputs, ninputs, "outputs"), nullptr);
    const Tensors wanted = tensors_of(inputs, ninputs);
    if (!std::ranges::all_of(wanted, &Tensor::requires_grad))
      throw InvalidArgument{"one of the inputs does not require grad"};
    const Tensors found =
        gradients(tensors_of(tensors, ntensors), wanted, {keep_graph != 0, create_graph != 0});
    for (int i = 0; i < ninputs; ++i) outputs[i] = new_handle(found[i]);
  });
}

scalar ats_int(int64_t v) {
  return guarded(__func__, [&] { return reinterpret_cast<scalar>(new Scalar(v)); });
}
scalar ats_float(double v) {
  return guarded(__func__, [&] { return reinterpret_cast<scalar>(new Scalar(v)); });
}
void ats_free(scalar s) { delete reinterpret_cast<Scalar*>(s); }

int atc_cuda_device_count() {
  return guarded(__func__, [] { return device_count(DeviceType::gpu); });
}
int atc_cuda_is_available() {
  return guarded(__func__, [] { return int{has_gpu()}; });
}
int atc_cudnn_is_available() {
  return guarded(__func__, [] { return 0; });
}
void atc_set_benchmark_cudnn(int /*b*/) {
  guarded(__func__, [] {});
}
