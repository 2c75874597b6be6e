"""TorchScript modules, saved by the PyTorch that runs the tests, give its results."""

import ctypes as ct
import json
import pickle
import zipfile

import numpy as np
import pytest
from torch_client import Failure, Handle, at, atg, ati, atm, handles, peak_memory_of, tensor

torch = pytest.importorskip("torch")
import script_models as models  # noqa: E402

F = torch.nn.functional

pytestmark = pytest.mark.filterwarnings("ignore")
needs_pytorch_2 = pytest.mark.skipif(torch.__version__.startswith("1."), reason="a later op")


def boxed(value):
    if isinstance(value, tuple):
        items = [boxed(item) for item in value]
        return ati.tuple(*handles(items))
    if isinstance(value, torch.Tensor):
        return ati.tensor(tensor(value.numpy()))
    makers = {bool: ati.bool, int: ati.int, float: ati.double, str: ati.string}
    return ati.none() if value is None else makers[type(value)](value)


def unboxed(value):
    if ati.tag(value) == 5:
        pointers = (ct.c_void_p * ati.tuple_length(value))()
        ati.to_tuple(value, pointers, len(pointers))
        return tuple(unboxed(Handle(pointer, "ivalue")) for pointer in pointers)
    readers = {0: lambda _: None, 1: ati.to_tensor, 2: ati.to_double, 3: ati.to_int}
    readers |= {4: lambda truth: bool(ati.to_bool(truth)), 9: ati.to_string}
    return readers[ati.tag(value)](value)


def forward(module, *arguments):
    values = [boxed(argument) for argument in arguments]
    return unboxed(atm.forward_(module, *handles(values)))


def assert_same(ours, theirs):
    if isinstance(theirs, tuple):
        assert len(ours) == len(theirs)
        for pair in zip(ours, theirs):
            assert_same(*pair)
    elif isinstance(theirs, torch.Tensor):
        expected = theirs.detach().numpy()
        assert (ours.dtype, ours.shape) == (expected.dtype.name, expected.shape)
        np.testing.assert_allclose(ours.numpy(), expected, rtol=1e-5, atol=1e-5)
    else:
        assert (type(ours), ours) == (type(theirs), theirs)


@pytest.fixture
def loaded(tmp_path):
    torch.manual_seed(0)

    def load(scripted):
        scripted.save(str(tmp_path / "model.pt"))
        return atm.load(str(tmp_path / "model.pt"))

    return load


def check(loaded, scripted, *calls):
    module = loaded(scripted)
    for arguments in calls:
        assert_same(forward(module, *arguments), scripted(*arguments))


def test_a_traced_resnet_18_gives_the_same_logits(loaded):
    model, images = models.resnet18(), torch.randn(2, 3, 224, 224)
    module = loaded(torch.jit.trace(model, images[:1, :, :32, :32], check_trace=False))
    logits = atm.forward(module, *handles([ours := tensor(images.numpy())]))
    np.testing.assert_allclose(logits.numpy(), model(images).detach().numpy(), rtol=0, atol=1e-4)
    assert ours.tolist()[0][0][0] == images[0, 0, 0].tolist()


NETWORKS = {
    "resnet": (lambda: models.resnet18(2), lambda: torch.randn(2, 3, 32, 32)),
    "text": (models.Text, lambda: torch.randint(11, (3, 2))),
    "transformer": (models.Transformer, lambda: torch.randn(3, 2, 8)),
    "images": (models.Images, lambda: torch.randn(2, 4, 8, 8)),
    "shapes": (models.Shapes, lambda: torch.randn(3, 8)),
}


@pytest.mark.parametrize("is_traced", [True, False], ids=["traced", "scripted"])
@pytest.mark.parametrize("name", NETWORKS)
def test_networks(name, is_traced, loaded):
    make, sample = NETWORKS[name]
    model = make().eval()
    saved = (
        torch.jit.trace(model, sample(), check_trace=False)
        if is_traced
        else torch.jit.script(model)
    )
    check(loaded, saved, [sample()])


