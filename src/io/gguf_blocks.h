#pragma once

// GGUF's quantized tensors, which cut each row into blocks of a fixed size.

#include "io/input.h"

namespace treadle {

struct BlockType {
  std::uint32_t id;
  const char* name;
  /// Zero for a type that is not read.
  Index elements = 0;
  Index bytes = 0;
  /// Writes the elements of one block, for a type that is read as float16.
  void (*expand)(const std::uint8_t* block, float* out) = nullptr;
  /// Not zero for a type that is read as affine codes of so many bits.
  int affine_bits = 0;
  /// The code that stands for zero, unless the block stores a bias.
  std::optional<int> zero_code = std::nullopt;
};

/// Null if there is none.
const BlockType* block_type(std::uint32_t id);

/// The float16 elements, or the affine codes, scales and biases, of the blocks at `offset`. The
/// last axis of `shape` is a multiple of the block.
Arrays read_blocks(const Input& input, Index offset, const Shape& shape, const BlockType& type);

}  // namespace treadle
