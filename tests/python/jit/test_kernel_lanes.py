"""Kernels that wait give the same results as loops over lanes and as fibers."""

import numpy as np
import pytest

import treadle.core as mx
from kernel_support import kernel_cache, rows_of, run  # noqa: F401
from support import check, sample, to_numpy

LAMBDA = "[] {}();"  # It does nothing, and keeps a kernel from running as loops.
BARRIER = "threadgroup_barrier(mem_flags::mem_threadgroup);"
START = "uint i = thread_position_in_grid.x, n = threads_per_grid.x; int r[12] = {};"
END = "for (int row = 0; row < 12; ++row) out[row * n + i] = r[row];"
# Whole numbers, whose sums no fused multiply-add changes.
VALUES = np.round(sample(4096, low=-9, high=9))


@pytest.fixture
def both_ways(capfd):
    """Runs a kernel as it is and on fibers, and gives the result that they agree on."""

    def compare(source, shape, grid, group, as_loops=True, template=(), inputs=None, **definition):
        call = {"init_value": -1, "verbose": True, "template": list(template)}
        results = []
        for prefix, wants_loops in [("", as_loops), (LAMBDA, False)]:
            out = run(
                prefix + source,
                inputs or {"a": VALUES},
                shape,
                grid,
                group,
                call=call,
                **definition,
            )
            assert ("treadle_lanes" in capfd.readouterr().out) == wants_loops
            results.append(to_numpy(out))
        np.testing.assert_array_equal(*results)
        return results[0]

    return compare


@pytest.mark.parametrize(("grid", "group"), [(128, 64), (85, 50)])
def test_lanes_part_and_join(both_ways, grid, group):
    source = f"""{START}
        int lane = thread_index_in_simdgroup, count = 0, last = 0;
        if (lane < 10) r[0] = simd_sum(1); else if (a[i] > 0) r[0] = simd_sum(2); else r[0] = 5;
        for (int turn = 0; turn < 5; ++turn) {{
          r[1] += simd_sum(turn);
          if (lane % 3 == turn) continue;
          if (a[i + turn] > 6) break;
          r[2] += simd_max(lane);
          ++count;
        }}
        for (int turn = 0; turn < lane % 4; ++turn) {{ r[3] += simd_sum(1); last = turn; }}
        r[4] = 10 * count + last;
        int left = lane / 2;
        do {{ if (left % 2) continue; ++r[5]; }} while (simd_any(--left > 3));
        while (left++ < 4) for (int k = 0;; k++) {{
          if (k > lane % 3) break;
          r[6] += simd_prefix_exclusive_sum(k + 1);
        }}
        int once = 3;
        if (a[i] < 0) once = 4;
        r[7] = once + simd_shuffle_xor(once, 1) + quad_sum(once) + simd_is_first();
        if (lane % 5) r[8] = simd_shuffle_down(lane, 2) + simd_broadcast_first(lane) * 100;
        r[9] = simd_min(simd_shuffle_rotate_up(a[i], 3) + simd_all(a[i] > -9));
        for (int turn = 0; turn < 20; ++turn) {{
          if (a[i + turn] == 9) {{ out[i] = simd_sum(turn); return; }}
          r[10] += simd_sum(1);
        }}
        {END}"""
    both_ways(source, (12, grid), grid, group)


def test_variables_keep_their_meaning(both_ways):
    header = """
        constant int SHIFT = 3;
        struct Tally { int parts[2] = {1, 2}; void add(int x) { parts[0] += x; } };
        void bump(thread int& x, int by) { x += by; }
        int total(thread const int* p) { return p[0] + p[1] + p[2]; }"""
    source = f"""{START}
        int x = 1, y = 2, z = 3, w = 4, table[2][3] = {{{{1, 2}}, {{int(i)}}}}, seen[3] = {{7}};
        {{ float x = a[i]; {{ int x = 7; r[0] = simd_sum(x); }} r[0] += simd_max(x); }}
        for (int x = 0; x < 2; ++x) {{ int i = x + SHIFT; r[1] += simd_sum(i); }}
        bump(y, i);
        thread int* p = &z;
        *p += i;
        (i % 2 ? x : w) = 9;
        seen[i % 3] += simd_sum(table[0][1]);
        r[2] = x + 10 * w + simd_shuffle_up(y + z, 1);
        r[3] = total(seen) + table[1][0] + sizeof(table);
        Tally tally;
        tally.add(i);
        float2 pair(1, 2);
        pair.y = i;
        using U = ushort;
        U narrow = i + 65500;
        r[4] = simd_shuffle_xor(tally.parts[0] + pair.yx.x + narrow, 4);
        float whole = 0;
        modf(a[i] / 2, whole);
        r[5] = whole;
        int at = 2 * i, before = at;
        const int copy = at + 1;
        auto from = a + i;
        for (int turn = 0; turn < 12; ++turn) {{ r[6] += a[at] * *from; at += N; from++; }}
        r[7] = at - before + copy;
        constexpr int primes[4] = {{2, 3, 5, 7}};
        r[9] = primes[i % 4] * primes[1];
        a += i % 7;
        r[8] = simd_sum(a[i]);
        {END}"""
    both_ways(source, (12, 64), 64, 32, header=header, template=[("N", 5)])


