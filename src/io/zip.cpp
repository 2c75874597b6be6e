// Each member is a local header and its data. A directory of all members follows, and then an end
// record that locates it. A field that is too narrow holds all ones, and the zip64 records or a
// member's zip64 extra field then hold the value.

#include "io/zip.h"

#define ZLIB_CONST
#include <zlib.h>

#include <algorithm>

#include "runtime/team.h"

namespace treadle {
namespace {

using U16 = std::uint16_t;
using U32 = std::uint32_t;
using U64 = std::uint64_t;

constexpr std::string_view local_mark = "PK\x03\x04";
constexpr std::string_view entry_mark = "PK\x01\x02";
constexpr std::string_view end_mark = "PK\x05\x06";
constexpr std::string_view wide_end_mark = "PK\x06\x06";
constexpr std::string_view locator_mark = "PK\x06\x07";
constexpr Index local_bytes = 30;
constexpr Index entry_bytes = 46;
constexpr Index end_bytes = 22;
constexpr Index wide_end_bytes = 56;
constexpr Index locator_bytes = 20;

constexpr Index full_16 = 0xffff;
constexpr Index full_32 = 0xffffffff;
constexpr U16 zip64_field = 1;
constexpr U16 padding_field = 0x4246;  // As in PyTorch's archives. Readers skip it.
constexpr U16 plain_version = 20;
constexpr U16 zip64_version = 45;
constexpr U16 encrypted_flag = 1;
constexpr U16 utf8_flag = 1 << 11;
constexpr int raw_deflate = -MAX_WBITS;

constexpr Index most_inflated_bytes = Index{64} << 30;
constexpr Index most_deflate_ratio = 1032;  // Two bits for a run of 258 bytes.
constexpr Index piece_bytes = 1 << 20;

U32 checksum_of(U32 so_far, std::string_view bytes) {
  return crc32_z(so_far, reinterpret_cast<const Bytef*>(bytes.data()), bytes.size());
}

void check_started(int status, const char* op) {
  require<OutOfMemory>(status == Z_OK, op, "zlib could not start: {}", zError(status));
}

std::string directory_bytes(const Input& input) {
  const Index tail_bytes = std::min(input.size(), locator_bytes + end_bytes + full_16);
  const std::string tail = input.bytes(input.size() - tail_bytes, tail_bytes, "the end");
  const std::size_t end =
      tail_bytes < end_bytes ? std::string::npos : tail.rfind(end_mark, tail_bytes - end_bytes);
  input.check(end != std::string::npos,
              "it is truncated at {} bytes, or no zip archive, since no directory ends it",
              input.size());
  U64 length = number_at<U32>(&tail[end + 12]);
  U64 offset = number_at<U32>(&tail[end + 16]);
  if (end >= locator_bytes && tail.compare(end - locator_bytes, 4, locator_mark) == 0) {
    const std::string wide = input.bytes(number_at<U64>(&tail[end - locator_bytes + 8]),
                                         wide_end_bytes, "the zip64 record");
    input.check(wide.starts_with(wide_end_mark), "its zip64 record is damaged");
    length = number_at<U64>(&wide[40]);
    offset = number_at<U64>(&wide[48]);
  }
  input.check_limit(length, most_header_bytes, "the directory");
  return input.bytes(offset, length, "the directory");
}

std::string_view zip64_values(std::string_view extra) {
  while (extra.size() >= 4) {
    const std::string_view field = extra.substr(4, number_at<U16>(&extra[2]));
    if (number_at<U16>(extra.data()) == zip64_field) return field;
    extra.remove_prefix(4 + field.size());
  }
  return {};
}

// Takes the first entry off `directory`.
ZipEntry take_entry(const Input& input, std::string_view& directory) {
  input.check(std::ssize(directory) >= entry_bytes && directory.starts_with(entry_mark),
              "its directory is damaged");
  const char* fields = directory.data();
  const Index name_bytes = number_at<U16>(fields + 28);
  const Index extra_bytes = number_at<U16>(fields + 30);
  const Index length = entry_bytes + name_bytes + extra_bytes + number_at<U16>(fields + 32);
  input.check(length <= std::ssize(directory), "its directory is damaged");

  ZipEntry entry{std::string(directory.substr(entry_bytes, name_bytes))};
  std::string_view wide = zip64_values(directory.substr(entry_bytes + name_bytes, extra_bytes));
  const auto extent_at = [&](int offset) {
    Index value = number_at<U32>(fields + offset);
    if (value != full_32 || wide.size() < sizeof value) return value;
    value = number_at<Index>(wide.data());
    wide.remove_prefix(sizeof value);
    input.check(value >= 0, "its directory is damaged");
    return value;
  };
  entry.size = extent_at(24);
  entry.packed_size = extent_at(20);
  entry.offset = extent_at(42);
  entry.checksum = number_at<U32>(fields + 16);
  const int method = number_at<U16>(fields + 10);
  entry.is_deflated = method == Z_DEFLATED;
  input.check((number_at<U16>(fields + 8) & encrypted_flag) == 0, "member '{}' is encrypted",
              entry.name);
  input.check(method == 0 || entry.is_deflated,
              "member '{}' is compressed by method {}, and only deflate is read", entry.name,
              method);
  directory.remove_prefix(length);
  return entry;
}

// Pieces are deflated apart and end on a byte, so that one after another they are one stream.
std::string deflated(const char* op, std::string_view piece, bool is_last) {
  constexpr int memory_level = 8;
  constexpr std::size_t flush_bytes = 16;
  std::string packed(deflateBound(nullptr, piece.size()) + flush_bytes, '\0');
  z_stream stream{};
  check_started(deflateInit2(&stream, Z_DEFAULT_COMPRESSION, Z_DEFLATED, raw_deflate, memory_level,
                             Z_DEFAULT_STRATEGY),
                op);
  stream.next_in = reinterpret_cast<const Bytef*>(piece.data());
  stream.avail_in = piece.size();
  stream.next_out = reinterpret_cast<Bytef*>(packed.data());
  stream.avail_out = packed.size();
  const int status = deflate(&stream, is_last ? Z_FINISH : Z_SYNC_FLUSH);
  const bool is_whole = status == (is_last ? Z_STREAM_END : Z_OK) && stream.avail_out > 0;
  const std::size_t length = stream.total_out;
  deflateEnd(&stream);
  require<FileError>(is_whole, op, "zlib could not compress: {}", zError(status));
  return packed.substr(0, length);
}

bool needs_zip64(const ZipEntry& entry) {
  return std::max({entry.size, entry.packed_size, entry.offset}) >= full_32;
}

// The fields that a local header and a directory entry have in common.
void add_description(Record& record, const ZipEntry& entry, const Record& extra) {
  constexpr U32 start_of_1980 = 0x21 << 16;
  const bool is_wide = needs_zip64(entry);
  record.number<U16>(is_wide ? zip64_version : plain_version).number<U16>(utf8_flag);
  record.number<U16>(entry.is_deflated ? Z_DEFLATED : 0).number<U32>(start_of_1980);
  record.number<U32>(entry.checksum);
  record.number<U32>(is_wide ? full_32 : entry.packed_size);
  record.number<U32>(is_wide ? full_32 : entry.size);
  record.number<U16>(entry.name.size()).number<U16>(extra.size());
}

Record extra_field(const ZipEntry& entry, std::initializer_list<Index> values) {
  Record extra;
  if (!needs_zip64(entry)) return extra;
  extra.number<U16>(zip64_field).number<U16>(sizeof(Index) * values.size());
  for (const Index value : values) extra.number<U64>(value);
  return extra;
}

Record local_header(const ZipEntry& entry, Index alignment) {
  Record extra = extra_field(entry, {entry.size, entry.packed_size});
  if (alignment > 1) {
    const Index start = entry.offset + local_bytes + std::ssize(entry.name) + extra.size() + 4;
    const Index padding = (alignment - start % alignment) % alignment;
    extra.number<U16>(padding_field).number<U16>(padding).text(std::string(padding, '\0'));
  }
  Record header;
  add_description(header.text(local_mark), entry, extra);
  return header.text(entry.name).text(extra.bytes());
}

void add_entry(Record& directory, const ZipEntry& entry) {
  constexpr U16 made_on_unix = 3 << 8;
  constexpr U32 plain_file_mode = 0100644U << 16;
  const Record extra = extra_field(entry, {entry.size, entry.packed_size, entry.offset});
  directory.text(entry_mark).number<U16>(made_on_unix | zip64_version);
  add_description(directory, entry, extra);
  directory.number<U16>(0).number<U16>(0).number<U16>(0);  // Comment, disk, inner attributes.
  directory.number<U32>(plain_file_mode).number<U32>(needs_zip64(entry) ? full_32 : entry.offset);
  directory.text(entry.name).text(extra.bytes());
}

}  // namespace

std::vector<ZipEntry> read_zip_directory(const Input& input) {
  const std::string directory = directory_bytes(input);
  std::vector<ZipEntry> entries;
  Index unclaimed = input.size();
  for (std::string_view rest = directory; !rest.empty();) {
    const ZipEntry& entry = entries.emplace_back(take_entry(input, rest));
    const std::string label = "member '" + entry.name + "'";
    input.check_present(entry.offset, entry.packed_size, label);
    unclaimed -= entry.packed_size;
    input.check(unclaimed >= 0, "its members overlap");
    if (entry.is_deflated) input.check_limit(entry.size, most_inflated_bytes, label);
    input.check(entry.is_deflated ? entry.size / most_deflate_ratio <= entry.packed_size
                                  : entry.size == entry.packed_size,
                "{} claims {} bytes, which its {} cannot give", label, entry.size,
                entry.packed_size);
  }
  return entries;
}

ZipMember::ZipMember(const Input& input, const ZipEntry& entry)
    : input_(input), entry_(entry), packed_left_(entry.packed_size), left_(entry.size) {
  const std::string header = input.bytes(entry.offset, local_bytes, entry.name);
  input.check(header.starts_with(local_mark), "member '{}' is damaged", entry.name);
  position_ =
      entry.offset + local_bytes + number_at<U16>(&header[26]) + number_at<U16>(&header[28]);
  input.check_present(position_, packed_left_, entry.name);
  if (!entry.is_deflated) return;
  stream_ = std::make_unique<z_stream>();
  check_started(inflateInit2(stream_.get(), raw_deflate), "load");
}

ZipMember::~ZipMember() {
  if (stream_) inflateEnd(stream_.get());
}

void ZipMember::read(char* out, Index bytes) {
  input_.check(bytes <= left_, "member '{}' is truncated at {} bytes", entry_.name, entry_.size);
  for (Index done = 0; done < bytes; done += piece_bytes) {
    const Index length = std::min(piece_bytes, bytes - done);
    stream_ ? inflate_into(out + done, length) : read_packed(out + done, length);
    checksum_ = checksum_of(checksum_, std::string_view(out + done, length));
  }
  left_ -= bytes;
  input_.check(left_ > 0 || !entry_.has_checksum || checksum_ == entry_.checksum,
               "member '{}' is damaged: its checksum is wrong", entry_.name);
}

void ZipMember::read_packed(char* out, Index bytes) {
  input_.read(out, position_, bytes);
  position_ += bytes;
  packed_left_ -= bytes;
}

void ZipMember::inflate_into(char* out, Index bytes) {
  stream_->next_out = reinterpret_cast<Bytef*>(out);
  stream_->avail_out = bytes;
  while (stream_->avail_out > 0) {
    if (stream_->avail_in == 0) {
      packed_.resize(std::min(piece_bytes, packed_left_));
      read_packed(packed_.data(), std::ssize(packed_));
      stream_->next_in = reinterpret_cast<const Bytef*>(packed_.data());
      stream_->avail_in = packed_.size();
    }
    const int status = inflate(stream_.get(), Z_NO_FLUSH);
    input_.check(status == Z_OK || (status == Z_STREAM_END && stream_->avail_out == 0),
                 "member '{}' is damaged: it does not inflate to its {} bytes", entry_.name,
                 entry_.size);
  }
}

void ZipWriter::add(const std::string& name, std::initializer_list<std::string_view> parts) {
  require(std::ssize(name) <= full_16, op_, "a member's name may take {} bytes, got {}", full_16,
          name.size());
  require(name.find('\0') == std::string::npos, op_, "a name must not hold a null character");
  ZipEntry entry{.name = name, .offset = position_};
  std::vector<std::string_view> pieces;
  for (const std::string_view part : parts) {
    entry.size += std::ssize(part);
    for (std::size_t start = 0; start < part.size(); start += piece_bytes)
      pieces.push_back(part.substr(start, piece_bytes));
  }
  // What would be too large to read back is stored.
  entry.is_deflated = deflates_ && entry.size > 0 && entry.size <= most_inflated_bytes;

  const Index count = std::ssize(pieces);
  std::vector<U32> checksums(count);
  std::vector<std::string> packed(entry.is_deflated ? count : 0);
  parallel_each(count, entry.size / std::max<Index>(count, 1), [&](Index i) {
    checksums[i] = checksum_of(0, pieces[i]);
    if (entry.is_deflated) packed[i] = deflated(op_, pieces[i], i == count - 1);
  });
  for (Index i = 0; i < count; ++i) {
    entry.checksum = crc32_combine(entry.checksum, checksums[i], std::ssize(pieces[i]));
    if (entry.is_deflated) pieces[i] = packed[i];
    entry.packed_size += std::ssize(pieces[i]);
  }

  write(local_header(entry, alignment_).bytes());
  for (const std::string_view piece : pieces) write(piece);
  add_entry(directory_, entry);
  ++count_;
}

void ZipWriter::finish() {
  const Index offset = position_;
  const Index length = directory_.size();
  require(length <= most_header_bytes, op_, "the directory takes {} bytes, and the limit is {}",
          length, most_header_bytes);
  write(directory_.bytes());
  Record end;
  if (count_ >= full_16 || offset >= full_32) {
    end.text(wide_end_mark).number<U64>(wide_end_bytes - 12);
    end.number<U16>(zip64_version).number<U16>(zip64_version).number<U64>(0);  // No other disks.
    end.number<U64>(count_).number<U64>(count_).number<U64>(length).number<U64>(offset);
    end.text(locator_mark).number<U32>(0).number<U64>(position_).number<U32>(1);
  }
  const Index count = std::min(count_, full_16);
  end.text(end_mark).number<U32>(0).number<U16>(count).number<U16>(count);
  end.number<U32>(length).number<U32>(std::min(offset, full_32)).number<U16>(0);
  write(end.bytes());
}

void ZipWriter::write(std::string_view bytes) {
  if (!bytes.empty()) writer_.write(bytes.data(), bytes.size());
  position_ += std::ssize(bytes);
}

}  // namespace treadle
