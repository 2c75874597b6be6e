// Ops that only rearrange their arguments for others. The dtypes are the ABI's numbers, and
// `aten.x` is the op x without these definitions.

#include "script/builtins.h"

namespace treadle::torch::script {
namespace {

// PyTorch 1.7 has these, and C cannot call them.
constexpr const char* beyond_c = R"(
def warn(message: str, stacklevel: int=2):
  return None
def tensor(data, dtype=None, device=None, requires_grad: bool=False):
  exact = aten._exact_tensor(data)
  if dtype is None and torch.is_floating_point(exact):
    dtype = 6
  return torch.requires_grad_(torch.to(exact, dtype=dtype, device=device), requires_grad)
def as_tensor(data: Tensor, dtype=None, device=None):
  return torch.to(data, dtype=dtype, device=device)
def as_tensor(data, dtype=None, device=None):
  return torch.tensor(data, dtype, device)
def to(x: Tensor, device: Optional[Device], dtype: Optional[int]=None, non_blocking: bool=False, copy: bool=False):
  return aten.to(x, dtype=dtype, device=device, copy=copy)
def to(x: Tensor, dtype: NoneType=None, non_blocking: bool=False, copy: bool=False):
  return aten.to(x, dtype=None, copy=copy)
def cpu(x: Tensor):
  return aten.to(x, "cpu")
def cuda(x: Tensor):
  return aten.to(x, "cuda")
def stride(x: Tensor, dim: int):
  return aten.stride(x)[dim]
def copy_(x: Tensor, value: number):
  return torch.fill_(x, value)
def equal(a: Tensor, b: Tensor):
  return torch.size(a) == torch.size(b) and bool(torch.all(a == b))
def allclose(a: Tensor, b: Tensor, rtol: number=1e-5, atol: number=1e-8, equal_nan: bool=False):
  return bool(torch.all(torch.isclose(a, b, rtol, atol, equal_nan)))
def _scaled_sizes(x: Tensor, sizes, scales):
  if sizes is not None:
    return sizes, [None] * len(sizes)
  sizes = []
  for i in range(len(scales)):
    torch.append(sizes, int(torch.size(x, i + 2) * scales[i]))
  return sizes, scales
)";

// Versions after 1.7 added these.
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
def nan_to_num(x: Tensor, nan: number, posinf: number, neginf: number):
  x = torch.masked_fill(x, torch.isnan(x), nan)
  return torch.masked_fill(torch.masked_fill(x, x == inf, posinf), x == -inf, neginf)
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
def linalg_vector_norm(x: Tensor, ord: number=2, dim: Optional[List[int]]=None, keepdim: bool=False, dtype=None):
  return torch.norm(aten.to(x, dtype=dtype), ord, _sorted_dims(x, dim), keepdim)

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
def _transformer_encoder_layer_fwd(x, width, heads, qkv_weight, qkv_bias, weight, bias, use_gelu, norm_first, eps, gain_1, shift_1, gain_2, shift_2, weight_1, bias_1, weight_2, bias_2, mask=None, mask_type=None):
  y = x
  if norm_first:
    y = torch.layer_norm(x, [width], gain_1, shift_1, eps)
  x = x + _native_multi_head_attention(y, y, y, width, heads, qkv_weight, qkv_bias, weight, bias, mask, False, False, mask_type)[0]
  if norm_first:
    y = torch.layer_norm(x, [width], gain_2, shift_2, eps)
  else:
    x = torch.layer_norm(x, [width], gain_1, shift_1, eps)
    y = x
  y = torch.linear(y, weight_1, bias_1)
  if use_gelu:
    y = torch.gelu(y)
  else:
    y = torch.relu(y)
  x = x + torch.linear(y, weight_2, bias_2)
  if norm_first:
    return x
  return torch.layer_norm(x, [width], gain_2, shift_2, eps)
)";

// What PyTorch 2 does otherwise than 1.7.
constexpr const char* changed = R"(
def floor_divide(a: Tensor, b):
  return torch.div(a, b, rounding_mode="floor")
def remainder(a: IntegerTensor, b: float):
  return aten.remainder(torch.to(a, 6), b)
def fmod(a: IntegerTensor, b: float):
  return aten.fmod(torch.to(a, 6), b)
def clamp(x: IntegerTensor, min: float, max: Optional[number]=None):
  return aten.clamp(torch.to(x, 6), min, max)