def test_indices_that_wrap_or_run_backwards(both_ways):
    cases = {
        "i > 0 ? a[i - 1] : 0": np.r_[0, VALUES[:127]],
        "i > 0 ? a[size_t(8) + back] : 0": np.r_[0, VALUES[8:135]],
        "a[1000 - 3 * i]": VALUES[1000::-3][:128],
        "(a + 200)[int(i) - 100]": VALUES[100:228],
        "a[uchar(i + 200)]": VALUES[(np.arange(128) + 200) % 256],
        "a[int(i + -0.5f)]": VALUES[np.maximum(np.arange(128) - 1, 0)],
        "(int(i) - 64) / 32": np.trunc((np.arange(128) - 64) / 32),
        "a[i / 32 * 100 + i % 32] + (i + 1) / 32": VALUES[:400].reshape(4, 100)[:, :32].ravel()
        + np.arange(1, 129) // 32,
        "sum": VALUES[:1000].sum().repeat(128),
    }
    source = f"""
        uint i = thread_position_in_grid.x, n = 128, back = i - 1;
        float sum = 0;
        for (uint k = i % 32 * 4; k < 1000; k += 128) for (int j = 0; j < 4; j++) sum += a[k + j];
        sum = simd_sum(sum);
        {rows_of(cases)}"""
    np.testing.assert_array_equal(both_ways(source, (len(cases), 128), 128, 64), [*cases.values()])