@needs_pytorch_2
@pytest.mark.parametrize("norm_first", [False, True])
def test_the_fused_ops_of_transformers(norm_first, loaded):
    layer = torch.nn.TransformerEncoderLayer(8, 2, 16, batch_first=True, norm_first=norm_first)
    x, padding = torch.randn(2, 3, 8), torch.tensor([[False, False, True], [False] * 3])
    layer.requires_grad_(False).eval()
    check(loaded, torch.jit.script(layer), [x], [x, None, padding])
    check(loaded, torch.jit.trace(layer, x, check_trace=False), [x])


@needs_pytorch_2
@pytest.mark.parametrize("average", [False, True])
def test_the_weights_of_fused_attention(average, loaded):
    weights = "x.new_ones([12, 4]).tril() / 3, x.flatten()[:12], x[:, 1:].flatten(0, 1), x[0, 0]"
    options = f"n[:, :, 0] > 2, True, {average}, 1"
    call = f"torch._native_multi_head_attention(x, x, x, 4, 2, {weights}, {options})"
    x = torch.randn(2, 3, 4)
    check(loaded, module_of(call), [x, torch.tensor([[0, 3, 0], [0, 0, 0]])[..., None]])


def test_loops_and_branches(loaded):
    x = torch.rand(2, 3)
    check(loaded, torch.jit.script(models.Loops()), *([x, steps] for steps in (-1, 2, 6, 20)))


def test_lists_dicts_and_strings(loaded):
    check(loaded, torch.jit.script(models.Collections()), [torch.randn(2, 4)])


def test_numbers(loaded):
    calls = [(7, 2.5, "two"), (-7, -3.25, "a word"), (0, 0.5, "x")]
    check(loaded, torch.jit.script(models.Numbers()), *calls)


def test_optionals_defaults_and_exceptions(loaded):
    scripted, x = torch.jit.script(models.Optionals()), torch.randn(3)
    check(loaded, scripted, [x], [x, x], [x, None, (2, 1.5)])
    module = loaded(scripted)
    with pytest.raises(Failure, match=r"the scale is negative, in \S+Optionals.forward at line"):
        forward(module, x, None, (-1, 1.0))
    with pytest.raises(Failure, match=r"'pair' must be Optional\[Tuple\[int, float\]\], got tuple"):
        forward(module, x, None, (1, 1))
    with pytest.raises(Failure, match="lacks its argument 'x'"):
        forward(module)
    with pytest.raises(Failure, match="at most 3 arguments, got 4"):
        forward(module, x, None, None, None)
    with pytest.raises(Failure, match="forward returned tuple, not a tensor"):
        atm.forward(module, *handles([ours := tensor([1.0])]))
    assert ours.tolist() == [1]


def test_classes_enums_and_state(loaded):
    scripted = torch.jit.script(models.Stateful())
    module = loaded(scripted)
    for x in torch.randn(3, 2):
        assert_same(forward(module, x), scripted(x))
    with pytest.raises(Failure, match=r"add_: .*, in \S+Stateful.forward"):
        forward(module, torch.randn(5))
    assert at.grad_set_enabled(1) == 1


def test_gradients_flow_through_a_module(loaded):
    model, x = torch.nn.Linear(3, 1), tensor([[1.0, 2.0, 3.0]], requires_grad=True)
    at.backward(atm.forward(loaded(torch.jit.script(model)), *handles([x])), 0, 0)
    assert_same(atg.grad(x), model.weight)


def module_of(expression):
    class Expression(torch.jit.ScriptModule):
        def __init__(self):
            super().__init__()
            self.define(f"def forward(self, x, n):\n  return {expression}\n")

    return Expression()


