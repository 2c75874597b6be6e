#pragma once

// GGUF's quantized tensors with their codes kept, for programs that convert models.

#include "treadle/io.h"
#include "treadle/ops/quantized.h"

TREADLE_PUBLIC_BEGIN
namespace treadle {

struct GgufTensor {
  /// The type of its blocks, such as "Q4_K". Empty if it is not quantized.
  std::string type;
  Shape shape;
  /// With a `format`, the codes, the scales and any biases, which give its values to float32.
  /// Affine scales and biases are float32. Without one, the elements.
  Arrays parts;
  std::optional<Quantization> format = std::nullopt;
};

struct GgufCodes {
  std::map<std::string, GgufTensor> tensors;
  GgufMetadata metadata;
};

/// As `load_gguf`, but widens no tensor to float16. Q4_0 to Q8_0, the K-quants and MXFP4 keep their
/// number of bits. The other types take 8.
GgufCodes load_gguf_codes(std::shared_ptr<const ByteReader> reader);

}  // namespace treadle
TREADLE_PUBLIC_END
