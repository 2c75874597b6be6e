// The ops that versions of PyTorch after 1.7 added, as compositions of older ones.

#include "script/prelude.h"

namespace treadle::torch::script {
namespace {

constexpr const char* later = R"(
def slice(x: Tensor, dim: int=0, start: Optional[int]=None, end: Optional[int]=None, step: int=1):
  if start is None:
    start = 0
  if end is None:
    end = 9223372036854775807
  return aten.slice(x, dim, start, end, step)
def split(x: Tensor, sizes: List[int], dim: int=0):
  return torch.split_with_sizes(x, sizes, dim)
def squeeze(x: Tensor, dims: List[int]):
  for dim in torch.slice(_sorted_dims(x, dims), None, None, -1):
    x = aten.squeeze(x, dim)
  return x
def _sorted_dims(x: Tensor, dims: Optional[List[int]]):
  wrapped = []
  if dims is None or len(dims) == 0:
    for dim in range(torch.dim(x)):
      torch.append(wrapped, dim)
    return wrapped
  for dim in dims:
    if dim < 0:
      dim = dim + torch.dim(x)
    torch.append(wrapped, dim)
  return torch.sorted(wrapped)
def concat(tensors: List[Tensor], dim: int=0):
  return torch.cat(tensors, dim)
def concatenate(tensors: List[Tensor], dim: int=0):
  return torch.cat(tensors, dim)
def swapaxes(x: Tensor, first: int, second: int):
  return torch.transpose(x, first, second)
def mT(x: Tensor):
  return torch.transpose(x, -2, -1)
def broadcast_to(x: Tensor, sizes: List[int]):
  return torch.expand(x, sizes)
def tile(x: Tensor, repeats: List[int]):
  return torch.repeat(x, [1] * (torch.dim(x) - len(repeats)) + repeats)
def tensor_split(x: Tensor, sections: int, dim: int=0):
  if sections <= 0:
    ops.prim.RaiseException("the number of sections must be positive")
  size = torch.size(x, dim)
  longer = size % sections
  return torch.split_with_sizes(x, [size // sections + 1] * longer + [size // sections] * (sections - longer), dim)
def tensor_split(x: Tensor, cuts: List[int], dim: int=0):
  parts = []
  start = 0
  for cut in cuts + [torch.size(x, dim)]:
    torch.append(parts, aten.slice(x, dim, start, cut, 1))
    start = cut
  return parts
def tensor_split(x: Tensor, cuts: IntegerTensor, dim: int=0):
  return torch.tensor_split(x, cuts.tolist(), dim)
def hsplit(x: Tensor, cuts):
  return _even_split(x, cuts, torch.min(torch.dim(x) - 1, 1))
def vsplit(x: Tensor, cuts):
  return _even_split(x, cuts, 0)
def dsplit(x: Tensor, cuts):
  return _even_split(x, cuts, 2)
def _even_split(x: Tensor, cuts, dim: int):
  if isinstance(cuts, int) and torch.size(x, dim) % cuts != 0:
    ops.prim.RaiseException("the sections must divide the dimension")
  return torch.tensor_split(x, cuts, dim)
def meshgrid(tensors: List[Tensor], indexing: str):
  if indexing != "ij" and indexing != "xy":
    ops.prim.RaiseException("indexing must be 'ij' or 'xy', got " + indexing)
  if indexing == "ij" or len(tensors) < 2:
    return aten.meshgrid(tensors)
  grids = []
  for grid in aten.meshgrid(tensors):
    torch.append(grids, torch.transpose(grid, 0, 1))
  return grids
def column_stack(tensors: List[Tensor]):
  columns = []
  for x in tensors:
    if torch.dim(x) < 2:
      x = torch.reshape(x, [torch.numel(x), 1])
    torch.append(columns, x)
  return torch.cat(columns, 1)
def ravel(x: Tensor):
  return torch.view(torch.contiguous(x), [-1])
def lift_fresh(x: Tensor):
  return x
def resolve_conj(x: Tensor):
  return x
def resolve_neg(x: Tensor):
  return x
def new_ones(x: Tensor, sizes: List[int], dtype=None, layout=None, device=None, pin_memory=None):
  return torch.new_full(x, sizes, 1, dtype=dtype, device=device)
def einsum(equation: str, tensors: List[Tensor], path):
  return aten.einsum(equation, tensors)

def div(a: Tensor, b, rounding_mode: Optional[str]):
  if rounding_mode is None:
    return aten.div(a, b)
  if rounding_mode == "trunc":
    return aten.floor_divide(a, b)
  quotient = aten.floor_divide(a, b)
  rest = a - quotient * b
  is_above = torch.logical_and(rest != 0, (rest < 0) != (b < 0))
  return quotient - torch.type_as(is_above, quotient)
def clamp(x: Tensor, min: Optional[Tensor]=None, max: Optional[Tensor]=None):
  if min is not None:
    x = torch.maximum(x, min)
  if max is not None:
    x = torch.minimum(x, max)
  return x
def clamp_min(x: Tensor, min: Tensor):
  return torch.maximum(x, min)
def clamp_max(x: Tensor, max: Tensor):
  return torch.minimum(x, max)
def clip(x: Tensor, min=None, max=None):
  return torch.clamp(x, min, max)
def nan_to_num(x: Tensor, nan: Optional[number]=None, posinf: Optional[number]=None, neginf: Optional[number]=None):
  if not torch.is_floating_point(x) and not torch.is_complex(x):
    return torch.clone(x)
  if torch.is_complex(x):
    return torch.view_as_complex(torch.nan_to_num(torch.view_as_real(torch.contiguous(x)), nan, posinf, neginf))
  largest = {5: 65504., 6: 3.4028234663852886e38, 7: 1.7976931348623157e308, 15: 3.3895313892515355e38}[torch.dtype(x)]
  y = torch.masked_fill(x, torch.isnan(x), _or(nan, 0))
  y = torch.masked_fill(y, x == inf, _or(posinf, largest))
  return torch.masked_fill(y, x == -inf, _or(neginf, -largest))
def nan_to_num_(x: Tensor, nan=None, posinf=None, neginf=None):
  return torch.copy_(x, torch.nan_to_num(x, nan, posinf, neginf))
def _or(given, otherwise):
  if given is None:
    return otherwise
  return given
def fmax(a: Tensor, b: Tensor):
  return _where(torch.logical_or(a >= b, torch.isnan(b)), a, b)
def fmin(a: Tensor, b: Tensor):
  return _where(torch.logical_or(a <= b, torch.isnan(b)), a, b)
def xlogy(a, b: Tensor):
  is_zero = torch.logical_and(torch.as_tensor(a) == 0, b == b)
  return torch.log(_as_float(_where(is_zero, 1, b))) * a
def round(x: Tensor, decimals: int):
  if decimals < 0:
    return aten.round(x / torch.pow(10., -decimals)) * torch.pow(10., -decimals)
  return aten.round(x * torch.pow(10., decimals)) / torch.pow(10., decimals)
def _as_float(x: Tensor):
  if torch.is_floating_point(x) or torch.is_complex(x):
    return x
  return torch.to(x, 6)
def _where(condition: Tensor, a, b):
  common = _common_dtype(a, b)
  return aten.where(condition, torch.as_tensor(a, common), torch.as_tensor(b, common))
def _common_dtype(a, b):
  return torch.dtype(_empty_like(a) + _empty_like(b))
def _empty_like(x: Tensor):
  return torch.new_zeros(x, [0] * torch.min(torch.dim(x), 1))
def _empty_like(x: number):
  return torch.tensor(x)
def relu6(x: Tensor):
  return torch.hardtanh(x, 0, 6)
def relu6_(x: Tensor):
  return torch.hardtanh_(x, 0, 6)

def sum(x: Tensor, dim: NoneType, keepdim: bool=False, dtype=None):
  return aten.sum(x, _sorted_dims(x, None), keepdim, dtype=dtype)
def mean(x: Tensor, dim: NoneType, keepdim: bool=False, dtype=None):
  return aten.mean(x, _sorted_dims(x, None), keepdim, dtype=dtype)
def var(x: Tensor, dim: Optional[List[int]]=None, *, correction: Optional[number], keepdim: bool=False):
  biased = aten.var(x, _sorted_dims(x, dim), False, keepdim)
  count = torch.numel(x) / torch.max(torch.numel(biased), 1)
  if correction is None:
    correction = 1
  return biased * (count / torch.max(count - correction, 0))
def std(x: Tensor, dim: Optional[List[int]]=None, *, correction: Optional[number], keepdim: bool=False):
  return torch.sqrt(torch.var(x, dim, correction=correction, keepdim=keepdim))
def var_mean(x: Tensor, dim: Optional[List[int]]=None, *, correction: Optional[number], keepdim: bool=False):
  return torch.var(x, dim, correction=correction, keepdim=keepdim), aten.mean(x, _sorted_dims(x, dim), keepdim)
def std_mean(x: Tensor, dim: Optional[List[int]]=None, *, correction: Optional[number], keepdim: bool=False):
  return torch.std(x, dim, correction=correction, keepdim=keepdim), aten.mean(x, _sorted_dims(x, dim), keepdim)
def nansum(x: Tensor, dim: NoneType, keepdim: bool=False, dtype=None):
  return aten.nansum(x, _sorted_dims(x, None), keepdim, dtype=dtype)
def nanmean(x: Tensor, dim=None, keepdim: bool=False, dtype=None):
  return torch.nansum(x, dim, keepdim, dtype=dtype) / torch.sum(x == x, dim, keepdim)
def count_nonzero(x: Tensor, dim: int):
  return aten.sum(x != 0, [dim])
def count_nonzero(x: Tensor, dim: Optional[List[int]]=None):
  return aten.sum(x != 0, _sorted_dims(x, dim))
def all(x: Tensor, dim: List[int], keepdim: bool=False):
  return torch.logical_not(torch.any(x == 0, dim, keepdim))
def any(x: Tensor, dim: List[int], keepdim: bool=False):
  if len(dim) == 0:
    return x != 0
  return aten.sum(x != 0, dim, keepdim) > 0
def aminmax(x: Tensor, dim: Optional[int]=None, keepdim: bool=False):
  dims = []
  if dim is not None:
    dims = [dim]
  return torch.amin(x, dims, keepdim), torch.amax(x, dims, keepdim)
def linalg_vector_norm(x: Tensor, ord: number=2, dim: Optional[List[int]]=None, keepdim: bool=False, dtype=None):
  return torch.norm(aten.to(x, dtype=dtype), ord, _sorted_dims(x, dim), keepdim)

def diff(x: Tensor, n: int=1, dim: int=-1, prepend=None, append=None):
  if n < 0:
    ops.prim.RaiseException("the order must not be negative")
  if n == 0:
    return torch.clone(x)
  if prepend is not None:
    x = torch.cat([prepend, x], dim)
  if append is not None:
    x = torch.cat([x, append], dim)
  for _ in range(torch.min(n, torch.max(torch.size(x, dim), 1))):
    before, after = aten.slice(x, dim, 0, -1), aten.slice(x, dim, 1)
    if torch.dtype(x) == 11:
      x = after != before
    else:
      x = after - before
  return x
def isin(elements, tests, assume_unique: bool=False, invert: bool=False):
  common = _common_dtype(elements, tests)
  elements, tests = torch.as_tensor(elements, common), torch.as_tensor(tests, common)
  tests = aten.sort(torch.masked_select(tests, tests == tests))[0]
  found = torch.zeros_like(elements, dtype=11)
  if len(tests) > 0:
    places = aten.clamp_max(aten.searchsorted(tests, torch.ravel(elements)), len(tests) - 1)
    found = torch.view_as(torch.take(tests, places), elements) == elements
  if invert:
    return torch.logical_not(found)
  return found
def sort(x: Tensor, *, stable: Optional[bool], dim: int=-1, descending: bool=False):
  return aten.sort(x, dim, descending)
def argsort(x: Tensor, *, stable: bool, dim: int=-1, descending: bool=False):
  return aten.argsort(x, dim, descending)
def take_along_dim(x: Tensor, index: Tensor, dim: Optional[int]=None):
  if dim is None:
    return torch.take(x, torch.flatten(index))
  sizes = torch.size(torch.broadcast_tensors([torch.narrow(x, dim, 0, 1), torch.narrow(index, dim, 0, 1)])[0])
  torch._set_item(sizes, dim, -1)
  return torch.gather(torch.expand(x, sizes), dim, torch.expand(index, sizes))
def repeat_interleave(x: Tensor, repeats: Union[Tensor, int], dim: Optional[int]=None, *, output_size: Optional[int]):
  return aten.repeat_interleave(x, repeats, dim)

def nll_loss_nd(x: Tensor, target: Tensor, weight=None, reduction: int=1, ignore_index: int=-100):
  if torch.dim(x) == 2:
    return torch.nll_loss(x, target, weight, reduction, ignore_index)
  rows = torch.movedim(x, torch.min(torch.dim(x) - 1, 1), -1)
  rows = torch.reshape(rows, [-1, torch.size(rows, -1)])
  loss = torch.nll_loss(rows, torch.flatten(target), weight, reduction, ignore_index)
  if reduction == 0:
    return torch.view_as(loss, target)
  return loss
def cross_entropy_loss(x: Tensor, target: IntegerTensor, weight=None, reduction: int=1, ignore_index: int=-100, smoothing: float=0.):
  if smoothing != 0:
    ops.prim.RaiseException("label smoothing is not supported")
  return nll_loss_nd(torch.log_softmax(x, torch.min(torch.dim(x) - 1, 1)), target, weight, reduction, ignore_index)
def huber_loss(x: Tensor, target: Tensor, reduction: int=1, delta: float=1.):
  return torch.smooth_l1_loss(x, target, reduction, delta) * delta
def embedding_bag(weight, indices, offsets, by_frequency, mode, sparse, sample_weights, has_last_offset, padding_idx: NoneType):
  return aten.embedding_bag(weight, indices, offsets, by_frequency, mode, sparse, sample_weights, has_last_offset)

def pixel_unshuffle(x: Tensor, factor: int):
  x = torch.reshape(x, torch.slice(torch.size(x), 0, -2) + [torch.size(x, -2) // factor, factor, -1, factor])
  return torch.flatten(torch.movedim(x, [-3, -1], [-4, -3]), -5, -3)
def pad(x: Tensor, widths: List[int], mode: str="constant", value: Optional[number]=None):
  if mode == "constant":
    if value is None:
      value = 0
    return torch.constant_pad_nd(x, widths, value)
  if mode == "circular":
    for i in range(len(widths) // 2):
      before, after, size = widths[2 * i], widths[2 * i + 1], torch.size(x, -1 - i)
      ends = torch.narrow(x, -1 - i, size - before, before), torch.narrow(x, -1 - i, 0, after)
      x = torch.cat([ends[0], x, ends[1]], -1 - i)
    return x
  if mode == "reflect" and len(widths) == 2:
    return torch.reflection_pad1d(x, widths)
  if mode == "reflect":
    return torch.reflection_pad2d(x, widths)
  if mode != "replicate":
    ops.prim.RaiseException("there is no padding mode " + mode)
  if len(widths) == 2:
    return torch.replication_pad1d(x, widths)
  if len(widths) == 4:
    return torch.replication_pad2d(x, widths)
  return torch.replication_pad3d(x, widths)
def _convolution_mode(x: Tensor, weight: Tensor, bias, stride: List[int], padding: str, dilation: List[int], groups: int):
  zeros = [0] * len(stride)
  if padding == "same":
    widths = []
    for i in range(len(stride)):
      total = dilation[-1 - i] * (torch.size(weight, -1 - i) - 1)
      torch.extend(widths, [total // 2, total - total // 2])
    x = torch.constant_pad_nd(x, widths)
  return torch.convolution(x, weight, bias, stride, zeros, dilation, False, zeros, groups)

def _native_multi_head_attention(query, key, value, width, heads, qkv_weight, qkv_bias, weight, bias, mask=None, need_weights=True, average=True, mask_type=None):
  parts = []
  for i in range(3):
    rows = torch.narrow(qkv_weight, 0, i * width, width), torch.narrow(qkv_bias, 0, i * width, width)
    part = torch.linear((query, key, value)[i], rows[0], rows[1])
    torch.append(parts, torch.transpose(torch.unflatten(part, 2, [heads, width // heads]), 1, 2))
  if mask is not None:
    mask = mask == 0
    if mask_type == 1:
      mask = torch.unsqueeze(torch.unsqueeze(mask, 1), 1)
  weights = None
  if need_weights:
    weights = aten._attention_weights(parts[0], parts[1], mask)
    mixed = torch.matmul(weights, parts[2])
    if average:
      weights = torch.mean(weights, [1])
  else:
    mixed = torch.scaled_dot_product_attention(parts[0], parts[1], parts[2], mask)
  return torch.linear(torch.flatten(torch.transpose(mixed, 1, 2), 2), weight, bias), weights
def _transformer_encoder_layer_fwd(x, width, heads, qkv_weight, qkv_bias, weight, bias, use_gelu, norm_first, eps, gamma_1, beta_1, gamma_2, beta_2, weight_1, bias_1, weight_2, bias_2, mask=None, mask_type=None):
  y = x
  if norm_first:
    y = torch.layer_norm(x, [width], gamma_1, beta_1, eps)
  x = x + _native_multi_head_attention(y, y, y, width, heads, qkv_weight, qkv_bias, weight, bias, mask, False, False, mask_type)[0]
  if norm_first:
    y = torch.layer_norm(x, [width], gamma_2, beta_2, eps)
  else:
    x = torch.layer_norm(x, [width], gamma_1, beta_1, eps)
    y = x
  y = torch.linear(y, weight_1, bias_1)
  if use_gelu:
    y = torch.gelu(y)
  else:
    y = torch.relu(y)
  x = x + torch.linear(y, weight_2, bias_2)
  if norm_first:
    return x
  return torch.layer_norm(x, [width], gamma_2, beta_2, eps)
)";

// With the padding by name, or an input that has no batch.
std::string convolutions() {
  return for_each({"conv1d", "conv2d", "conv3d"}, R"(
def NAME(x: Tensor, weight: Tensor, bias, stride: List[int], padding: str, dilation=None, groups: int=1):
  if dilation is None:
    dilation = [1] * len(stride)
  return _convolution_mode(x, weight, bias, stride, padding, dilation, groups)
def NAME(x: Tensor, weight: Tensor, bias, stride: List[int], padding: List[int], dilation: List[int], groups: int=1):
  if torch.dim(x) < torch.dim(weight):
    return torch.squeeze(aten.NAME(torch.unsqueeze(x, 0), weight, bias, stride, padding, dilation, groups), 0)
  return aten.NAME(x, weight, bias, stride, padding, dilation, groups)
)");
}

// Nearest-exact and antialiased, with a list of scales or with one for each dimension.
std::string resizings() {
  return for_each({"1d", "2d", "3d"}, R"(
def _upsample_nearest_exactNAME(x: Tensor, sizes, scales: Optional[List[float]]=None):
  return _resized(x, sizes, scales, "nearest-exact")
def _upsample_nearest_exactNAME(x: Tensor, sizes: List[int], first, second=None, third=None):
  return aten._resize(x, sizes, "nearest-exact", False, False, first, second, third)
)") + for_each({"linear", "cubic"}, R"(
def _upsample_biNAME2d_aa(x: Tensor, sizes, corners: bool, scales: Optional[List[float]]=None):
  return _resized(x, sizes, scales, "NAME", corners, True)
def _upsample_biNAME2d_aa(x: Tensor, sizes: List[int], corners: bool, first, second=None):
  return aten._resize(x, sizes, "NAME", corners, True, first, second)
)") + R"(
def _resized(x: Tensor, sizes, scales, mode: str, corners: bool=False, antialias: bool=False):
  sizes, scales = _scaled_sizes(x, sizes, scales)
  scales = scales + [None, None]
  return aten._resize(x, sizes, mode, corners, antialias, scales[0], scales[1], scales[2])
)";
}

// New names for old ops.
std::string aliases() {
  return for_each({"erf", "erfc", "erfinv", "exp2", "expm1", "log1p", "digamma", "i0"},
                  "def special_NAME(x: Tensor):\n  return torch.NAME(x)\n") +
         R"(
def special_expit(x: Tensor):
  return torch.sigmoid(x)
def argwhere(x: Tensor):
  return torch.nonzero(x)
def row_stack(tensors: List[Tensor]):
  return torch.vstack(tensors)
def moveaxis(x: Tensor, source, destination):
  return torch.movedim(x, source, destination)
def swapdims(x: Tensor, first: int, second: int):
  return torch.transpose(x, first, second)
def linalg_matmul(a: Tensor, b: Tensor):
  return torch.matmul(a, b)
def linalg_matrix_exp(x: Tensor):
  return torch.matrix_exp(x)
def linalg_inv(x: Tensor):
  return torch.inverse(x)
def linalg_cross(a: Tensor, b: Tensor, dim: int=-1):
  both = torch.broadcast_tensors([a, b])
  return torch.cross(both[0], both[1], dim)
)";
}

}  // namespace

std::string later_ops() { return later + convolutions() + resizings() + aliases(); }

}  // namespace treadle::torch::script