def clamp(x: IntegerTensor, min: Optional[number], max: float):
  return aten.clamp(torch.to(x, 6), min, max)
def where(condition: Tensor, a: Union[Tensor, number], b: Union[Tensor, number]):
  common = torch.dtype(_empty_like(a) + _empty_like(b))
  return aten.where(condition, torch.as_tensor(a, common), torch.as_tensor(b, common))
def _empty_like(x: Tensor):
  return torch.new_zeros(x, [0] * torch.min(torch.dim(x), 1))
def _empty_like(x: number):
  return torch.tensor(x)
def all(x: Tensor):
  return aten.all(torch.to(x, 11))
def all(x: Tensor, dim: int, keepdim: bool=False):
  return aten.all(torch.to(x, 11), dim, keepdim)
def any(x: Tensor):
  return aten.any(torch.to(x, 11))
def any(x: Tensor, dim: int, keepdim: bool=False):
  return aten.any(torch.to(x, 11), dim, keepdim)
def index_select(x: Tensor, dim: int, index: IntegerTensor):
  return aten.index_select(x, dim, torch.to(index, 4))
def embedding(weight: Tensor, indices: IntegerTensor, padding_idx=-1, by_frequency=False, sparse=False):
  return aten.embedding(weight, torch.to(indices, 4), padding_idx, by_frequency, sparse)
)";

// Archives before version 4 divide integers to integers, and before 5, `full` gives floats.
constexpr const char* before_4 = R"(
def div(a: IntegerTensor, b: Union[IntegerTensor, int]):
  return aten.floor_divide(a, b)
def div_(a: IntegerTensor, b: Union[IntegerTensor, int]):
  return aten.floor_divide_(a, b)
)";
constexpr const char* before_5 = R"(
def full(sizes: List[int], value: number, dtype: NoneType=None, layout=None, device=None, pin_memory=None):
  return aten.full(sizes, value, dtype=6, device=device)
)";

// A copy of `pattern` for each name, which takes the place of "NAME".
std::string for_each(std::initializer_list<const char*> names, const std::string& pattern) {
  std::string source;
  for (const char* name : names) {
    source += pattern;
    for (std::size_t at = 0; (at = source.find("NAME", at)) != std::string::npos;)
      source.replace(at, 4, name);
  }
  return source;
}

std::string upsampling() {
  const auto with = [](const std::string& flag, const std::string& scales) {
    return "def upsample_NAME(x: Tensor, sizes: Optional[List[int]], " + flag +
           "scales: Optional[List[float]]):\n"
           "  sizes, scales = _scaled_sizes(x, sizes, scales)\n"
           "  return aten.upsample_NAME(x, sizes, " +
           flag + scales + ")\n";
  };
  const std::string scales[] = {"scales[0]", "scales[0], scales[1]",
                                "scales[0], scales[1], scales[2]"};
  return for_each({"nearest1d"}, with("", scales[0])) +
         for_each({"nearest2d"}, with("", scales[1])) +
         for_each({"nearest3d"}, with("", scales[2])) +
         for_each({"linear1d"}, with("corners, ", scales[0])) +
         for_each({"bilinear2d", "bicubic2d"}, with("corners, ", scales[1])) +
         for_each({"trilinear3d"}, with("corners, ", scales[2]));
}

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

std::string integers_as_floats() {
  return for_each({"acos",    "asin", "atan",  "cos",   "cosh", "erf",        "exp",
                   "expm1",   "log",  "log10", "log1p", "log2", "reciprocal", "rsqrt",
                   "sigmoid", "sin",  "sinh",  "sqrt",  "tan",  "tanh"},
                  "def NAME(x: IntegerTensor):\n  return aten.NAME(torch.to(x, 6))\n") +
         for_each({"ceil", "floor", "round", "trunc"},
                  "def NAME(x: IntegerTensor):\n  return torch.clone(x)\n");
}

}  // namespace

std::vector<Prelude> preludes_for(int version, bool is_from_pytorch_2) {
  std::vector<Prelude> preludes;
  if (version < 4) preludes.push_back({"before_4", before_4});
  if (version < 5) preludes.push_back({"before_5", before_5});
  if (is_from_pytorch_2) preludes.push_back({"changed", changed + integers_as_floats()});
  preludes.push_back({"added", beyond_c + upsampling() + later + convolutions()});
  return preludes;
}

}  // namespace treadle::torch::script
