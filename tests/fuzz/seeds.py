"""The first inputs of each fuzz target, in the forms that targets.h gives.

`python seeds.py FOLDER` writes them to FOLDER/<target>/. They come from Treadle's own writers,
but for what it only reads: quantized GGUF tensors, and code, which PyTorch adds to if it is there.
"""

import importlib.util
import io
import json
import pickle
import sys
import tempfile
import warnings
import zipfile
from pathlib import Path

TESTS = Path(__file__).resolve().parents[1]
FOLDERS = "support", "python/io", "python/ops", "layer_graph", "torch_c", "../frontends/torch_c"
sys.path += [str(TESTS / name) for name in FOLDERS]

import gguf  # noqa: E402
import numpy as np  # noqa: E402
import torch_client  # noqa: E402
from test_contractions import EQUATIONS  # noqa: E402
from test_gguf import AFFINE, EXPANDED, GRIDS, finish, write_nested_lists, write_parts  # noqa: E402
from test_mlc_files import everything  # noqa: E402

import mlc_support  # noqa: E402
import MLCompute as mlc  # noqa: E402
import treadle.core as mx  # noqa: E402
from general_ops import OPS  # noqa: E402
from support import DTYPES  # noqa: E402
from treadle import nn  # noqa: E402

X = mx.arange(12.0).reshape(3, 4)
ARRAYS = [X.astype(getattr(mx, name)) for name in DTYPES] + [X[0, 0], X[:0], X[None, :, :1]]


def written(path, save, *arguments, **keywords):
    save(path, *arguments, **keywords)
    return path.read_bytes()


def without_length(file):
    end = 8 + int.from_bytes(file[:8], "little")
    return file[8:end] + b"\0" + file[end:]


def joined(members):
    encoded = {name: x.encode() if isinstance(x, str) else x for name, x in members.items()}
    return b"".join(f"\n@@{name}\n".encode() + x for name, x in encoded.items())


def members_of(file):
    with zipfile.ZipFile(io.BytesIO(file)) as archive:
        names = [n for n in archive.namelist() if not n.endswith(("debug_pkl", "serialization_id"))]
        return {name.partition("/")[2]: archive.read(name) for name in names}


def npy(folder):
    for x in ARRAYS:
        file = written(folder / "a.npy", mx.save, x)
        yield from (file, file.replace(b"False", b"True ").replace(b"'<f", b"'>f"))


def zip_(folder):
    for save in (mx.savez, mx.savez_compressed):
        for x in ARRAYS[-5:]:
            yield written(folder / "a.npz", save, a=x, größe=X)
    yield (file := saved_tensors(folder, [[1.0, 2.0]]))
    for member in zipfile.ZipFile(io.BytesIO(file)).infolist():
        file = file.replace(member.CRC.to_bytes(4, "little"), bytes(4))
    yield file


def safetensors(folder):
    for x in ARRAYS:
        yield written(folder / "a.safetensors", mx.save_safetensors, {"a": x, "b": X}, {"é": "\n"})
    for dtype, shape in [("F8_E5M2", [6]), ("F4", [3, 4]), ("F4", [4, 3]), ("F6_E2M3", [2, 4])]:
        header = json.dumps({"a": {"dtype": dtype, "shape": shape, "data_offsets": [0, 6]}})
        yield len(header).to_bytes(8, "little") + header.encode() + bytes(6)


def gguf_(folder):
    metadata = {"general.alignment": mx.array(8), "name": "é", "tokens": ["a", "bc"], "x": X[0]}
    for dtype in (mx.float16, mx.bfloat16, mx.float64, mx.int8):
        yield written(folder / "a.gguf", mx.save_gguf, {"a": X.astype(dtype), "b": X}, metadata)
    for name in [*AFFINE, *EXPANDED.split(), *GRIDS.split()]:
        kind = gguf.GGMLQuantizationType[name]
        blocks = np.ones((2, gguf.GGML_QUANT_SIZES[kind][1]), np.uint8)
        writer = gguf.GGUFWriter(folder / "a.gguf", "a")
        writer.add_tensor("a.weight", blocks, raw_dtype=kind)
        finish(writer)
        yield (folder / "a.gguf").read_bytes()
    yield written(folder / "a.gguf", write_nested_lists)
    yield b"".join(part.read_bytes() for part in write_parts(folder, tensors=3))