# Each is of a float tensor x and an integer tensor n, both of sizes (2, 3, 4).
EXPRESSIONS = [
    "n // 2, n / 2, x // 0.75, torch.full([2], 3.0)",
    "x.stride(1), x.is_contiguous(), x.numel(), len(x), x.is_cuda, x[0, 0, 0].item()",
    "torch.equal(x, x), torch.equal(x, x[0]), torch.allclose(x, x + 1e-9), x.cpu()",
    "torch.tensor([[1.5], [2.0]]), torch.tensor([True]), torch.as_tensor(3), n.to(x.device)",
    "F.interpolate(x, scale_factor=1.5), F.interpolate(x, [7], None, 'linear', True)",
    "str(sorted([3, 1, 2])), 'a,b'.split(',')[1].upper(), [1, 2].index(2), divmod(-7, 2)",
]
LATER_EXPRESSIONS = [
    "F.cross_entropy(x, n[:, 0] % 3, reduction='none'), F.nll_loss(x[0], n[0, :, 0] % 4)",
    "F.cross_entropy(x[0, 0], n[0, 0, 0] % 4), F.huber_loss(x, x * 2, delta=0.5)",
    "F.embedding_bag(n[0] % 3, x[0]), torch.pixel_unshuffle(x[:, 1:], 2), torch.rms_norm(x, [4])",
    "torch.conv1d(x[0], x, None, [1], [1], [1])",
    "sum([1, 2]), str([1, 2, 3][::-1]), 'text'[-2::-2]",
    "torch.div(n, -2, rounding_mode='floor'), torch.div(x, 0.3, rounding_mode='trunc')",
    "n.exp(), n.floor(), n % 2.5, n.clamp(0.5), n.all(), n.any(1), x.clamp(x * 0, x * 0 + 1)",
    "torch.where(n > 0, x, 0), torch.where(n > 0, 1.5, n), torch.where(n > 0, 1, 2)",
    "x.var(correction=0), x.std([1], correction=2, keepdim=True), x.sum(None), x.mean(None, True)",
    "x.mT, x.tile([2]), x.swapaxes(0, 1), torch.concat([x, x]), x[:1, :1].squeeze([0, -2])",
    "x.new_ones([2]), x.split([1, 1])[1], x.log().nan_to_num(1.0, 2.0, 3.0)",
    "F.gelu(x, approximate='tanh'), F.mish(x), x[0].broadcast_to([2, 3, 4])",
    "torch.rms_norm(x, [4], x[0, 0], 1e-5), torch.linalg.vector_norm(x, 1)",
    "F.pad(x, [1, 2], 'circular'), F.pad(x, [1, 2], 'replicate')",
    "torch.conv1d(x, x, None, [1], 'same', [1]), x.index_select(0, (n[0, 0] % 2).int())",
    "F.scaled_dot_product_attention(x, x, x, n[:, :, :3] > 0, scale=0.3)",
    "x.diff(), n.diff(2, 1), x.diff(1, 0, x, x[:1]), (n > 0).diff(), x.diff(5), x.diff(0)",
    "(x / n).nan_to_num(), (x.log() / n).double().nan_to_num(neginf=1.0), n.nan_to_num()",
    "x.log().nan_to_num_(float('inf')), (x / n).half().nan_to_num(), x.log().nanmean(1)",
    "torch.isin(n, n[0, 0]), torch.isin(n, 2, invert=True), torch.isin(1.0, n)",
    "torch.isin(x.log(), x[0].log()), torch.isin(n, x[:0]), torch.isin(x.round().mT, n[0, 0])",
    "x.tensor_split(3, 2)[0], x.tensor_split(5, 1)[4], x.tensor_split([1, -1, 9], -1)[1]",
    "x.tensor_split(torch.tensor([3, 1]), 2)[2], x.tensor_split(torch.tensor(2))[1]",
    "x.hsplit(3)[1], x.vsplit([1])[1], x.dsplit(2)[0], x.mT.ravel(), x.moveaxis(0, 2)",
    "n.count_nonzero(), n.count_nonzero(1), x.count_nonzero([0, -1]), n.argwhere()",
    "torch.meshgrid([x[0, 0], x[0, :, 0], x[:, 0, 0]], indexing='xy')[1]",
    "torch.meshgrid([n[0, 0], n[0, :, 0]], indexing='ij')[0], torch.column_stack([x[1]])",
    "n.clamp_min(0.5), n.clamp_max(-0.5), n.clip(0.5), n.clamp_min(1), n.clamp_min(x), x.clip(n)",
    "F.cosine_similarity(x * 1e-5, x.flip(0) * 1e-5), F.cosine_similarity(x * 1e-9, x[:, :1], 1)",
    "F.pairwise_distance(x, x.flip(0)), torch.linalg.cross(x, x[:1].flip(2), dim=1)",
    "x.log().fmax(n), x.fmin(x.flip(0).log()), n.xlogy(n), x.round(decimals=1), n.any([0, 2])",
    "torch.var_mean(x, [1], correction=0), x.aminmax(dim=1), n.all([1], True)",
    "n.sort(stable=True, dim=1), n.argsort(stable=True), x.take_along_dim(n[:1].abs() % 3, 1)",
    "n.int() | n, (n > 0) & n, n.int().gcd(n), x.logaddexp(x.double()), n.abs().lgamma()",
    "x.log().angle(), n.angle(), (x * 0).signbit(), n.signbit(), n[0].int().trace()",
    "x.log().median(), x.median(), x.log().median(2), n.median(1)[0]",
    "F.cross_entropy(x[0], n[0, :, 0] * 0 - 100), torch.linalg.inv(x[0, :, 1:] + 9 * torch.eye(3))",
    "torch.max_pool2d(x, [1], [2], [0], [1], True), torch.avg_pool1d(x, [1], [2], [0], True)",
    "F.gelu(x, approximate='none'), torch.rms_norm(x, [3, 4], x[0]), torch.rms_norm(x * 0, [4])",
]


