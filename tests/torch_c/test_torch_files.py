""".ot files: round trips, PyTorch at the other end, and damaged archives."""

import ctypes as ct
import pickle
import struct
import zipfile
from pathlib import Path

import numpy as np
import pytest
from torch_client import Failure, Tensor, at, atg, handles, tensor

FIXTURE = Path(__file__).parents[1] / "data/saved.ot"
DTYPES = ["uint8", "int8", "int16", "int32", "int64", "float16", "float32", "float64", "bool"]
Callback = ct.CFUNCTYPE(None, ct.c_char_p, ct.c_void_p)


def texts(names):
    return (ct.c_char_p * len(names))(*(name.encode() for name in names))


def save(path, named):
    at.save_multi(handles(list(named.values()))[0], texts(named), len(named), str(path))


def load(path, *names):
    pointers = (ct.c_void_p * len(names))()
    at.load_multi(pointers, texts(names), len(names), str(path))
    return [Tensor(pointer) for pointer in pointers]


def load_all(path):
    found = {}

    def keep(name, pointer):
        found[name.decode()] = Tensor(pointer)

    at.load_callback(str(path), Callback(keep))
    return found


def samples():
    matrix = tensor([[1.0, 2.0, 3.0], [4.0, 5.0, 6.0]])
    named = {"fc|weight": tensor([0.5, -1.5], requires_grad=True), "matrix": matrix}
    named |= {"its column": atg.select(matrix, 1, 1), 'é "q"\\\n': tensor(7)}
    return named | {"empty": tensor(np.zeros((0, 3), "int16"))}


def described(named):
    return [(k, t.dtype, t.shape, t.tolist(), at.requires_grad(t)) for k, t in named.items()]


@pytest.mark.parametrize("dtype", [*DTYPES, "bfloat16", "complex64"])
def test_a_tensor_survives_a_round_trip(dtype, tmp_path):
    saved = atg.t(tensor([[0, 1, 2], [3, 0, 5]], dtype))
    at.save(saved, str(tmp_path / "t"))
    loaded = at.load(str(tmp_path / "t"))
    assert (loaded.dtype, loaded.tolist()) == (dtype, saved.tolist())


def test_the_stored_format_stays_as_it_is(tmp_path):
    assert described(load_all(FIXTURE)) == described(samples())
    save(tmp_path / FIXTURE.name, samples())
    assert (tmp_path / FIXTURE.name).read_bytes() == FIXTURE.read_bytes()


def test_tensors_that_shared_a_storage_still_do():
    column, matrix = load(FIXTURE, "its column", "matrix")
    atg.zero_(column)
    assert matrix.tolist() == [[1, 0, 3], [4, 0, 6]]


def test_a_lone_view_takes_only_its_own_elements(tmp_path):
    at.save(at.get(tensor(np.ones((1000, 100), "float32")), 3), str(tmp_path / "row.ot"))
    assert zipfile.ZipFile(tmp_path / "row.ot").getinfo("row/data/0").file_size == 400


def test_members_are_aligned_to_64_bytes():
    for member in zipfile.ZipFile(FIXTURE).infolist():
        lengths = struct.unpack_from("<HH", FIXTURE.read_bytes(), member.header_offset + 26)
        assert (member.header_offset + 30 + sum(lengths)) % 64 == 0


def test_loading_in_place_rebinds_all_tensors_or_none():
    weight, number = tensor([9.0], requires_grad=True), tensor(0.0)
    older_view = atg.detach(weight)
    names = texts(["fc|weight", "empty"])
    with pytest.raises(Failure, match="'empty' is saved as Short, and its tensor is Float"):
        at.load_multi_(handles([weight, number])[0], names, 2, str(FIXTURE))
    assert weight.tolist() == [9]
    at.load_multi_(handles([weight])[0], names, 1, str(FIXTURE))
    assert (weight.tolist(), older_view.tolist()) == ([0.5, -1.5], [9])
    at.backward(atg.sum(atg.mul(weight, weight), "float32"), 0, 0)
    assert atg.grad(weight).tolist() == [1, -3]


def test_a_callback_may_load_another_file():
    inner = []

    def visit(name, pointer):
        Tensor(pointer)
        inner.append(list(load_all(FIXTURE)))

    at.load_callback(str(FIXTURE), Callback(visit))
    assert inner == [list(samples())] * len(samples())


def test_pytorch_loads_our_files():
    torch = pytest.importorskip("torch")
    theirs = dict(torch.jit.load(str(FIXTURE)).named_parameters())
    seen = [(k, str(t.dtype)[6:], t.shape, t.tolist(), t.requires_grad) for k, t in theirs.items()]
    assert seen == described(samples())


def test_we_load_pytorchs_modules_and_checkpoints(tmp_path):
    torch = pytest.importorskip("torch")
    model = torch.nn.Sequential(torch.nn.Linear(3, 2), torch.nn.BatchNorm1d(2))
    model.register_parameter("turned", torch.nn.Parameter(torch.randn(4, 3).t()[1:]))
    torch.jit.script(model).save(str(tmp_path / "module.pt"))
    torch.save(model.state_dict(), tmp_path / "state.pt")
    assert list(load_all(tmp_path / "module.pt")) == [name for name, _ in model.named_parameters()]
    state = model.state_dict()
    for file in ("module.pt", "state.pt"):
        loaded = load(tmp_path / file, *state)
        assert [t.tolist() for t in loaded] == [t.tolist() for t in state.values()]