def image(x):
    return x.reshape(1, 3, 2, 2)


def wide(x):
    return mx.tile(x, (1, 8))


def heads(x):
    return x[None, None]


def indices(x):
    return (x[0, :2] % 2).astype(mx.uint32)


def positive_definite(x):
    return x @ x.T + mx.eye(3)


# Those with recipes that the general ops do not reach. Each is of two float32 arrays of (3, 4).
FUNCTIONS = [
    lambda x, y: mx.conv_general(image(x), y.reshape(3, 2, 1, 2), 1, 1),
    lambda x, y: mx.grad(lambda w: mx.conv2d(image(x), w).sum())(y.reshape(3, 2, 1, 2)),
    lambda x, y: (nn.MaxPool2d(2, 1, 1)(image(x)), nn.AvgPool2d(2)(image(y))),
    lambda x, y: nn.MaxPool2d(2, 1, 1, dilation=2)(image(x)),
    lambda x, y: (mx.fast.layer_norm(x, y[0], y[1], 1e-5), mx.fast.rms_norm(x, None, 1e-5)),
    lambda x, y: mx.fast.rope(heads(x), 4, traditional=False, base=9.0, scale=1.0, offset=2),
    lambda x, y: mx.fast.scaled_dot_product_attention(
        *map(heads, (x, y, y)), scale=1, mask="causal"
    ),
    lambda x, y: nn.losses.cross_entropy(x[:2], indices(y)),
    lambda x, y: mx.quantized_matmul(wide(x), *mx.quantize(wide(y), 32), group_size=32),
    lambda x, y: mx.dequantize(*mx.quantize(wide(x), mode="mxfp4"), mode="mxfp4"),
    lambda x, y: mx.gather_mm(x[:, None], y[..., None], indices(x), indices(y)),
    lambda x, y: mx.segmented_mm(x, y.T, indices(x)[None]),
    lambda x, y: mx.block_masked_mm(x, y.T, 32, *[x[:1, :1] == 0] * 3),
    lambda x, y: (mx.fft.irfft(mx.fft.rfft(x, 7)), mx.fft.fft2(y), mx.hadamard_transform(x)),
    lambda x, y: (*mx.linalg.qr(x), *mx.linalg.svd(y), mx.linalg.cholesky(positive_definite(x))),
    lambda x, y: mx.linalg.solve(positive_definite(x), y),
    lambda x, y: mx.random.uniform(shape=(2, 3), key=indices(x)),
    lambda x, y: (mx.as_strided(x, (2, 2), (3, 1), 1), mx.depends(x.view(mx.int16), y)),
    lambda x, y: (x.at[indices(y)].add(y[:2]), mx.slice_update(x, y[:1, :2], indices(y), (0, 1))),
    lambda x, y: mx.checkpoint(mx.multiply)(x, y),
]


def function(folder):
    def general(op):
        dtype = mx.float32 if "f" in op.kinds else mx.int32
        return lambda x, y: op.run(*(a.astype(dtype) for a in [x, y, x, y][: op.arity]))

    for call in FUNCTIONS + [general(op) for op in OPS if op.traceable]:
        yield without_length(written(folder / "a.mlxfn", mx.export_function, call, X, X))


def graph(folder):
    def saved(made):
        assert made.writeToFile_(folder / "a.safetensors")
        return without_length((folder / "a.safetensors").read_bytes())

    for optimizer in (mlc_support.sgd(), mlc_support.adam()):
        regression = mlc_support.Regression(optimizer)
        regression.step()
        yield saved(regression.trainer)
    whole = everything()
    for layer in whole.layers():
        descriptors = [source.descriptor() for source in whole.sourceTensorsForLayer_(layer)]
        sources = [mlc.MLCTensor.tensorWithDescriptor_(each) for each in descriptors]
        alone = mlc.MLCGraph()
        alone.nodeWithLayer_sources_(layer, sources)
        yield saved(mlc_support.inference(alone, {str(i): x for i, x in enumerate(sources)}))


