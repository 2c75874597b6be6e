#pragma once

// GGUF's quantized tensors, which cut each row into blocks of a fixed size.

#include "io/input.h"
#include "treadle/extension/gguf.h"

namespace treadle::gguf {

struct DecodedBlock;

struct BlockType {
  std::uint32_t id;
  const char* name;
  /// Zero for a type that is not read.
  Index elements = 0;
  Index bytes = 0;
  void (*decode)(const std::uint8_t* block, DecodedBlock& out) = nullptr;
  /// The affine format that holds the type: its groups, its bits, and the code of level zero.
  int group_size = 0;
  int bits = 0;
  int zero_code = 0;
};

/// Null if there is none.
const BlockType* block_type(std::uint32_t id);

/// The blocks at `offset` as `load_gguf` gives them: float16 elements, or affine codes with float16
/// scales and biases. The last axis of `shape` is a multiple of the block.
Arrays read_blocks(const Input& input, Index offset, const Shape& shape, const BlockType& type);
/// The same blocks as `load_gguf_codes` gives them.
GgufTensor read_codes(const Input& input, Index offset, const Shape& shape, const BlockType& type);

}  // namespace treadle::gguf