@pytest.mark.parametrize(
    "expression", EXPRESSIONS + [pytest.param(e, marks=needs_pytorch_2) for e in LATER_EXPRESSIONS]
)
def test_ops_beyond_the_c_functions(expression, loaded):
    x = torch.randn(2, 3, 4)
    check(loaded, module_of(expression), [x, (x * 4).long()])


RESIZINGS = [
    *((rank, {"mode": mode}) for rank in (1, 2, 3) for mode in ("nearest", "nearest-exact")),
    *((rank, {"mode": mode}) for rank, mode in enumerate(("linear", "bilinear", "trilinear"), 1)),
    (2, {"mode": "bicubic"}),
    (2, {"mode": "bicubic", "align_corners": True}),
    (2, {"mode": "bilinear", "antialias": True}),
    (2, {"mode": "bicubic", "antialias": True}),
]


@needs_pytorch_2
@pytest.mark.parametrize(("rank", "options"), RESIZINGS, ids=str)
def test_resizing_follows_the_pytorch_that_saved_it(rank, options, loaded):
    def resized(x):
        by_scale = [F.interpolate(x, None, scale, **options) for scale in (0.3, 0.6, 1.1, 2.1)]
        return (*by_scale, *(F.interpolate(x, size, **options) for size in (1, 3, 7, 12)))

    for last in (8, 130):
        x = torch.randn(1, 2, *[5, 7, last][-rank:])
        if "nearest" not in options["mode"]:  # PyTorch reckons positions in the input's dtype.
            x = x.double()
        check(loaded, torch.jit.trace(resized, x, check_trace=False), [x])


def attention_module(arguments):
    class Attention(torch.jit.ScriptModule):
        def __init__(self):
            super().__init__()
            call = f"F.scaled_dot_product_attention(q, k, v, {arguments})"
            self.define(f"def forward(self, q, k, v, mask):\n  return {call}\n")

    return Attention()


# The sizes of the query, the key, the value and the mask, and the other arguments.
ATTENTIONS = [
    ((3, 4), (5, 4), (5, 2), (3, 5), "mask"),
    ((2, 3, 4), (2, 5, 4), (2, 5, 2), (1,), "is_causal=True"),
    ((2, 2, 5, 4), (2, 2, 3, 4), (2, 2, 3, 4), (1,), "is_causal=True, scale=0.7"),
    ((2, 2, 3, 4), (2, 2, 3, 4), (2, 2, 3, 4), (3, 3), "mask, is_causal=True"),
    ((2, 1, 3, 4), (1, 3, 5, 4), (5, 2), (2, 1, 1, 5), "mask > 0"),
    ((2, 3, 2, 3, 4), (3, 1, 5, 4), (2, 1, 2, 5, 4), (3, 1, 3, 5), "mask"),
    ((2, 6, 3, 4), (2, 2, 5, 4), (2, 3, 5, 4), (6, 3, 5), "mask, enable_gqa=True"),
    ((2, 4, 3, 4), (2, 2, 5, 4), (2, 2, 5, 4), (1,), "None, 0.4, True, enable_gqa=True"),
]