def saved_tensors(folder, values, dtype=None):
    torch_client.at.save(torch_client.tensor(values, dtype), str(folder / "a.ot"))
    return (folder / "a.ot").read_bytes()


def pytorch():
    return importlib.import_module("torch") if importlib.util.find_spec("torch") else None


def pickle_(folder):
    for values, dtype in [([[1, 2, 3]], "float32"), (1, "int64"), ([], "uint8"), ([1], "bool")]:
        members = members_of(saved_tensors(folder, values, dtype))
        yield joined(members)
    plain = {"a": [1, 300, 2**31 - 1, 2**40, 0.5, None, True], "b": ((), (1,), (1, 2, 3, 4), {})}
    yield joined({"version": "3", "data.pkl": pickle.dumps(plain, 2)})
    if torch := pytorch():
        state = torch.nn.BatchNorm1d(2).state_dict(keep_vars=True) | {"t": torch.eye(3)[1:].t()}
        yield from checkpoints(folder / "a.pt", torch, state)


def checkpoints(path, torch, state):
    tests = importlib.import_module("test_torch_checkpoints")
    names = ["uint16", "uint32", "complex32", "complex128", "float8_e5m2", "float8_e4m3fn"]
    tensors = [torch.ones(2, 2).to(getattr(torch, name)) for name in names]
    for value in [state, *tensors]:
        yield joined(members_of(tests.save(value, path).read_bytes()) | {"byteorder": "big"})
    for make in (tests.noted_tensors, tests.sparse_tensors, tests.quantized_tensors):
        tensors += make().values()
    for value in [state, tests.training_state(), tests.plain_values(), *tensors]:
        yield joined(members_of(tests.save(value, path).read_bytes()))
        yield tests.save(value, path, is_zip=False).read_bytes()
    yield tests.stream_with_a_part_of_a_storage()


BODIES = [
    "return torch.add(x, CONSTANTS.c0, alpha=2)",
    "a, b = torch.chunk(x, 2, -1)\nreturn torch.mul(torch.cat([b, a], 2), self.weight)",
    "if torch.gt(torch.dim(x), 1) and bool(1):\n  y = torch.sum(x, [0])\nelse:\n  y = x\nreturn y",
    "d = {'a': [1.5, -2e3]}\nreturn torch.full([torch.len(d)], d['a'][0])",
    "for i in range(3):\n  while False:\n    break\n  x = annotate(Optional[Tensor], x)\nreturn x",
]


def torchscript(folder):
    main = {
        "parameters": [{"name": "weight", "tensorId": "0"}],
        "torchscriptArena": {"key": "m.py"},
    }
    stored = {"data": {"key": "0"}, "dims": ["1"], "strides": ["1"]}
    legacy = {"model.json": json.dumps({"mainModule": main, "tensors": [stored]}), "0": "\0\0\0@"}
    for body in BODIES:
        source = "def forward(self, x: Tensor) -> Tensor:\n  " + body.replace("\n", "\n  ") + "\n"
        yield joined(legacy | {"m.py": source})
    if torch := pytorch():
        tests = importlib.import_module("test_torch_script")
        names = ["Shapes", "Loops", "Collections", "Optionals", "Numbers", "Stateful"]
        modules = [torch.jit.script(getattr(tests.models, name)()) for name in names]
        modules += map(tests.module_of, tests.EXPRESSIONS + tests.LATER_EXPRESSIONS)
        for module in modules:
            yield joined(members_of(written(folder / "a.pt", module.save)))


def einsum(_):
    yield from (equation.encode() for equation, _ in EQUATIONS)
    yield b"ij,jk->ik\nif,jz"


MAKERS = [safetensors, npy, zip_, gguf_, pickle_, torchscript, function, graph, einsum]


def write_seeds(maker, folder):
    folder.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory() as scratch, warnings.catch_warnings():
        warnings.simplefilter("ignore", UserWarning)  # PyTorch calls much of what it saves new.
        for number, seed in enumerate(maker(Path(scratch))):
            (folder / f"seed-{number}").write_bytes(seed)


if __name__ == "__main__":
    for each in MAKERS:
        write_seeds(each, Path(sys.argv[1], each.__name__.rstrip("_")))
