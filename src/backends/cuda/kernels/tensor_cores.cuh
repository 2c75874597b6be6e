#pragma once

// A warp's matrix instructions, on 16-bit floats. The tests' stand-in has its own version.
//
// Lane `4 * g + t` holds elements `(g, 2t)` and `(g, 2t + 1)` of an 8 x 8 block in one word.

namespace treadle::cuda {

/// `c += a * transpose(b)`. `a` is 16 x 16, as its blocks in column-major order; `b` is 8 x 16; `c`
/// is 16 x 8, with two floats for each block.
template <bool IsBFloat>
__forceinline__ void multiply_blocks(float (&c)[4], const unsigned (&a)[4], unsigned b0,
                                     unsigned b1) {
  if constexpr (IsBFloat) {
    asm("mma.sync.aligned.m16n8k16.row.col.f32.bf16.bf16.f32 {%0, %1, %2, %3}, {%4, %5, %6, %7}, "
        "{%8, %9}, {%0, %1, %2, %3};"
        : "+f"(c[0]), "+f"(c[1]), "+f"(c[2]), "+f"(c[3])
        : "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]), "r"(b0), "r"(b1));
  } else {
    asm("mma.sync.aligned.m16n8k16.row.col.f32.f16.f16.f32 {%0, %1, %2, %3}, {%4, %5, %6, %7}, "
        "{%8, %9}, {%0, %1, %2, %3};"
        : "+f"(c[0]), "+f"(c[1]), "+f"(c[2]), "+f"(c[3])
        : "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]), "r"(b0), "r"(b1));
  }
}

/// Loads four blocks from shared memory. Lane `8 * i + r` gives row `r` of block `i`.
template <bool Transposes>
__forceinline__ void load_blocks(unsigned (&blocks)[4], const void* row) {
  const auto address = static_cast<unsigned>(__cvta_generic_to_shared(row));
  if constexpr (Transposes) {
    asm volatile("ldmatrix.sync.aligned.m8n8.x4.trans.shared.b16 {%0, %1, %2, %3}, [%4];"
                 : "=r"(blocks[0]), "=r"(blocks[1]), "=r"(blocks[2]), "=r"(blocks[3])
                 : "r"(address)
                 : "memory");
  } else {
    asm volatile("ldmatrix.sync.aligned.m8n8.x4.shared.b16 {%0, %1, %2, %3}, [%4];"
                 : "=r"(blocks[0]), "=r"(blocks[1]), "=r"(blocks[2]), "=r"(blocks[3])
                 : "r"(address)
                 : "memory");
  }
}

}  // namespace treadle::cuda