@needs_pytorch_2
@pytest.mark.parametrize("case", ATTENTIONS, ids=str)
def test_attention_and_its_gradients(case, loaded):
    scripted = attention_module(case[-1])
    module = loaded(scripted)
    *theirs, mask = (torch.randn(sizes) for sizes in case[:-1])
    ours = [tensor(x.numpy(), requires_grad=True) for x in theirs]
    at.manual_seed(1)
    result = atm.forward(module, *handles(inputs := [*ours, tensor(mask.numpy())]))
    torch.manual_seed(1)
    expected = scripted(*(x.requires_grad_() for x in theirs), mask)
    assert_same(result, expected)
    at.backward(atg.sum(atg.sin(result), "float32"), 0, 0)
    expected.sin().sum().backward()
    for given, reference in zip(inputs, theirs):
        assert_same(atg.grad(given), reference.grad)


@needs_pytorch_2
def test_attention_refuses_heads_that_do_not_match(loaded):
    q, k = torch.ones(4, 3, 2), torch.ones(2, 3, 2)
    with pytest.raises(Failure, match="the heads do not match"):
        forward(loaded(attention_module("None")), q, k, k, q)


@needs_pytorch_2
@pytest.mark.parametrize("arguments", ["None", "is_causal=True", "mask > 0"])
def test_attention_over_8192_positions_takes_memory_linear_in_the_length(arguments, loaded):
    scripted = attention_module(arguments)
    module = loaded(scripted)

    def peak_at(length):
        x, mask = torch.randn(1, 1, length, 16), torch.randn(1, length)
        expected = scripted(x, x, x, mask)
        ours, our_mask = tensor(x.numpy(), requires_grad=True), tensor(mask.numpy())

        def forward_and_backward():
            result = atm.forward(module, *handles([ours, ours, ours, our_mask]))
            assert_same(result, expected)
            at.backward(atg.sum(result, "float32"), 0, 0)

        return peak_memory_of(forward_and_backward)

    half, whole = peak_at(4096), peak_at(8192)
    assert 8192 * 16 * 4 <= whole <= 2.5 * half
    assert whole < 8192 * 8192 * 4 / 16  # A sixteenth of the scores.


def test_lists_and_dicts_have_their_tags(loaded):
    x = boxed(torch.ones(1))
    tags = {"[1]": 6, "[1.0]": 7, "[True]": 8, "[x]": 10, "['a']": 12, "{'a': x}": 13}
    for expression, tag in tags.items():
        assert ati.tag(atm.forward_(loaded(module_of(expression)), *handles([x, x]))) == tag


def legacy(folder, body):
    """A module in the legacy layout, with a submodule, a constant and attributes."""
    stored = {"dataType": "FLOAT", "data": {"key": "tensors/0"}, "device": "cpu"}
    tensors = [stored | {"offset": "1"}, stored | {"dims": ["2"], "strides": ["2"]}]
    inner = {"name": "0", "parameters": [{"name": "weight", "tensorId": "1"}]}
    inner["torchscriptArena"] = {"key": "code/inner.py"}
    main = {"name": "m", "submodules": [inner], "torchscriptArena": {"key": "code/m.py"}}
    main["attributes"] = [{"name": "steps", "type": "int", "id": "1"}]
    model = {"protoVersion": "3", "mainModule": main, "tensors": tensors}
    methods = {
        "m": "def forward(self, x: Tensor) -> Tensor:\n  " + body.replace("\n", "\n  "),
        "inner": "def forward(self, x: Tensor) -> Tensor:\n  return torch.mul(x, self.weight)",
    }
    with zipfile.ZipFile(folder / "m.pt", "w") as archive:
        archive.writestr("m/version", "1\n")
        archive.writestr("m/model.json", json.dumps(model))
        archive.writestr("m/attributes.pkl", pickle.dumps([None, 3], 2))
        archive.writestr("m/tensors/0", np.array([2, 10, 3], "float32").tobytes())
        for name, source in methods.items():
            archive.writestr(f"m/code/{name}.py", f"op_version_set = 0\n{source}\n")
    return atm.load(str(folder / "m.pt"))


