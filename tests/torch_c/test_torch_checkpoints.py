"""Checkpoints of torch.save: what torch.load reads with weights_only gives its tensors."""

import collections
import pickle
import zipfile

import numpy as np
import pytest
from test_torch_files import Callback, altered, load, load_all, plain, tensor_pickle
from torch_client import Failure, Tensor, at, atg

torch = pytest.importorskip("torch", minversion="2.8")
pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")

BOTH_FORMS = pytest.mark.parametrize("is_zip", [True, False])
FLOAT8 = ["e4m3fn", "e4m3fnuz", "e5m2", "e5m2fnuz", "e8m0fnu"]


@pytest.fixture
def path(tmp_path):
    return tmp_path / "checkpoint.pt"


def save(value, path, is_zip=True):
    torch.save(value, path, _use_new_zipfile_serialization=is_zip)
    return path


def lists_of(named):
    return {name: tensor.tolist() for name, tensor in named.items()}


def plain_values():
    return [
        *(torch.Size([2, 3]), torch.float16, torch.device("cuda", 1), torch.per_tensor_affine),
        *(collections.Counter([3, 3]), collections.Counter(), {1, 2}, set(), torch.sparse_coo),
        *(b"\xff", bytearray(b"ab"), bytearray(), 1j, 2**127, -(2**70), torch.Tensor),
        {None: 1, (1, ("a", None)): 2, torch.int8: 3, 2**80: 4, 1j: 5},
        torch.ones(2).storage(),
    ]


def training_state():
    model = torch.nn.Linear(2, 1)
    optimizer = torch.optim.Adam(model.parameters())
    scheduler = torch.optim.lr_scheduler.MultiStepLR(optimizer, [3, 5])
    model(torch.ones(2)).backward()
    optimizer.step()
    parts = {"model": model, "optimizer": optimizer, "scheduler": scheduler}
    return {name: part.state_dict() for name, part in parts.items()}


def noted_tensors():
    pairs = torch.tensor([1 + 2j, 3 - 4j])
    marked, parameter = torch.ones(2, requires_grad=True), torch.nn.Parameter(torch.ones(1))
    marked.note = parameter.note = "kept"
    return {
        "conj": pairs.conj(),
        "neg": pairs.clone().conj().imag,
        "marked": marked,
        "own": parameter,
    }


def sparse_tensors():
    matrix = torch.arange(24.0).reshape(4, 6) * (torch.arange(24).reshape(4, 6) % 5 == 1)
    batch = torch.stack([matrix, -matrix.flip(0)])
    return {
        "coo": matrix.to_sparse(),
        "repeated": torch.sparse_coo_tensor([[1, 1]], [2.0, 3.0], (3,)),
        "csr": matrix.to_sparse_csr(),
        "csc": matrix.to_sparse_csc(),
        "bsr": matrix.to_sparse_bsr((2, 3)),
        "bsc": matrix.to_sparse_bsc((2, 3)),
        "batch": batch.to_sparse_csr(),
        "vectors": batch.permute(1, 2, 0).to_sparse_csr(dense_dim=1),
        "empty": torch.zeros(2, 3).to_sparse_csr(),
    }


def quantized_tensors():
    values = torch.arange(6.0).reshape(2, 3)
    named = {
        name: torch.quantize_per_tensor(values, 0.5, 3, getattr(torch, name)).t()
        for name in ("qint8", "quint8", "qint32")
    }
    scales, zero_points = torch.tensor([0.5, 0.25, 2]), torch.tensor([1, 2, 3])
    return named | {"each": torch.quantize_per_channel(values, scales, zero_points, 1, torch.qint8)}


def unreadable_tensors():
    return {
        "meta": torch.nn.Parameter(torch.ones(2, device="meta")),
        "nested": torch.nested.nested_tensor([torch.ones(1), torch.ones(2)]),
        "nibbles": torch.quantize_per_tensor(torch.ones(4), 1.0, 0, torch.quint4x2),
    }


