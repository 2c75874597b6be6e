// An .npy file is a mark, a version, the length of its header, a header that is a Python dict, and
// then the elements. An .npz file is a zip archive of such files.

#include <algorithm>
#include <charconv>

#include "base/shape.h"
#include "io/zip.h"
#include "treadle/ops/layout.h"

namespace treadle {
namespace {

constexpr std::string_view mark = "\x93NUMPY";
constexpr std::string_view member_extension = ".npy";
constexpr Index most_dict_bytes = 1 << 20;
// NumPy has no bfloat16. MLX and ml_dtypes store it as two opaque bytes.
constexpr std::string_view type_codes[dtype_count] = {"b1", "u1", "u2", "u4", "u8", "i1", "i2",
                                                      "i4", "i8", "f2", "f4", "f8", "V2", "c8"};

struct Header {
  /// Of the elements as they are stored, so with the axes reversed in Fortran order.
  Spec stored{};
  bool is_big_endian = false;
  bool is_fortran_order = false;

  Array arranged(const Array& elements) const {
    return is_fortran_order ? transpose(elements) : elements;
  }
};

class DictParser {
 public:
  DictParser(const Input& input, std::string_view text, const std::string& label)
      : input_(input), text_(text), label_(label) {}

  Header parse() {
    std::optional<std::string_view> type;
    std::optional<bool> is_fortran_order;
    std::optional<Shape> shape;
    expect("{");
    while (!accept("}")) {
      const std::string_view key = quoted();
      expect(":");
      if (key == "descr") {
        input_.check(!accept("["), "{} holds records, which have no dtype here", label_);
        type = quoted();
      } else if (key == "fortran_order") {
        is_fortran_order = accept("True");
        check(*is_fortran_order || accept("False"));
      } else {
        check(key == "shape");
        shape = lengths();
      }
      accept(",");
    }
    check(type && is_fortran_order && shape);
    input_.element_count(*shape, label_);
    if (*is_fortran_order) std::reverse(shape->begin(), shape->end());
    return {{*shape, dtype_for(*type)}, type->starts_with('>'), *is_fortran_order};
  }

 private:
  void check(bool condition) const {
    input_.check(condition, "the header of {} is damaged", label_);
  }
  bool accept(std::string_view token) {
    text_.remove_prefix(std::min(text_.find_first_not_of(" \t\r\n"), text_.size()));
    if (!text_.starts_with(token)) return false;
    text_.remove_prefix(token.size());
    return true;
  }
  void expect(std::string_view token) { check(accept(token)); }

  std::string_view quoted() {
    const bool is_double = accept("\"");
    if (!is_double) expect("'");
    const std::size_t end = text_.find(is_double ? '"' : '\'');
    check(end != std::string_view::npos);
    const std::string_view value = text_.substr(0, end);
    text_.remove_prefix(end + 1);
    return value;
  }

  Shape lengths() {
    Shape shape;
    expect("(");
    while (!accept(")")) {
      input_.check(shape.size() < max_rank, "{} has more than {} axes", label_, max_rank);
      Index length = 0;
      const auto [end, error] = std::from_chars(text_.data(), text_.data() + text_.size(), length);
      check(error == std::errc());
      text_.remove_prefix(end - text_.data());
      shape.push_back(length);
      accept("L");  // From Python 2.
      check(accept(",") || text_.starts_with(')'));
    }
    return shape;
  }

  Dtype dtype_for(std::string_view type) const {
    const std::string_view code =
        type.substr(std::min(type.find_first_not_of("<>|="), type.size()));
    input_.check(!code.starts_with('O'), "{} holds pickled Python objects", label_);
    const auto* known = std::ranges::find(type_codes, code);
    input_.check(known != std::end(type_codes), "{} has the unsupported dtype '{}'{}", label_, type,
                 code == "c16" ? "; convert it to complex64 first" : "");
    return static_cast<Dtype>(known - std::begin(type_codes));
  }