def test_the_legacy_layout(tmp_path):
    body = """for i in range(self.steps):
  if bool(i):
    x = getattr(self, "0").forward(x)
  else:
    x = torch.add(x, CONSTANTS.c0, alpha=2)
return (x, torch.div(torch.to(x, 4, False, False), -8), torch.full([1], 2))"""
    x = torch.tensor([1.0, 2.0])
    expected = (torch.tensor([84.0, 198.0]), torch.tensor([-10, -24]), torch.tensor([2.0]))
    assert_same(forward(legacy(tmp_path, body), x), expected)


def test_an_unsupported_op_is_named_at_load_time_even_in_a_branch(loaded):
    with pytest.raises(Failure, match=r"the op torch._nnz is not supported"):
        loaded(module_of("x if x.dim() > 0 else x + x._nnz()"))


UNSUPPORTED = {
    "return torch.frobnicate(x)": r"the op torch.frobnicate is not supported, in \S+ at line 3",
    "return ops.vision.nms(x)": "the op ops.vision.nms is not",
    "return torch.relu(x, 1, mode='a')": r"the op torch.relu\(_, 1, mode=a\) is not",
    "return torch.cudnn_grid_sampler(x, x)": "the op torch.cudnn_grid_sampler is not",
    "return fork(x)": "the op fork is not",
    "return self.missing(x)": "the method missing is not",
    "return y": "the name y is not",
    "return CONSTANTS.c2": "the name CONSTANTS.c2 is not",
    "try:\n  pass": "'try' is not supported at line 3",
    "return [i for i in x]": "'for' is not",
    "return 1j": "'1j' is not",
    "return 'open": "a string does not end",
    "return (x": "is not supported at line",
    "if x:\n    pass\n  pass": "the indentation is uneven",
    "return " + "(" * 10_000: "nests more than 200 deep",
    "return " + "x" * 1001: "a name has over 1000 bytes",
    "," * 5_000_000: "over 5000000 tokens",
    "return x" + ".a" * 10_000: "nests more than 200 deep",
}


@pytest.mark.parametrize("body", UNSUPPORTED, ids=lambda body: body[:30])
def test_unsupported_code_is_named_at_load_time(body, tmp_path):
    with pytest.raises(Failure, match=UNSUPPORTED[body]):
        legacy(tmp_path, body)


FAILING = {
    "return self.forward(x)": "nest more than 600 deep",
    "return [1][1]": "index 1 is out of range",
    "return torch.mul([1, 2], 1000000000000)": "2000000000000 items does not fit in memory",
    'return torch.mul("ab", 100000000000000)': "does not fit in memory",
    'return torch.join(torch.mul("a", 100000000), torch.mul([""], 1000000))': "does not fit in",
    "return {'a': 1}['b']": "KeyError: b",
    "return torch.floordiv(1, 0)": "divided by zero",
    "return int(float('nan'))": "cannot be converted to an int",
    "a, b = (x,)": "cannot unpack 1 values into 2",
    "return self.bias": "has no attribute 'bias'",
    "return torch.relu(self)": r"no overload of relu takes \(object\)",
    "return torch.mm(x, x)": "mm: both tensors must be matrices",
    "return torch.tensor([[1], [2, 3]])": "do not make a tensor",
    "a = []\nfor i in range(100000):\n  a = torch.append([], a)\nreturn str(a)": "100 deep",
}


@pytest.mark.parametrize("body", FAILING, ids=lambda body: body[:30])
def test_a_fault_at_run_time_is_an_error(body, tmp_path):
    module = legacy(tmp_path, body)
    with pytest.raises(Failure, match=FAILING[body]):
        forward(module, torch.ones(2))


def test_a_file_of_tensors_has_no_forward(tmp_path):
    at.save(tensor(1), str(tmp_path / "t.ot"))
    with pytest.raises(Failure, match="no method 'forward'"):
        forward(atm.load(str(tmp_path / "t.ot")))
    torch.save({"a": torch.ones(1)}, tmp_path / "state.pt")
    with pytest.raises(Failure, match="no TorchScript module"):
        atm.load(str(tmp_path / "state.pt"))
    with pytest.raises(Failure, match="a handle is NULL"):
        atm.forward(None, None, 0)