@pytest.mark.parametrize(
    ("dtype", "codes", "step"),
    [(mx.bfloat16, mx.uint8, 4), (mx.float16, mx.uint16, 2), (mx.float32, mx.uint8, 8)],
)
def test_short_elements_and_fields_of_bits_are_unpacked(both_ways, dtype, codes, step):
    source = """
        uint i = thread_position_in_grid.x;
        float sums[3] = {}, scale = 0.5f;
        int low = 0;
        for (uint k = i * STEP; k < 1000; k += 64 * STEP) {
          for (int j = 0; j < STEP; ++j) {
            float v = x[k + j];
            uint8_t byte = w[k + j];
            sums[0] += v * (((byte >> 2) & 3) - 1) + float(w[k + j] & 3u);
            sums[1] -= scale * x[k + 1] * (w[k + j] >> 4);
            sums[2] += (uchar)(byte * 7) * 2.0f;
            low += w[k + j] ^ 5;
          }
        }
        simdgroup_barrier(mem_flags::mem_none);
        for (int row = 0; row < 3; ++row) out[row * 64 + i] = sums[row];
        out[3 * 64 + i] = low;"""
    x = VALUES[:1000]
    w = np.random.default_rng(0).integers(256**codes.size, size=1000)
    inputs = {"x": mx.array(x).astype(dtype), "w": mx.array(w).astype(codes)}
    terms = [
        x * ((w >> 2 & 3) - 1) + (w & 3),
        -0.5 * x[1::step].repeat(step) * (w >> 4),
        w * 7 % 256 * 2,
        w ^ 5,
    ]
    expected = [np.bincount(np.arange(1000) // step % 64, term) for term in terms]
    out = both_ways(source, (4, 64), 64, 64, template=[("STEP", step)], inputs=inputs)
    np.testing.assert_array_equal(out, expected)


@pytest.mark.parametrize("group", [(64, 2, 1), (8, 5, 2)])
def test_loops_around_barriers_and_threads_that_return(both_ways, group):
    source = f"""
        threadgroup float shared[128];
        uint3 p = thread_position_in_grid;
        uint i = thread_index_in_threadgroup, at = (p.z * 5 + p.y) * 128 + p.x;
        uint size = threads_per_threadgroup.x * threads_per_threadgroup.y;
        size *= threads_per_threadgroup.z;
        float x = a[at] + thread_position_in_threadgroup.y;
        threadgroup float* own = shared + i;
        const threadgroup float* seen = shared + i;
        for (uint gap = 1; gap < size; gap *= 2) {{
          *own = x;
          {BARRIER}
          if (i >= gap) x += shared[i - gap] + *seen;
          {BARRIER}
          if (a[at + gap] == 9) {{ out[at] = x; return; }}
          x += simd_max(a[at]);
        }}
        out[at] = x;"""
    both_ways(source, (3, 5, 128), (128, 5, 3), group)


def test_macros_and_helpers_that_wait(both_ways):
    header = f"""
        #define WIDTH 32
        #define TWICE(x) ((x) + (x))
        #define ADD_UP(x) do {{ if (x > 0) \\
            x = simd_sum(TWICE(x)); }} while (0)
        int count() {{ return metal::simd_sum(1); }}
        int count_unless(bool skip) {{ if (skip) return 0; return count(); }}
        template <typename T> T halves(T i) {{ i += simd_shuffle_xor(i, 16); return i / 2; }}
        template <int Groups, typename T>
        inline T block_sum(T x, threadgroup float* parts, uint i) {{
          x = simd_sum(x);
          if (i % WIDTH == 0) parts[i / WIDTH] = x;
          {BARRIER}
          x = simd_sum(i % WIDTH < Groups ? parts[i % WIDTH] : 0);
          {BARRIER}
          return x;
        }}"""
    source = f"""{START}
        threadgroup float parts[3];
        r[0] = a[i]; ADD_UP(r[0]);
        r[1] = count_unless(i % 32 < 5) + 100 * count();
        r[2] = halves(int(a[i])) + 10 * halves(a[i]);
        r[3] = block_sum<3>(a[i], parts, i) + block_sum<3, float>(TWICE(count()), parts, i);
        #pragma unroll
        for (int k = 0; k < count_unless(a[i] > 0); ++k) ++r[4];
        {END}"""
    out = both_ways(source, (12, 96), 96, 96, header=header)
    check(mx.array(out[3]), np.full(96, VALUES[:96].sum() + 64 * 96))


def test_cuda_warps_and_blocks(both_ways):
    header = """
        __device__ float block_max(float x) {
          __shared__ float parts[32];
          for (int gap = warpSize / 2; gap > 0; gap >>= 1)
            x = fmaxf(x, __shfl_down_sync(0xffffffff, x, gap));
          if ((threadIdx.x & 31) == 0) parts[threadIdx.x >> 5] = x;
          __syncthreads();
          for (int k = 0; k < blockDim.x / 32; ++k) x = fmaxf(x, parts[k]);
          return x;
        }"""
    source = f"""
        extern __shared__ int turned[];
        int i = blockIdx.x * blockDim.x + threadIdx.x, n = 192, r[12] = {{}};
        r[0] = block_max(a[i] * i);
        for (int k = threadIdx.x; k < 1000; k += blockDim.x) r[1] += a[k];
        turned[threadIdx.x] = i;
        __syncwarp();
        r[2] = turned[threadIdx.x ^ 31];
        r[3] = __shfl_sync(~0u, i, 9, 8) + __shfl_up_sync(~0u, i, 2, 16);
        if (a[i] > -5) {{
          r[4] = __popc(__ballot_sync(__activemask(), a[i] > 0));
          r[5] = __any_sync(0xff, a[i] > 7) + 2 * __all_sync(0xf00, a[i] > -2);
          r[6] = __shfl_xor_sync(~0u, i, i % 4);
        }}
        {END}"""
    both_ways(source, (12, 192), 192, 96, cuda=True, header=header, shared_memory=384)


@pytest.mark.parametrize(
    "source",
    [
        f"if (i < 32) {{ {BARRIER} r[0] = 1; }}",
        "r[0] = i < 7 ? simd_sum(1) : 0;",
        "int x = 0; thread int& same = x; same = i; r[0] = simd_sum(x);",
        "auto x = i + 0.5f; x += 0.25f; r[0] = simd_sum(4 * x);",
        "int big[2000]; for (int k = 0; k < 2000; ++k) big[k] = a[k] * i; r[0] = simd_sum(big[i]);",
    ],
)
def test_what_is_not_proven_runs_on_fibers(both_ways, source):
    both_ways(START + source + END, (12, 64), 64, 64, as_loops=False)


def test_simd_groups_at_different_barriers_are_an_error():
    source = f"if (simdgroup_index_in_threadgroup == 0) {BARRIER} else {BARRIER}"
    with pytest.raises(RuntimeError, match="deadlock.*different barriers, in line 1"):
        run(source, {}, (1,), 64, 64)
