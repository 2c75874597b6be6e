"""`fast.precompiled_cuda_kernel`, on code that the test supplies."""

import numpy as np
import pytest

import treadle.core as mx
from comparison import IS_STAND_IN, logged, needs_stand_in, results_on_gpu
from support import sample

# out[i] = (negates ? -x[i] : x[i]) * gain + shift, for i below count. The stand-in's PTX is source.
SOURCE = b"""// PTX
extern "C" __global__ void affine(const float* x, float* out, bool negates, double shift,
                                  int count, float gain, int unused) {
  int i = blockIdx.x * blockDim.x + threadIdx.x;
  if (i < count) out[i] = (negates ? -x[i] : x[i]) * gain + float(shift);
}
"""
PTX = b"""
.version 8.0
.target sm_80
.address_size 64
.visible .entry affine(.param .u64 x, .param .u64 out, .param .u8 negates, .param .f64 shift,
                       .param .s32 count, .param .f32 gain, .param .s32 unused) {
  .reg .pred %p<2>;
  .reg .b16 %h;
  .reg .b32 %r<5>;
  .reg .b64 %a<3>;
  .reg .f32 %f<3>;
  .reg .f64 %d;
  mov.u32 %r0, %ctaid.x;
  mov.u32 %r1, %ntid.x;
  mov.u32 %r2, %tid.x;
  mad.lo.s32 %r3, %r0, %r1, %r2;
  ld.param.s32 %r4, [count];
  setp.ge.s32 %p0, %r3, %r4;
  @%p0 ret;
  mul.wide.s32 %a2, %r3, 4;
  ld.param.u64 %a0, [x];
  add.s64 %a0, %a0, %a2;
  ld.f32 %f0, [%a0];
  ld.param.u8 %h, [negates];
  setp.ne.u16 %p1, %h, 0;
  @%p1 neg.f32 %f0, %f0;
  ld.param.f32 %f1, [gain];
  ld.param.f64 %d, [shift];
  cvt.rn.f32.f64 %f2, %d;
  fma.rn.f32 %f0, %f0, %f1, %f2;
  ld.param.u64 %a1, [out];
  add.s64 %a1, %a1, %a2;
  st.f32 [%a1], %f0;
  ret;
}
"""


def affine(x, negates=True, count=None, **changes):
    arguments = {
        "name": "affine",
        "compiled_source": SOURCE if IS_STAND_IN else PTX,
        "inputs": [x],
        "output_shapes": [x.shape],
        "output_dtypes": [mx.float32],
        "scalars": [negates, 0.5, x.size if count is None else count, 2.0, 0],
        "grid": (x.size, 1, 1),
        "threadgroup": (32, 1, 1),
    }
    return mx.fast.precompiled_cuda_kernel(**arguments | changes)[0]


@pytest.mark.parametrize("negates", [False, True])
def test_the_kernel_gets_its_arrays_and_then_scalars_of_each_width(negates):
    x = sample(70)
    (y,) = results_on_gpu(affine, mx.array(x), negates)
    np.testing.assert_array_equal(y, (-x if negates else x) * 2 + 0.5)


def test_what_the_kernel_does_not_write_has_the_initial_value():
    y = affine(mx.array([1.0, 2.0, 3.0]), count=2, init_value=7)
    assert y.tolist() == [-1.5, -3.5, 7]


def test_an_input_keeps_its_layout_unless_asked():
    x = mx.array([[0.0, 1.0], [2.0, 3.0]]).T
    assert affine(x, False).tolist() == [[0.5, 2.5], [4.5, 6.5]]
    assert affine(x, False, ensure_row_contiguous=True).tolist() == [[0.5, 4.5], [2.5, 6.5]]


@needs_stand_in
def test_a_compiled_chain_is_replayed_with_new_arguments_and_loaded_once():
    @mx.compile
    def chain(x):
        for _ in range(4):
            x = affine(x, False)
        return x

    before = logged("graph")
    for start in range(5):
        assert chain(mx.array([float(start)] * 2)).tolist() == [16 * start + 7.5] * 2
    assert logged("graph") > before
    assert logged("affine") == 1


@pytest.mark.parametrize(
    ("changes", "error", "message"),
    [
        ({"name": "absent"}, RuntimeError, "cannot find kernel 'absent'"),
        ({"compiled_source": b"no code"}, RuntimeError, "cannot load the code of kernel 'affine'"),
        ({"scalars": [True]}, ValueError, "7 parameters, got 1 inputs, 1 outputs and 1 scalars"),
        ({"count": 2**32}, ValueError, "parameter 4 .* has 4 bytes, and cannot hold"),
        ({"negates": 0.5}, ValueError, "parameter 2 .* has 1 bytes, and cannot hold 0.5"),
        ({"inputs": [1.0, 2.0], "scalars": [0] * 4}, ValueError, "parameter 2 .* is no pointer"),
        ({"grid": (1, 70000, 1)}, ValueError, "at most 65535 blocks"),
        ({"shared_memory": 1 << 20}, RuntimeError, "asks for 1048576 bytes of shared memory"),
        ({"stream": mx.cpu}, RuntimeError, "the stream is the CPU's"),
    ],
)
def test_a_launch_that_does_not_fit_the_kernel_says_why(changes, error, message):
    x = mx.array([1.0, 2.0])
    with pytest.raises(error, match=message):
        mx.eval(affine(x, **changes))
    assert affine(x).tolist() == [-1.5, -3.5]


def test_it_has_no_derivative_of_its_own():
    with pytest.raises(ValueError, match="'affine' has no derivative"):
        mx.grad(lambda x: affine(x).sum())(mx.ones(2))
