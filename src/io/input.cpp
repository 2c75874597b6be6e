#include "io/input.h"

#include <algorithm>

#include "graph/primitive.h"
#include "runtime/releases.h"
#include "runtime/team.h"

namespace treadle {
namespace {

template <class Word>
void swap_words(char* data, Index bytes, Word (*swapped)(Word)) {
  for (Index i = 0; i < bytes; i += sizeof(Word)) {
    const Word word = swapped(number_at<Word>(data + i));
    std::memcpy(data + i, &word, sizeof word);
  }
}

struct Load final : Primitive {
  Load(Input source, Index start, Index length, Input::Fill filler)
      : input(std::move(source)), offset(start), bytes(length), fill(std::move(filler)) {}
  const char* name() const override { return "Load"; }
  bool evaluate_directly(const Call& call) const override {
    input.check_present(offset, bytes, "the data");
    std::vector<char*> out;
    for (const Array& output : call.outputs) {
      allocate(node(output));
      out.push_back(node(output).data);
    }
    fill(input, out);
    return true;
  }

  Input input;
  Index offset;
  Index bytes;
  Input::Fill fill;
};

}  // namespace

void swap_byte_order(char* data, Index bytes, Dtype dtype) {
  switch (is_complex(dtype) ? size_of(dtype) / 2 : size_of(dtype)) {
    case 2: return swap_words(data, bytes, +[](std::uint16_t x) { return __builtin_bswap16(x); });
    case 4: return swap_words(data, bytes, +[](std::uint32_t x) { return __builtin_bswap32(x); });
    case 8: return swap_words(data, bytes, +[](std::uint64_t x) { return __builtin_bswap64(x); });
    default: return;
  }
}

Input::Input(std::shared_ptr<const ByteReader> reader, FileFormat format, const char* label)
    : reader_(with_delayed_release(std::move(reader))),
      format_(format),
      label_(label != nullptr ? label : extension_of(format)) {
  require(reader_ != nullptr, "load", "the reader must not be null");
  size_ = reader_->size();
  require(size_ >= 0, "load", "the size of '{}' must not be negative, got {}", reader_->name(),
          size_);
}

void Input::refuse_with(const char* pattern, std::initializer_list<Shown> values) const {
  const std::string impostor = describe_impostor(*reader_, format_);
  fail<FileError>("load", "cannot read '{}' as {}: {}", reader_->name(), label_,
                  impostor.empty() ? formatted(pattern, values) : "it is " + impostor);
}

void Input::check_present(std::uint64_t offset, std::uint64_t bytes, std::string_view what) const {
  const auto size = static_cast<std::uint64_t>(size_);
  check(offset <= size && bytes <= size - offset,
        "it is truncated at {} bytes, and {} takes {} from byte {} on", size, what, bytes, offset);
}

void Input::check_limit(std::uint64_t bytes, Index most, std::string_view what) const {
  check(bytes <= static_cast<std::uint64_t>(most), "{} claims {} bytes, and the limit is {}", what,
        bytes, most);
}

Index Input::element_count(const Shape& shape, std::string_view what) const {
  try {
    return checked_count("load", shape);
  } catch (const std::invalid_argument&) {
    refuse("{} has the impossible shape {}", what, shape);
  }
}

void Input::read(void* out, Index offset, Index bytes) const {
  if (bytes > 0) reader_->read(out, offset, bytes);
}

std::string Input::bytes(std::uint64_t offset, std::uint64_t count, std::string_view what) const {
  check_present(offset, count, what);
  std::string text(count, '\0');
  read(text.data(), static_cast<Index>(offset), std::ssize(text));
  return text;
}

void Input::for_each(Index count, const std::function<void(Index)>& task) const {
  if (reader_->is_lasting()) return parallel_for(count, task);
  for (Index i = 0; i < count; ++i) task(i);
}

Arrays Input::arrays(Index offset, Index bytes, std::span<const Spec> specs, Fill fill) const {
  if (reader_->is_lasting()) {
    PrimitivePtr load = primitive<Load>(*this, offset, bytes, std::move(fill));
    if (specs.size() > 1) return make_arrays(specs, std::move(load), {}, DeviceType::cpu);
    return {make_array(specs[0].shape, specs[0].dtype, std::move(load), {}, DeviceType::cpu)};
  }
  check_present(offset, bytes, "the data");
  Arrays results;
  std::vector<char*> out;
  for (const Spec& spec : specs) {
    results.push_back(make_uninitialized(spec.shape, spec.dtype));
    out.push_back(node(results.back()).data);
  }
  fill(*this, out);
  return results;
}

Array Input::array(Index offset, const Spec& spec, bool is_big_endian) const {
  const Dtype dtype = spec.dtype;
  const Index bytes = treadle::element_count(spec.shape) * static_cast<Index>(size_of(dtype));
  const auto fill = [=](const Input& input, std::span<char* const> out) {
    constexpr Index piece = 2 << 20;
    input.for_each(ceil_div(bytes, piece), [&](Index i) {
      const Index length = std::min(bytes - i * piece, Index{piece});
      input.read(out[0] + i * piece, offset + i * piece, length);
      if (is_big_endian) swap_byte_order(out[0] + i * piece, length, dtype);
    });
  };
  return arrays(offset, bytes, {&spec, 1}, fill)[0];
}

}  // namespace treadle
