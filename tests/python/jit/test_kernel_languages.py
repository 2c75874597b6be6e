"""What Metal and CUDA source means. A kernel costs a compilation, so each checks much."""

import math

import numpy as np
import pytest

import treadle.core as mx
from kernel_support import kernel_cache, rows_of, run  # noqa: F401
from support import check, sample, to_numpy


def check_rows(out, cases, tolerance=0.0):
    for row, (text, expected) in zip(to_numpy(out), cases.items(), strict=True):
        expected = np.broadcast_to(expected, row.shape)
        np.testing.assert_allclose(row, expected, rtol=tolerance, atol=tolerance, err_msg=text)


@pytest.mark.parametrize("wait", ["", "threadgroup_barrier(mem_flags::mem_none);"])
def test_positions_in_a_grid_with_partial_groups(wait):
    z, y, x = np.indices((3, 7, 21)).reshape(3, -1)
    width, height, depth = np.where(x < 16, 8, 5), np.where(y < 5, 5, 2), np.where(z < 2, 2, 1)
    index = (z % 2 * height + y % 5) * width + x % 8
    cases = {
        "thread_position_in_threadgroup.y": y % 5,
        "threadgroup_position_in_grid.x": x // 8,
        "threadgroup_position_in_grid.z": z // 2,
        "threads_per_threadgroup.x": width,
        "dispatch_threads_per_threadgroup.x": 8,
        "threadgroups_per_grid.y": 2,
        "thread_index_in_threadgroup": index,
        "thread_index_in_simdgroup": index % 32,
        "simdgroup_index_in_threadgroup": index // 32,
        "simdgroups_per_threadgroup": -(-width * height * depth // 32),
    }
    source = f"""
        uint3 p = thread_position_in_grid, size = threads_per_grid;
        uint i = (p.z * size.y + p.y) * size.x + p.x, n = size.x * size.y * size.z;
        {wait} {rows_of(cases)}"""
    check_rows(run(source, {}, (len(cases), x.size), (21, 7, 3), (8, 5, 2)), cases)


def test_mathematics_with_special_values():
    special = [0, -0.0, 1e-40, 88.7, -100, -200, 200, 1e9, -3e38, np.inf, -np.inf, np.nan]
    a = np.concatenate([sample(500, low=-20, high=20), special]).astype(np.float32)
    x = a.astype(np.float64)
    with np.errstate(all="ignore"):
        cases = {
            "metal::exp(x)": np.exp(x).astype(np.float32),
            "precise::exp2(x)": np.exp2(x).astype(np.float32),
            "fast::log(x)": np.log(x),
            "log2(x)": np.log2(x),
            "log1p(x)": np.log1p(x),
            "tanh(x)": np.tanh(x),
            "sin(x)": np.sin(x),
            "metal::fast::cos(x)": np.cos(x),
            "rsqrt(x)": 1 / np.sqrt(x),
            "max(x, 0.5)": np.fmax(x, 0.5),
            "clamp(x, -1, 2)": np.fmin(np.fmax(x, -1), 2),
            "abs(x)": np.abs(x),
            "select(1.0, x, x > 3)": np.where(x > 3, x, 1),
            "isnan(x) + 2 * isinf(x)": np.isnan(x) + 2 * np.isinf(x),
            "popcount(as_type<uint>(x))": [bin(bits).count("1") for bits in a.view(np.uint32)],
            "extract_bits(as_type<uint>(x), 23, 8)": a.view(np.uint32) >> 23 & 255,
            "clz(ushort(i))": [16 - i.bit_length() for i in range(a.size)],
            "sizeof(1.0) + sizeof(1.0h) + Limits<int8_t>::max": 133,
        }
    source = f"uint i = thread_position_in_grid.x, n = a_shape[0]; float x = a[i];{rows_of(cases)}"
    check_rows(run(source, {"a": a}, (len(cases), a.size), a.size, 64), cases, 1e-6)


@pytest.mark.parametrize("dtype", [mx.float16, mx.bfloat16])
def test_every_16_bit_float_converts_and_rounds(dtype):
    a = mx.arange(65536).astype(mx.uint16).view(dtype)
    wide = a.astype(mx.float32)
    cases = {
        "a[i]": wide,
        "T(float(a[i]) * 1.37f)": (wide * 1.37).astype(dtype),
        "a[i] * a[i] + 1": a * a + 1,
        "i % 2 ? a[i] : 0": mx.where(mx.arange(65536) % 2, a, 0),
        "i % 2 ? -0.5f : static_cast<T>(-a[i])": mx.where(mx.arange(65536) % 2, -0.5, -a),
        "as_type<ushort>(a[i])": mx.arange(65536),
    }
    source = f"uint i = thread_position_in_grid.x, n = 65536; {rows_of(cases)}"
    out = run(source, {"a": a}, (len(cases), 65536), 65536, 256, call={"template": [("T", dtype)]})
    check_rows(out, {text: to_numpy(value) for text, value in cases.items()})


def test_vectors_swizzles_and_address_spaces():
    header = """
        #include <metal_stdlib>
        using namespace metal;
        constant int WIDTH = 4;
        static constant constexpr const float TABLE[2] = {0.5, 2.0};
        struct Pair { float xw; float a; };
        template <typename U> METAL_FUNC U first(const device U* p) { return p[0]; }
        template <typename U> METAL_FUNC U first(const thread U* p) { return p[0]; }
        void twice(thread float4& v, constant float* by) { v *= by[1]; }"""
    a = sample(9, 4)
    x, y, z, w = 2 * a.T
    cases = {
        "dot(v.xyz, v.wzy)": x * w + y * z + z * y,
        "u.x + 10 * u.z + u.g": 2 * w + 10 * (y + z),
        "length(float3(v.xy, 1))": np.sqrt(x * x + y * y + 1),
        "exp(-v / 2)[WIDTH - 1]": np.exp(-w / 2),
        "all(v > -1.0)": (a > -0.5).all(1),
        "float4(half4(v)).y": y.astype(np.float16),
        "first(a + i * WIDTH) + pair.xw * pair.a": x / 2 + 6,
        "sizeof(float3) + sizeof(packed_float3) + as_type<uchar4>(0x500u).y": 33,
    }
    source = f"""
        uint i = thread_position_in_grid.x, n = 9;
        float4 v = reinterpret_cast<const device float4*>(a)[i];
        twice(v, TABLE);
        vec<float, WIDTH> u = v.wwzz;
        u.zy += v.yx; u.g -= v.x;
        Pair pair{{2, 3}};
        {rows_of(cases)}"""
    check_rows(run(source, {"a": a}, (len(cases), 9), 9, 4, header=header), cases, 1e-5)


def test_simd_group_functions_with_a_partial_group():
    a = np.round(sample(52, low=-9, high=9))
    lane = np.arange(52) % 32

    def each(function):
        groups = (a[:32], a[32:])
        return np.concatenate([np.broadcast_to(function(g), g.shape) for g in groups])

    def from_lane(source):
        return each(
            lambda g: [g[s] if 0 <= (s := source(i)) < g.size else g[i] for i in range(g.size)]
        )

    cases = {
        "simd_sum(x)": each(np.sum),
        "simd_max(half(x))": each(np.max),
        "simd_min(float2(x, -x)).y": -each(np.max),
        "simd_xor(int(x))": each(lambda g: np.bitwise_xor.reduce(g.astype(int))),
        "simd_prefix_inclusive_sum(x)": each(np.cumsum),
        "simd_prefix_exclusive_sum(x)": each(np.cumsum) - a,
        "simd_shuffle_down(x, 3)": from_lane(lambda i: i + 3),
        "simd_shuffle_up(x, 3)": from_lane(lambda i: i - 3),
        "simd_shuffle_xor(x, 2)": from_lane(lambda i: i ^ 2),
        "simd_broadcast(x, 7)": from_lane(lambda i: 7),
        "simd_broadcast_first(x)": from_lane(lambda i: 0),
        "popcount(simd_vote::vote_t(simd_ballot(x > 0)))": each(lambda g: (g > 0).sum()),
        "simd_any(i == 40) + 2 * simd_all(i > 5)": 3 * (np.arange(52) >= 32),
        "abs(-2) * float2{simd_sum(x), 1}.x": 2 * each(np.sum),
        "simd_is_first()": lane == 0,
        "quad_sum(x)": a.reshape(-1, 4).sum(1).repeat(4),
    }
    source = f"uint i = thread_position_in_grid.x, n = 52; float x = a[i]; {rows_of(cases)}"
    check_rows(run(source, {"a": a}, (len(cases), 52), 52, 64), cases)


def test_lanes_that_part_join_again():
    header = """
        #define ADD_UP(x) do { if (x > 0) x = simd_sum(x); } while (0)
        int count() { return simd_sum(1); }
        int count_unless(bool skip) { if (skip) return 0; return count(); }"""
    source = """
        int i = thread_index_in_simdgroup, r[9] = {};
        if (i < 10) r[0] = count(); else if (i < 12) r[0] = count(); else r[0] = count();
        for (int turn = 0; turn < 3; ++turn) {
          r[1] += simd_sum(1);
          if (i % 3 != turn) continue;
          r[2] = simd_sum(1);
        }
        #pragma unroll
        for (int turn = 0; turn < i % 4; ++turn) r[3] += simd_sum(1);
        r[4] = count_unless(i < 5); r[4] += 100 * simd_sum(1);
        r[5] = i < 7 ? simd_sum(1) : 0; r[5] += 100 * count();
        r[6] = i % 2; ADD_UP(r[6]);
        int left = i;
        do { ++r[7]; } while (simd_any(--left > 0));
        switch (i % 4) { case 0: r[8] = count(); break; default: r[8] = count(); }
        for (int row = 0; row < 9; ++row) out[row * 32 + i] = r[row];
        if (i >= 20) return;
        out[9 * 32 + i] = count();"""
    i = np.arange(32)
    expected = [
        np.select([i < 10, i < 12], [10, 2], 20),
        np.full(32, 96),
        np.array([11, 11, 10])[i % 3],
        np.array([0, 24, 40, 48])[i % 4],
        3200 + 27 * (i >= 5),
        3200 + 7 * (i < 7),
        16 * (i % 2),
        np.full(32, 31),
        np.where(i % 4 == 0, 8, 24),
        20 * (i < 20),
    ]
    check(run(source, {}, (10, 32), 32, 32, header=header, call={"init_value": 0}), expected)


def test_barriers_share_memory_and_pass_threads_that_returned():
    source = """
        threadgroup float __attribute__((aligned(16))) partial[1024];
        uint i = thread_index_in_threadgroup;
        partial[i] = a[thread_position_in_grid.x];
        for (uint gap = 512; gap > 0; gap /= 2) {
          if (i >= gap) return;
          threadgroup_barrier(mem_flags::mem_threadgroup);
          threadgroup float* own = partial + i;
          *own += own[gap];
        }
        out[threadgroup_position_in_grid.x] = partial[0];"""
    a = np.round(sample(20, 1024, low=-99, high=99))
    check(run(source, {"a": a}, (20,), a.size, 1024), a.sum(1))


def test_simdgroup_matrices_multiply():
    source = """
        uint2 tile = threadgroup_position_in_grid.xy;
        simdgroup_float8x8 left, right, sum(1);
        for (int k = 0; k < 24; k += 8) {
          simdgroup_load(left, a, 24, ulong2(k, tile.y * 8));
          simdgroup_load(right, b + tile.x * 8 * 24 + k, 24, 0, true);
          simdgroup_multiply_accumulate(sum, left, right, sum);
        }
        sum.thread_elements()[1] *= 2;
        simdgroup_store(sum, out + tile.y * 8 * 16 + tile.x * 8, 16);"""
    a, b = sample(16, 24), sample(16, 24, seed=1)
    expected = (a @ b.T + np.tile(np.eye(8), (2, 2))) * np.tile([1, 2], 8)
    check(run(source, {"a": a, "b": b}, (16, 16), (64, 2, 1), 32), expected, 1e-5)


def test_atomics_lose_no_update():
    source = """
        uint i = thread_position_in_grid.x;
        atomic_fetch_add_explicit(&out[i % 3], 1, memory_order_relaxed);
        atomic_fetch_max_explicit(out + 3, i, memory_order_relaxed);
        float seen = 0;
        while (!atomic_compare_exchange_weak_explicit(
            out + 4, &seen, seen + 2, memory_order_relaxed, memory_order_relaxed)) {}"""
    out = run(source, {}, (5,), 30000, 100, call={"init_value": 1}, atomic_outputs=True)
    check(out, [10001, 10001, 10001, 29999, 60001])


def test_a_thread_may_poll_for_a_later_one_of_its_group():
    source = """
        int turn = 99 - thread_position_in_grid.x;
        while (atomic_load_explicit(out, memory_order_relaxed) != turn);
        atomic_store_explicit(out, turn + 1, memory_order_relaxed);"""
    check(
        run(source, {}, (1,), 100, 100, mx.int32, call={"init_value": 0}, atomic_outputs=True),
        [100],
    )


def test_cuda_positions_and_functions():
    a = sample(100)
    i = np.arange(100)
    cases = {
        "cooperative_groups::this_grid().thread_rank()": i,
        "own_index() + gridDim.x * blockDim.x": i + 128,
        "__expf(x) + erff(x)": np.exp(a) + np.vectorize(math.erf)(a),
        "fmaxf(x, 0) + sqrtf(i)": np.maximum(a, 0) + np.sqrt(i),
        "__half2float(__hmul(__float2half(x), __half(2)))": 2 * a.astype(np.float16),
        "make_float2(x, 3).y + a_shape[0] + a_ndim + scale[0]": 104.5,
        "sizeof(1.0) + cuda::std::numeric_limits<short>::max()": 32775,
    }
    source = f"""
        int i = blockIdx.x * blockDim.x + threadIdx.x, n = 100;
        if (i >= n) return;
        float x = __ldg(a + i);
        {rows_of(cases)}"""
    header = """
        #include <cuda_fp16.h>
        __device__ __forceinline__ int own_index() { return blockIdx.x * 32 + threadIdx.x; }"""
    out = run(source, {"a": a, "scale": 0.5}, (len(cases), 100), 100, 32, cuda=True, header=header)
    check_rows(out, cases, 1e-6)


def test_cuda_warps_shared_memory_and_groups():
    a = np.round(sample(3, 64, low=-9, high=9))
    cases = {
        "dynamic[63 - threadIdx.x] + fixed[0]": (a[:, ::-1] + a[:, -1:]).ravel(),
        "__shfl_sync(~0u, warp_sum(x), 0)": a.reshape(-1, 32).sum(1).repeat(32),
        "__shfl_sync(~0u, x, 1, 8)": a.reshape(-1, 8)[:, 1].repeat(8),
        "__popc(__ballot_sync(~0u, x > 0))": (a > 0).reshape(-1, 32).sum(1).repeat(32),
        "__reduce_max_sync(~0u, int(x))": a.reshape(-1, 32).max(1).repeat(32),
        "__syncthreads_count(x > 0)": (a > 0).sum(1).repeat(64),
        "cg::reduce(tile, x, cg::plus<float>())": a.reshape(-1, 16).sum(1).repeat(16),
        "cg::inclusive_scan(tile, x)": a.reshape(-1, 16).cumsum(1).ravel(),
    }
    header = """
        namespace cg = cooperative_groups;
        __device__ float warp_sum(float x) {
          for (int gap = warpSize / 2; gap > 0; gap /= 2) x += __shfl_down_sync(~0u, x, gap);
          return x;
        }"""
    source = f"""
        extern __shared__ float dynamic[];
        __shared__ float fixed[1];
        auto block = cg::this_thread_block();
        auto tile = cg::tiled_partition<16>(block);
        int i = cg::this_grid().thread_rank(), n = 192;
        float x = dynamic[threadIdx.x] = a[i];
        if (threadIdx.x == 63) fixed[0] = 0;
        __syncthreads();
        if (threadIdx.x == 63) atomicAdd(fixed, x);
        block.sync();
        {rows_of(cases)}"""
    out = run(
        source, {"a": a}, (len(cases), 192), 192, 64, cuda=True, header=header, shared_memory=256
    )
    check_rows(out, cases)
