#pragma once

// The kernels' tensor_cores.cuh in plain C++, with the layouts of the PTX manual.

namespace treadle::cuda {

struct Fragments {
  float* c;
  const unsigned* a;
  unsigned b[2];
};

template <bool IsBFloat>
float half_of(unsigned word, int half) {
  const auto bits = static_cast<unsigned short>(word >> 16 * half);
  return IsBFloat ? jit::BFloat16Format::widen(bits) : jit::Float16Format::widen(bits);
}

template <bool IsBFloat>
void multiply_blocks(float (&c)[4], const unsigned (&a)[4], unsigned b0, unsigned b1) {
  __syncwarp();
  jit::together(Fragments{c, a, {b0, b1}}, 0, [](jit::Gathered<Fragments> lanes) {
    float left[16][16];
    float right[8][16];
    for (int i = 0; i < 256; ++i) {
      const int row = i / 16;
      const int k = i % 16;
      const Fragments& holder = lanes[row % 8 * 4 + k % 8 / 2];
      left[row][k] = half_of<IsBFloat>(holder.a[k / 8 * 2 + row / 8], k % 2);
      if (row < 8) right[row][k] = half_of<IsBFloat>(holder.b[k / 8], k % 2);
    }
    for (int i = 0; i < 128; ++i) {
      const int row = i / 8;
      const int column = i % 8;
      float sum = 0;
      for (int k = 0; k < 16; ++k) sum += left[row][k] * right[column][k];
      lanes[row % 8 * 4 + column / 2].c[row / 8 * 2 + column % 2] += sum;
    }
  });
}

struct BlockLoad {
  unsigned* blocks;
  const unsigned short* row;
};

template <bool Transposes>
void load_blocks(unsigned (&blocks)[4], const void* row) {
  __syncwarp();
  const BlockLoad own{blocks, static_cast<const unsigned short*>(row)};
  jit::together(own, 0, [](jit::Gathered<BlockLoad> lanes) {
    for (int i = 0; i < 128; ++i) {
      const int block = i / 32;
      const int g = i % 32 / 4;
      const auto element = [&](int column) -> unsigned {
        return Transposes ? lanes[8 * block + column].row[g] : lanes[8 * block + g].row[column];
      };
      lanes[i % 32].blocks[block] = element(i % 4 * 2) | element(i % 4 * 2 + 1) << 16;
    }
  });
}

}  // namespace treadle::cuda