  const Input& input_;
  std::string_view text_;
  const std::string& label_;
};

// `next(count)` gives the next bytes of the file.
Header read_header(const Input& input, const std::string& label,
                   const std::function<std::string(Index)>& next) {
  const std::string start = next(std::ssize(mark) + 2);
  input.check(start.starts_with(mark), "{} does not start as an .npy file does", label);
  const int version = static_cast<unsigned char>(start[mark.size()]);
  input.check(version >= 1 && version <= 3, "{} has version {}, and versions 1 to 3 are read",
              label, version);
  const Index length = version == 1 ? number_at<std::uint16_t>(next(2).data())
                                    : number_at<std::uint32_t>(next(4).data());
  input.check_limit(length, most_dict_bytes, "the header of " + label);
  return DictParser(input, next(length), label).parse();
}

// Version 1, whose header has room for the most axes that an array may have.
Record header_for(const Array& array) {
  constexpr Index alignment = 64;
  constexpr Index prefix = std::ssize(mark) + 4;
  std::string dict = std::string("{'descr': '") + (array.itemsize() == 1 ? '|' : '<') +
                     std::string(type_codes[static_cast<int>(array.dtype())]) +
                     "', 'fortran_order': False, 'shape': " + Shown(array.shape()).text() + ", }";
  dict.resize(round_up(prefix + std::ssize(dict) + 1, alignment) - prefix, ' ');
  dict.back() = '\n';
  Record header;
  header.text(mark).number<std::uint8_t>(1).number<std::uint8_t>(0);
  return header.number<std::uint16_t>(dict.size()).text(dict);
}

struct Member {
  Header header;
  OptionalArray elements;
};

Member read_member(const Input& input, const ZipEntry& entry) {
  const std::string label = "member '" + entry.name + "'";
  ZipMember member(input, entry);
  const Header header = read_header(input, label, [&](Index count) {
    std::string bytes(count, '\0');
    member.read(bytes.data(), count);
    return bytes;
  });
  const auto& [shape, dtype] = header.stored;
  const Index bytes = element_count(shape) * static_cast<Index>(size_of(dtype));
  input.check(bytes == member.bytes_left(), "{} needs {} bytes of data, and has {}", label, bytes,
              member.bytes_left());
  const Array elements = make_uninitialized(shape, dtype);
  member.read(node(elements).data, bytes);
  if (header.is_big_endian) swap_byte_order(node(elements).data, bytes, dtype);
  return {header, elements};
}

// Archivers add folders, and macOS its own notes on each file.
bool is_clutter(const ZipEntry& entry) {
  return entry.name.ends_with('/') || entry.name.starts_with("__MACOSX/");
}

void write_archive(const char* op, ByteWriter& writer, const NamedArrays& arrays, bool deflates) {
  eval_values(arrays);
  ZipWriter archive(op, writer, deflates);
  for (const auto& [name, array] : arrays) {
    const Array dense = in_row_major_order(array);
    archive.add(name + std::string(member_extension), {header_for(dense).bytes(), bytes_of(dense)});
  }
  archive.finish();
}

}  // namespace

Array load(std::shared_ptr<const ByteReader> reader) {
  const Input input(std::move(reader), FileFormat::npy);
  Index position = 0;
  const Header header = read_header(input, "the array", [&](Index count) {
    return input.bytes(std::exchange(position, position + count), count, "the header");
  });
  return header.arranged(input.array(position, header.stored, header.is_big_endian));
}

Array load(const std::string& path) { return load(open_file(path)); }

void save(ByteWriter& writer, const Array& array) {
  const Array dense = in_row_major_order(array);
  header_for(dense).write_to(writer);
  write_elements(writer, dense);
}

void save(const std::string& path, const Array& array) {
  write_file("save", with_extension(path, FileFormat::npy),
             [&](ByteWriter& file) { save(file, array); });
}

NamedArrays load_npz(std::shared_ptr<const ByteReader> reader) {
  const Input input(std::move(reader), FileFormat::npz);
  std::vector<ZipEntry> entries = read_zip_directory(input);
  std::erase_if(entries, is_clutter);
  for (const ZipEntry& entry : entries) {
    input.check(!entry.name.ends_with("/data.pkl"),
                "it is a PyTorch checkpoint; convert it to safetensors first");
  }
  std::vector<Member> members(entries.size());
  input.for_each(std::ssize(entries),
                 [&](Index i) { members[i] = read_member(input, entries[i]); });

  NamedArrays arrays;
  for (std::size_t i = 0; i < entries.size(); ++i) {
    std::string name = entries[i].name;
    if (name.ends_with(member_extension)) name.resize(name.size() - member_extension.size());
    // An archive that was added to may hold a name twice. As in NumPy, the last counts.
    arrays.insert_or_assign(name, members[i].header.arranged(*members[i].elements));
  }
  return arrays;
}

NamedArrays load_npz(const std::string& path) { return load_npz(open_file(path)); }

void savez(ByteWriter& writer, const NamedArrays& arrays) {
  write_archive("savez", writer, arrays, false);
}

void savez(const std::string& path, const NamedArrays& arrays) {
  write_file("savez", with_extension(path, FileFormat::npz),
             [&](ByteWriter& file) { savez(file, arrays); });
}

void savez_compressed(ByteWriter& writer, const NamedArrays& arrays) {
  write_archive("savez_compressed", writer, arrays, true);
}

void savez_compressed(const std::string& path, const NamedArrays& arrays) {
  write_file("savez_compressed", with_extension(path, FileFormat::npz),
             [&](ByteWriter& file) { savez_compressed(file, arrays); });
}

}  // namespace treadle