@BOTH_FORMS
def test_plain_values_do_not_keep_the_tensors_from_loading(path, is_zip):
    save({"before": torch.ones(2), "plain": plain_values(), "after": torch.eye(1)}, path, is_zip)
    torch.load(path, weights_only=True)
    assert lists_of(load_all(path)) == {"before": [1, 1], "after": [[1]]}


@BOTH_FORMS
def test_the_state_of_a_training_run_loads(path, is_zip):
    state = training_state()
    expected = {f"model.{name}": tensor for name, tensor in state["model"].items()}
    for number, moments in state["optimizer"]["state"].items():
        expected |= {f"optimizer.state.{number}.{name}": x for name, x in moments.items()}
    assert lists_of(load_all(save(state, path, is_zip))) == lists_of(expected)


def test_tensors_are_named_by_any_key_or_position(path):
    one = torch.tensor(1)
    save([one, {"a": (0, one), (1, None): one, torch.int8: one}], path)
    assert list(load_all(path)) == ["0", "1.a.1", "1.(1, None)", "1.torch.int8"]


@BOTH_FORMS
def test_views_share_their_storage(path, is_zip):
    matrix = torch.arange(6).reshape(2, 3)
    named = {"column": matrix[:, 1], "matrix": matrix, "flags": matrix > 3, "none": torch.ones(0)}
    loaded = load_all(save(named, path, is_zip))
    assert lists_of(loaded) == lists_of(named)
    atg.zero_(loaded["column"])
    assert loaded["matrix"].tolist() == [[0, 0, 2], [3, 0, 5]]


@pytest.mark.parametrize("name", FLOAT8)
def test_eight_bit_floats_become_float32(path, name):
    every = torch.arange(256, dtype=torch.uint8).view(getattr(torch, f"float8_{name}"))
    saved = every.reshape(16, 16).t()
    loaded = at.load(str(save(saved, path)))
    np.testing.assert_array_equal(loaded.numpy(), saved.float().numpy(), strict=True)


@BOTH_FORMS
@pytest.mark.parametrize(
    ("name", "nearest", "values"),
    [
        ("uint16", "int32", [1, 2**16 - 1]),
        ("uint32", "int64", [1, 2**32 - 1]),
        ("uint64", "int64", [1, 2**63 - 1]),
        ("complex32", "complex64", [1 + 2j, -0.5j]),
        ("complex128", "complex64", [1 + 2j, -0.5j]),
    ],
)
def test_other_dtypes_become_the_nearest(path, is_zip, name, nearest, values):
    loaded = at.load(str(save(torch.tensor(values, dtype=getattr(torch, name)), path, is_zip)))
    assert (loaded.dtype, loaded.tolist()) == (nearest, values)


def test_one_storage_may_have_several_dtypes(path):
    codes = torch.tensor([1, 2, 3, 4, 5], dtype=torch.uint8)
    named = {"codes": codes, "pairs": codes[:4].view(torch.uint16)}
    assert lists_of(load_all(save(named, path))) == lists_of(named)


def test_what_is_noted_on_a_tensor_is_applied_or_passed_over(path):
    named = noted_tensors()
    loaded = load_all(save(named, path))
    assert lists_of(loaded) == lists_of(named)
    assert [at.requires_grad(tensor) for tensor in loaded.values()] == [0, 0, 1, 1]


@BOTH_FORMS
def test_sparse_tensors_load_as_coordinates(path, is_zip):
    named = sparse_tensors()
    loaded = load_all(save(named, path, is_zip))
    for name, tensor in named.items():
        assert atg.to_dense(loaded[name]).tolist() == tensor.to_dense().tolist()
    assert atg.indices(loaded["coo"]).tolist() == named["coo"].indices().tolist()


def test_a_sparse_index_out_of_range_is_refused(path):
    save(torch.sparse_coo_tensor([[3]], [1.0], (3,), check_invariants=False), path)
    with pytest.raises(Failure, match="lies outside its sizes"):
        at.load(str(path))


