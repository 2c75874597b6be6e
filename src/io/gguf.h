#pragma once

// A GGUF file is a mark, a version, the counts of tensors and of metadata entries, those entries,
// each tensor's name, shape, type and offset, and then the aligned data. Shapes list the last axis
// first.

#include <algorithm>
#include <span>

#include "io/formats.h"

namespace treadle::gguf {

using U32 = std::uint32_t;
using U64 = std::uint64_t;

inline constexpr std::string_view mark = "GGUF";
inline constexpr U32 newest_version = 3;
inline constexpr const char* alignment_key = "general.alignment";
inline constexpr Index default_alignment = 32;
inline constexpr Index most_alignment = 1 << 24;

struct TypeId {
  U32 id;
  Dtype dtype;
};

inline constexpr U32 string_id = 8;
inline constexpr U32 list_id = 9;
inline constexpr TypeId value_types[] = {
    {0, Dtype::uint8},   {1, Dtype::int8},   {2, Dtype::uint16},  {3, Dtype::int16},
    {4, Dtype::uint32},  {5, Dtype::int32},  {6, Dtype::float32}, {7, Dtype::bool_},
    {10, Dtype::uint64}, {11, Dtype::int64}, {12, Dtype::float64}};
inline constexpr TypeId tensor_types[] = {
    {0, Dtype::float32}, {1, Dtype::float16}, {24, Dtype::int8},    {25, Dtype::int16},
    {26, Dtype::int32},  {27, Dtype::int64},  {28, Dtype::float64}, {30, Dtype::bfloat16}};

inline std::optional<Dtype> dtype_with_id(std::span<const TypeId> types, U32 id) {
  const auto found = std::ranges::find(types, id, &TypeId::id);
  return found != types.end() ? std::optional(found->dtype) : std::nullopt;
}

inline std::optional<U32> id_of_dtype(std::span<const TypeId> types, Dtype dtype) {
  const auto found = std::ranges::find(types, dtype, &TypeId::dtype);
  return found != types.end() ? std::optional(found->id) : std::nullopt;
}

/// `otherwise` if there is no such key, and nothing if its value is not one integer.
inline std::optional<Index> integer_in(const GgufMetadata& metadata, const char* key,
                                       Index otherwise) {
  const auto found = metadata.find(key);
  if (found == metadata.end()) return otherwise;
  const auto* value = std::get_if<Array>(&found->second);
  if (value == nullptr || value->ndim() != 0 || !is_integer(value->dtype())) return std::nullopt;
  return value->item<Index>();
}

/// Nothing if the metadata gives an alignment that is not valid.
inline std::optional<Index> alignment_in(const GgufMetadata& metadata) {
  const Index alignment = integer_in(metadata, alignment_key, default_alignment).value_or(0);
  return alignment > 0 && alignment <= most_alignment ? std::optional(alignment) : std::nullopt;
}

}  // namespace treadle::gguf
