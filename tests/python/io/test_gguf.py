"""Reading and writing GGUF, with the gguf package as the other party."""

import io
import struct

import gguf
import numpy as np
import pytest

import treadle.core as mx
from support import check, labelled, sample, to_mx

Type = gguf.GGMLQuantizationType
PLAIN = ["float16", "float32", "float64", "int8", "int16", "int32", "int64"]
AFFINE = {"Q4_0": 4, "Q4_1": 4, "Q8_0": 8}
EXPANDED = "Q5_0 Q5_1 Q2_K Q3_K Q4_K Q5_K Q6_K IQ4_NL IQ4_XS TQ1_0 TQ2_0 MXFP4 NVFP4"
GRIDS = "IQ1_S IQ1_M IQ2_XXS IQ2_XS IQ2_S IQ3_XXS IQ3_S"


@pytest.fixture
def path(tmp_path):
    return tmp_path / "model.gguf"


def finish(writer):
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


def write_random_blocks(path, kind, name="layer.weight", rows=40):
    """Gives the values that the blocks stand for, among which are infinities and NaN."""
    elements, size = gguf.GGML_QUANT_SIZES[kind]
    blocks = np.random.default_rng(kind).integers(0, 256, (rows, 512 // elements * size), np.uint8)
    writer = gguf.GGUFWriter(path, "test")
    writer.add_tensor(name, blocks, raw_dtype=kind)
    finish(writer)
    with np.errstate(all="ignore"):
        return gguf.dequantize(blocks, kind)


@pytest.mark.parametrize("order", list(gguf.GGUFEndian))
def test_reads_what_the_package_writes(path, order):
    arrays = {name: sample(2, 3, 5, low=-99, high=99, dtype=name) for name in PLAIN}
    writer = gguf.GGUFWriter(path, "test", endianess=order)
    writer.add_custom_alignment(256)
    writer.add_uint64("count", 2**63)
    writer.add_float64("rate", 0.1)
    writer.add_bool("flag", True)
    writer.add_array("scores", [0.5, -2.0])
    writer.add_array("tokens", ["a", "", "織"] * 9000)
    for name, x in arrays.items():
        writer.add_tensor(name, x.copy())
    finish(writer)
    loaded, metadata = mx.load(path, return_metadata=True)
    for name, x in arrays.items():
        check(loaded[name], x, dtype=getattr(mx, name))
    check(metadata["count"], 2**63, dtype=mx.uint64)
    check(metadata["rate"], 0.1, dtype=mx.float64)
    check(metadata["flag"], True, dtype=mx.bool_)
    check(metadata["scores"], [0.5, -2], dtype=mx.float32)
    assert metadata["tokens"] == ["a", "", "織"] * 9000
    assert metadata["general.architecture"] == "test"


def test_the_package_reads_what_is_written(path):
    arrays = {name: sample(3, 5, low=-99, high=99, dtype=name).T for name in PLAIN}
    metadata = {"general.alignment": mx.array(64), "name": "織", "tokens": ["a", "bc"]}
    metadata |= {"ids": mx.array([3, 1, 2], mx.int16)[::-1], "rate": mx.array(0.5)}
    mx.save_gguf(path, {name: to_mx(x.T).T for name, x in arrays.items()}, metadata)
    reader = gguf.GGUFReader(path)
    assert sorted(tensor.name for tensor in reader.tensors) == sorted(arrays)
    for tensor in reader.tensors:
        np.testing.assert_array_equal(tensor.data, arrays[tensor.name], strict=True)
        assert tensor.data_offset % 64 == 0
    values = [reader.fields[key].contents() for key in metadata]
    assert values == [64, "織", ["a", "bc"], [2, 1, 3], 0.5]


def test_rare_arrays_and_text_return(path):
    arrays = {"wide": mx.array([3e30], mx.bfloat16), "one": mx.array(2), "none": mx.zeros((0, 2))}
    mx.save_gguf(path, arrays, {"pieces": ["\udcff"], "nothing": [], "no numbers": mx.zeros(0)})
    loaded, metadata = mx.load(path, return_metadata=True)
    for name, x in arrays.items():
        assert (loaded[name].dtype, loaded[name].shape) == (x.dtype, x.shape)
        assert loaded[name].tolist() == x.tolist()
    assert (metadata["pieces"], metadata["nothing"]) == (["\udcff"], [])
    assert metadata["no numbers"].shape == (0,)


@pytest.mark.parametrize("name", EXPANDED.split())
def test_blocks_become_float16(path, name):
    expected = write_random_blocks(path, Type[name], rows=800 if name == "Q6_K" else 40)
    with np.errstate(all="ignore"):
        check(mx.load(path)["layer.weight"], expected.astype(np.float16), dtype=mx.float16)


@pytest.mark.parametrize("name", GRIDS.split())
def test_points_of_a_grid_become_float16(path, name):
    """So many blocks name each point of the largest grid about 25 times."""
    expected = write_random_blocks(path, Type[name], rows=800)
    with np.errstate(all="ignore"):
        check(mx.load(path)["layer.weight"], expected.astype(np.float16), dtype=mx.float16)


@pytest.mark.parametrize("name", AFFINE)
@pytest.mark.parametrize("tensor", ["layer.weight", "layer"])
def test_simple_blocks_stay_quantized(path, name, tensor):
    blocks = gguf.quantize(sample(2, 3, 64), Type[name])
    writer = gguf.GGUFWriter(path, "test")
    writer.add_tensor(tensor, blocks, raw_dtype=Type[name])
    finish(writer)
    for file in (path, io.BytesIO(path.read_bytes())):
        loaded = mx.load(file)
        assert loaded["layer.scales"].dtype == loaded["layer.biases"].dtype == mx.float16
        factors = [loaded[f"layer.{part}"].astype(mx.float32) for part in ("scales", "biases")]
        values = mx.dequantize(loaded[tensor], *factors, group_size=32, bits=AFFINE[name])
        check(values, gguf.dequantize(blocks, Type[name]), 1e-6)


@pytest.mark.parametrize(("kind", "bits", "levels"), [(41, 1, [-1, 1]), (42, 2, [-1, 0, 1, 2])])
def test_q1_0_and_q2_0_have_their_codes_in_order(path, kind, bits, levels):
    """The package decodes neither."""
    codes = np.random.default_rng(0).integers(0, 1 << bits, 128 // bits)
    packed = sum(int(code) << (i * bits) for i, code in enumerate(codes)).to_bytes(16, "little")
    header = contents([tensor((len(codes),), kind)])[:64]
    path.write_bytes(header + struct.pack("<e", 0.25) + packed)
    check(mx.load(path)["x"], 0.25 * np.array(levels)[codes], dtype=mx.float16)


def test_an_unsupported_type_is_named(path):
    path.write_bytes(contents([tensor([256], Type.Q8_K)]))
    with pytest.raises(mx.FileError, match="tensor 'x'.*Q8_K"):
        mx.load(path)


def write_nested_lists(path, order=gguf.GGUFEndian.LITTLE):
    writer = gguf.GGUFWriter(path, "test", endianess=order)
    writer.add_array("numbers", [[1, 2], [3]])
    writer.add_array("mixed", [[["a"], ["b", "c"]], [0.5]])
    writer.add_tensor("w", np.ones(3, np.float32))
    finish(writer)


@pytest.mark.parametrize("order", list(gguf.GGUFEndian))
def test_lists_may_nest(path, order):
    write_nested_lists(path, order)
    arrays, metadata = mx.load(path, return_metadata=True)
    check(arrays["w"], [1, 1, 1])
    assert [row.tolist() for row in metadata["numbers"]] == [[1, 2], [3]]
    assert metadata["mixed"][0] == [["a"], ["b", "c"]]
    check(metadata["mixed"][1], [0.5], dtype=mx.float32)


def write_parts(folder, tensors=5, **options):
    folder.mkdir(exist_ok=True)
    writer = gguf.GGUFWriter(folder / "model.gguf", "test", split_max_tensors=2, **options)
    for i in range(tensors):
        writer.add_tensor(f"t{i}", np.full(3, i, np.float32))
    finish(writer)
    return sorted(folder.glob("model-*"))


@pytest.mark.parametrize("small_first_shard", [False, True])
def test_any_part_gives_all_of_a_split_model(tmp_path, small_first_shard):
    expected = {f"t{i}": [i] * 3 for i in range(5)}
    for part in write_parts(tmp_path, small_first_shard=small_first_shard):
        arrays, metadata = mx.load(part, return_metadata=True)
        assert {name: x.tolist() for name, x in arrays.items()} == expected
        assert metadata == {"general.architecture": "test"}


def test_each_part_of_a_split_model_is_checked(tmp_path):
    def check_refused(file, words):
        with pytest.raises(mx.FileError, match=words):
            mx.load(file)

    first, second, third = write_parts(tmp_path)
    check_refused(io.BytesIO(first.read_bytes()), "one of 3 parts; pass its path")
    whole = second.read_bytes()
    second.write_bytes(whole.replace(b"t2", b"t0"))
    check_refused(first, "00002-of-00003.gguf.*the name 't0' twice")
    second.write_bytes(whole[:8] + struct.pack("<Q", 1) + whole[16:])
    check_refused(first, "its parts hold 4 tensors")
    for stranger in (third, write_parts(tmp_path / "other", tensors=6)[1]):
        second.write_bytes(stranger.read_bytes())
        check_refused(first, "00002-of-00003.gguf is not part 2")
    second.unlink()
    check_refused(third, "part 2 of 3 is missing: .*00002-of-00003.gguf")
    check_refused(first.rename(tmp_path / "m.gguf"), "must end in -00001-of-00003.gguf")


def contents(tensors=(), values=(), version=3):
    named = [struct.pack("<Q", 1) + b"x" + entry for entry in [*values, *tensors]]
    header = b"GGUF" + struct.pack("<IQQ", version, len(tensors), len(values))
    return header + b"".join(named) + bytes(200)


def tensor(lengths=(2,), kind=0, offset=0):
    return struct.pack(f"<I{len(lengths)}QIQ", len(lengths), *lengths, kind, offset)


DAMAGED = [
    (contents(version=1), "version 1"),
    (contents([tensor(), tensor()]), "twice"),
    (contents([tensor([1] * 65)]), "65 axes"),
    (contents([tensor([2**63])]), "impossible shape"),
    (contents([tensor([2**32, 2**32])]), "impossible shape"),
    (contents([tensor(offset=2**64 - 8)]), "impossible offset"),
    (contents([tensor([2**40])]), "truncated"),
    (contents([tensor([2**40], kind=2)]), "truncated"),
    (contents([tensor([33], kind=2)]), "whole blocks"),
    (contents([tensor([], kind=2)]), "whole blocks"),
    (contents([tensor(kind=99)]), "unknown type 99"),
    (contents(values=[struct.pack("<I", 99)]), "unknown type 99"),
    (contents(values=[struct.pack("<IQ", 8, 2**64 - 1)]), "limit"),
    (contents(values=[struct.pack("<IIQ", 9, 10, 2**61)]), "limit"),
    (contents(values=[struct.pack("<IIQ", 9, 8, 2**61)]), "truncated"),
    (contents(values=[struct.pack("<I", 9) + struct.pack("<IQ", 9, 1) * 16]), "nests"),
    (contents(values=[struct.pack("<IIQ", 9, 9, 2**61)]), "truncated"),
]


def test_the_largest_name_and_rank_are_written(path):
    mx.save_gguf(path, {"x" * 63: mx.zeros((1, 2, 3, 4))})
    assert mx.load(path)["x" * 63].shape == (1, 2, 3, 4)


def test_the_undamaged_file_loads():
    check(mx.load(io.BytesIO(contents([tensor()], version=2)))["x"], [0, 0])


@pytest.mark.parametrize(("data", "words"), labelled((case[1], *case) for case in DAMAGED))
def test_a_damaged_file_is_refused_at_once(path, data, words):
    path.write_bytes(data)
    with pytest.raises(mx.FileError, match=rf"^\[load\].*model.gguf'.*{words}"):
        mx.load(path)


@pytest.mark.parametrize(
    ("arrays", "metadata"),
    [
        ({"x": mx.zeros(2, mx.uint32)}, {}),
        ({}, {"x": mx.zeros((2, 2))}),
        ({}, {"x": mx.zeros(2, mx.float16)}),
        ({}, {"x": 3}),
        ({}, {"x": ["a", 3]}),
        ({}, {"x": [["a"]]}),
        ({}, {"": "a"}),
        ({}, {"general.alignment": mx.array(0)}),
        ({}, {"general.alignment": mx.array(24)}),
        ({"x": mx.zeros((1,) * 5)}, {}),
        ({"é" * 32: mx.zeros(1)}, {}),
        ({"a\0b": mx.zeros(1)}, {}),
    ],
)
def test_what_the_format_cannot_hold_is_refused(path, arrays, metadata):
    with pytest.raises(ValueError, match=r"^\[save_gguf\].*('x'|alignment|key|63 bytes|null)"):
        mx.save_gguf(path, arrays, metadata)
    assert list(path.parent.iterdir()) == []