def test_a_failed_save_leaves_the_older_file(tmp_path):
    path = tmp_path / "kept.ot"
    at.save(tensor(1), str(path))
    with pytest.raises(Failure, match="undefined"):
        at.save(at.new_tensor(), str(path))
    with pytest.raises(Failure, match="two tensors have the name 'a'"):
        at.save_multi(handles([number := tensor(2), number])[0], texts("aa"), 2, str(path))
    with pytest.raises(Failure, match="No such file or directory"):
        at.save(tensor(1), str(tmp_path / "missing/t.ot"))
    assert (at.load(str(path)).tolist(), list(tmp_path.iterdir())) == (1, [path])


def test_a_missing_name_or_file_is_reported(tmp_path):
    with pytest.raises(Failure, match="has no tensor named 'bias'"):
        load(FIXTURE, "matrix", "bias")
    with pytest.raises(Failure, match="No such file or directory"):
        at.load(str(tmp_path / "missing.ot"))
    (tmp_path / "page.ot").write_text("<html>Not found</html>")
    with pytest.raises(Failure, match="an HTML or XML page"):
        at.load(str(tmp_path / "page.ot"))


def altered(folder, members):
    """The fixture with other members, all deflated. None leaves one out."""
    source = zipfile.ZipFile(FIXTURE)
    contents = {name: source.read(name) for name in source.namelist()}
    contents |= {f"saved/{name}": data for name, data in members.items()}
    with zipfile.ZipFile(folder / "altered.ot", "w", zipfile.ZIP_DEFLATED) as archive:
        for name, data in contents.items():
            if data is not None:
                archive.writestr(name, data)
    return folder / "altered.ot"


def plain(value):
    return pickle.dumps(value, 2)[2:-1]


def tensor_pickle(offset=0, sizes=(2,), strides=(1,), count=2, key="0", kind=b"Float"):
    storage = b"(" + plain("storage") + b"ctorch\n" + kind + b"Storage\n" + plain(key)
    storage += plain("cpu") + plain(count) + b"tQ"
    window = b"".join(map(plain, (offset, sizes, strides, False, None)))
    return b"\x80\x02ctorch._utils\n_rebuild_tensor_v2\n(" + storage + window + b"tR."


def test_the_pickle_that_the_damaged_ones_start_from_is_sound(tmp_path):
    assert at.load(str(altered(tmp_path, {"data.pkl": tensor_pickle()}))).tolist() == [0.5, -1.5]


# Modules that each hold the one before twice, so that the last has 2**60 names.
SHARED = b"}q\x00" + b"".join(b"}q%c(K\x00h%cK\x01h%cu" % (i + 1, i, i) for i in range(60))
DAMAGED_PICKLES = {
    "reaches beyond the 2 elements": tensor_pickle(offset=1),
    "reaches beyond": tensor_pickle(strides=(2,)),
    "stride": tensor_pickle(strides=(-1,)),
    "strides": tensor_pickle(sizes=(2, 1)),
    "size": tensor_pickle(sizes=(2**62, 2**62), strides=(0, 0)),
    "altered.ot': ": tensor_pickle(sizes=(5,), strides=(2**62,)),
    "should hold 1099511627776 elements": tensor_pickle(count=2**40),
    "no member 'data/9'": tensor_pickle(key="9"),
    "torch.QuadStorage is not supported": tensor_pickle(kind=b"Quad"),
    "calls builtins.print, which is not supported": b"cbuiltins\nprint\n)R.",
    "the class pathlib.Path is not supported": b"cpathlib\nPath\n)\x81.",
    "contains itself": b"]q\x00h\x00a.",
    "nests more than 100 deep": b"]" * 100_000 + b"a" * 99_999 + b".",
    "over 5000000 values": b"(" * 5_000_001,
    "names take over": SHARED + b".",
    "a key of over 10000 bytes": b"}Nq\x00" + b"h\x00\x86q\x00" * 60 + b"Ns.",
    "the limit is 33554432": b" " * (2**25 + 1),
    "is truncated": b"X\xff\xff\xff\xff",
    "a value is missing": b"(\x85.",
    "a mark is missing": b"t.",
    "no value number 3": b"h\x03.",
    "opcode 105": b"ios\nname\n.",
}


@pytest.mark.parametrize("fault", DAMAGED_PICKLES)
def test_a_damaged_pickle_is_refused(fault, tmp_path):
    with pytest.raises(Failure, match=fault):
        at.load(str(altered(tmp_path, {"data.pkl": DAMAGED_PICKLES[fault]})))


@pytest.mark.parametrize(
    ("member", "data", "fault"),
    [
        ("data.pkl", None, "neither data.pkl nor model.json"),
        ("data/0", b"1234", "should hold 2 elements of float32, and has 4 bytes"),
        ("version", b"99\n", "its version is 99"),
        ("byteorder", b"middle", "neither little nor big"),
        ("code/__torch__.py", None, "the class __torch__.Module is not supported"),
        ("code/__torch__.py", "class Module:\n def __setstate__(s):\n  pass\n", "runs no code"),
    ],
)
def test_a_damaged_member_is_refused(member, data, fault, tmp_path):
    with pytest.raises(Failure, match=fault):
        load_all(altered(tmp_path, {member: data}))


def test_a_changed_byte_in_the_file_is_harmless_or_refused(tmp_path):
    whole, expected, refused = FIXTURE.read_bytes(), described(samples()), 0
    for position in range(0, len(whole), 3):
        (tmp_path / "t").write_bytes(whole[:position] + b"\xfe" + whole[position + 1 :])
        try:
            assert described(load_all(tmp_path / "t")) == expected
        except Failure:
            refused += 1
    assert refused > len(whole) // 9


def test_a_pickle_that_is_cut_short_anywhere_is_refused(tmp_path):
    whole = tensor_pickle()
    for length in range(len(whole)):
        with pytest.raises(Failure, match="truncated"):
            at.load(str(altered(tmp_path, {"data.pkl": whole[:length]})))
