#include "script/prelude.h"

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
def clamp_min(x: IntegerTensor, min: float):
  return torch.clamp(x, min)
def clamp_max(x: IntegerTensor, max: float):
  return torch.clamp(x, None, max)
def cosine_similarity(a: Tensor, b: Tensor, dim: int=1, eps: number=1e-8):
  common = _common_dtype(a, b)
  units = []
  for x in torch.broadcast_tensors([torch.to(a, common), torch.to(b, common)]):
    torch.append(units, x / aten.clamp_min(torch.norm(x, 2, [dim], True), eps))
  return aten.sum(units[0] * units[1], [dim])
def pairwise_distance(a: Tensor, b: Tensor, p: number=2., eps: number=1e-6, keepdim: bool=False):
  return torch.norm(a - b + eps, p, [-1], keepdim)
def angle(x: Tensor):
  if torch.is_complex(x):
    return aten.angle(x)
  x = _as_float(x)
  return aten.where(x == x, torch.type_as(x < 0, x) * 3.141592653589793, x)
def signbit(x: Tensor):
  return torch.logical_or(x < 0, torch.reciprocal(x) < 0)
def trace(x: IntegerTensor):
  return aten.trace(torch.to(x, 4))
def median(x: Tensor):
  return torch.median(torch.flatten(x), 0)[0]
def median(x: Tensor, dim: int, keepdim: bool=False):
  values, places = aten.median(x, dim, keepdim)
  if not torch.is_floating_point(x):
    return values, places
  has_nan, first_nan = torch.max(torch.to(x != x, 0), dim, keepdim)
  return torch.masked_fill(values, has_nan > 0, nan), aten.where(has_nan > 0, first_nan, places)
def nll_loss(x: Tensor, target: Tensor, weight=None, reduction: int=1, ignore_index: int=-100):
  loss = aten.nll_loss(x, target, weight, reduction, ignore_index)
  if reduction == 1:
    return torch.masked_fill(loss, aten.all(target == ignore_index), nan)
  return loss
def where(condition: Tensor, a: Union[Tensor, number], b: Union[Tensor, number]):
  return _where(condition, a, b)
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

// With a list of scales, or with one for each dimension.
std::string changed_upsampling() {
  return for_each({"1d", "2d", "3d"}, R"(
def upsample_nearestNAME(x: Tensor, sizes, scales: Optional[List[float]]=None):
  return _resized(x, sizes, scales, "nearest")
def upsample_nearestNAME(x: Tensor, sizes: List[int], first, second=None, third=None):
  return aten._resize(x, sizes, "nearest", False, False, first, second, third)
)") + for_each({"linear1d", "bilinear2d", "trilinear3d"}, R"(
def upsample_NAME(x: Tensor, sizes, corners: bool, scales: Optional[List[float]]=None):
  return _resized(x, sizes, scales, "linear", corners)
def upsample_NAME(x: Tensor, sizes: List[int], corners: bool, first, second=None, third=None):
  return aten._resize(x, sizes, "linear", corners, False, first, second, third)
)") + R"(
def upsample_bicubic2d(x: Tensor, sizes, corners: bool, scales: Optional[List[float]]=None):
  return _resized(x, sizes, scales, "cubic", corners)
def upsample_bicubic2d(x: Tensor, sizes: List[int], corners: bool, first, second=None):
  return aten._resize(x, sizes, "cubic", corners, False, first, second)
)";
}

// With `ceil_mode`, no window starts past the input.
std::string changed_pooling() {
  return for_each({"1", "2", "3"}, R"(
def max_poolNAMEd(x: Tensor, size: List[int], stride: List[int], padding: List[int], dilation, ceil_mode: bool):
  return _inner_windows(aten.max_poolNAMEd(x, size, stride, padding, dilation, ceil_mode), x, NAME, stride, padding)
def avg_poolNAMEd(x: Tensor, size: List[int], stride: List[int], padding: List[int], ceil_mode: bool, counts_padding: bool=True):
  return _inner_windows(aten.avg_poolNAMEd(x, size, stride, padding, ceil_mode, counts_padding), x, NAME, stride, padding)
)") + R"(
def _inner_windows(y: Tensor, x: Tensor, rank: int, stride: List[int], padding: List[int]):
  if len(stride) == 0:
    return y
  for i in range(rank):
    count = (torch.size(x, i - rank) + padding[i % len(padding)] - 1) // stride[i % len(stride)] + 1
    if count < torch.size(y, i - rank):
      y = torch.narrow_copy(y, i - rank, 0, count)
  return y
)";
}

std::string promoting() {
  return for_each({"__and__", "__or__", "__xor__", "bitwise_and", "bitwise_or", "bitwise_xor",
                   "gcd", "lcm", "logaddexp", "logaddexp2"},
                  R"(
def NAME(a: Tensor, b: Tensor):
  common = _common_dtype(a, b)
  return aten.NAME(torch.to(a, common), torch.to(b, common))
)");
}

std::string integers_as_floats() {
  return for_each({"acos",   "asin",    "atan",  "cos",     "cosh", "erf",        "exp",
                   "expm1",  "log",     "log10", "log1p",   "log2", "reciprocal", "rsqrt",
                   "acosh",  "asinh",   "atanh", "digamma", "erfc", "erfinv",     "exp2",
                   "lgamma", "sigmoid", "sin",   "sinh",    "sqrt", "tan",        "tanh"},
                  "def NAME(x: IntegerTensor):\n  return aten.NAME(torch.to(x, 6))\n") +
         for_each({"ceil", "floor", "round", "trunc"},
                  "def NAME(x: IntegerTensor):\n  return torch.clone(x)\n");
}

}  // namespace

std::string for_each(std::initializer_list<const char*> names, const std::string& pattern) {
  std::string source;
  for (const char* name : names) {
    source += pattern;
    for (std::size_t at = 0; (at = source.find("NAME", at)) != std::string::npos;)
      source.replace(at, 4, name);
  }
  return source;
}

std::vector<Prelude> preludes_for(int version, bool is_from_pytorch_2) {
  std::vector<Prelude> preludes;
  if (version < 4) preludes.push_back({"before_4", before_4});
  if (version < 5) preludes.push_back({"before_5", before_5});
  if (is_from_pytorch_2) {
    const std::string families = changed_upsampling() + changed_pooling() + promoting();
    preludes.push_back({"changed", changed + families + integers_as_floats()});
  }
  preludes.push_back({"added", beyond_c + upsampling() + later_ops()});
  return preludes;
}

}  // namespace treadle::torch::script