@BOTH_FORMS
def test_quantized_tensors_keep_their_codes(path, is_zip):
    named = quantized_tensors()
    loaded = load_all(save(named, path, is_zip))
    for name, tensor in named.items():
        assert atg.int_repr(loaded[name]).tolist() == tensor.int_repr().tolist()
        assert atg.dequantize(loaded[name]).tolist() == tensor.dequantize().tolist()


def test_a_tensor_that_cannot_be_held_fails_alone(path):
    save(unreadable_tensors() | {"w": torch.ones(1)}, path)
    assert load(path, "w")[0].tolist() == [1]
    for name in unreadable_tensors():
        with pytest.raises(Failure, match=f"'{name}' is a .* tensor.*not supported"):
            load(path, name)
    seen = []
    with pytest.raises(Failure, match="'meta' is a meta tensor"):
        at.load_callback(str(path), Callback(lambda _, pointer: seen.append(Tensor(pointer))))
    assert [tensor.tolist() for tensor in seen] == [[1]]


def test_an_archive_may_have_no_checksums(path):
    torch.serialization.set_crc32_options(False)
    try:
        save(torch.ones(2), path)
    finally:
        torch.serialization.set_crc32_options(True)
    assert at.load(str(path)).tolist() == [1, 1]


@pytest.mark.parametrize("dtype", ["int8", "float16", "int64", "complex64", "complex128"])
def test_an_archive_may_be_big_endian(path, dtype):
    values = np.array([1, -2, 100], dtype)
    with zipfile.ZipFile(save(torch.from_numpy(values), path)) as source:
        members = {name: source.read(name) for name in source.namelist()}
    members |= {"checkpoint/byteorder": "big", "checkpoint/data/0": values.byteswap().tobytes()}
    with zipfile.ZipFile(path, "w") as archive:
        for name, data in members.items():
            archive.writestr(name, data)
    assert at.load(str(path)).tolist() == torch.load(path, weights_only=True).tolist()


def test_python_2_gave_an_ordered_dict_its_items_and_wrote_short_strings(tmp_path):
    pairs = b"]](U\x01w" + tensor_pickle()[2:-1] + b"ea"
    data = b"\x80\x02ccollections\nOrderedDict\n" + pairs + b"\x85R."
    assert lists_of(load_all(altered(tmp_path, {"data.pkl": data}))) == {"w": [0.5, -1.5]}


def stream_with_a_part_of_a_storage():
    """As PyTorch 0.3 wrote the last two of three floats."""
    storage = b"(" + plain("storage") + b"ctorch\nFloatStorage\n"
    storage += b"".join(map(plain, ("key", "cpu", 3, ("part", 1, 2)))) + b"tQ"
    window = b"".join(map(plain, (0, (2,), (1,))))
    value = b"\x80\x02ctorch._utils\n_rebuild_tensor\n(" + storage + window + b"tR."
    head = b"".join(pickle.dumps(x, 2) for x in (0x1950A86A20F9469CFC6C, 1001, {}))
    elements = np.int64(3).tobytes() + np.float32([1, 2, 3]).tobytes()
    return head + value + pickle.dumps(["key"], 2) + elements


def test_a_storage_could_start_within_another(path):
    path.write_bytes(stream_with_a_part_of_a_storage())
    assert at.load(str(path)).tolist() == torch.load(path, weights_only=True).tolist() == [2, 3]


def test_a_stream_that_is_cut_short_anywhere_is_refused(path):
    whole = stream_with_a_part_of_a_storage()
    for length in range(15, len(whole)):
        path.write_bytes(whole[:length])
        with pytest.raises(Failure, match="truncated"):
            at.load(str(path))


@BOTH_FORMS
def test_what_pytorch_would_have_to_run_is_refused(path, is_zip):
    save({"w": torch.ones(1), "steps": range(3)}, path, is_zip)
    with pytest.raises(Failure, match="calls builtins.x?range, which is not supported"):
        load(path, "w")
