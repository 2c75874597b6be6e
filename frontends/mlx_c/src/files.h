#pragma once

// A client's own readers and writers, exported functions, and graphs as text.

#include <bit>
#include <cstdio>

#include "closures.h"

namespace treadle::mlxc {

/// `mlx_io_vtable` before mlx-c 0.7, when no callback could say that it had failed.
struct VoidVtable {
  bool (*is_open)(void*);
  bool (*good)(void*);
  std::size_t (*tell)(void*);
  void (*seek)(void*, std::int64_t, int);
  void (*read)(void*, char*, std::size_t);
  void (*read_at_offset)(void*, char*, std::size_t, std::size_t);
  void (*write)(void*, const char*, std::size_t);
  const char* (*label)(void*);
  void (*free)(void*);
};

/// A client's descriptor with its callbacks, in one form for all levels of the interface.
struct Channel {
  Owner descriptor;
  bool (*is_open)(void*);
  bool (*good)(void*);
  std::size_t (*tell)(void*);
  const char* (*label)(void*);
  // These tell whether all went well, as far as the level lets the client say.
  std::function<bool(std::int64_t offset, int whence)> seek;
  std::function<bool(char* data, std::size_t bytes, std::size_t offset)> read_at;
  std::function<bool(const char* data, std::size_t bytes)> write;

  std::string name() const;
};

template <class Vtable>
Channel channel_of(void* descriptor, Vtable table) {
  const auto gives = [descriptor](auto function, const char* name, auto is_success,
                                  auto... values) {
    if constexpr (std::is_void_v<decltype(function(descriptor, values...))>) {
      checked(function, name)(descriptor, values...);
      return true;
    } else {
      return is_success(checked(function, name)(descriptor, values...));
    }
  };
  const auto is_not_negative = [](int status) { return status >= 0; };
  const auto all_of = [](std::size_t bytes) {
    return [bytes](std::size_t moved) { return moved == bytes; };
  };
  return {own(descriptor, table.free),
          table.is_open,
          table.good,
          table.tell,
          table.label,
          [=](std::int64_t offset, int whence) {
            return gives(table.seek, "seek", is_not_negative, offset, whence);
          },
          [=](char* data, std::size_t bytes, std::size_t offset) {
            return gives(table.read_at_offset, "read_at_offset", all_of(bytes), data, bytes,
                         offset);
          },
          [=](const char* data, std::size_t bytes) {
            return gives(table.write, "write", all_of(bytes), data, bytes);
          }};
}

/// The bytes from the channel's position to its end, or as far as they are asked for if `seek`
/// cannot find that. They are read on the calling thread.
std::shared_ptr<const ByteReader> reader_of(const Channel& channel);
void save_to(const Channel& channel, const Array& array);
void save_to(const Channel& channel, const NamedArrays& arrays, const Metadata& metadata);

struct Exporter {
  std::string path;
  KeywordFunction function;
  FunctionExporter traces;

  /// Adds a trace, and writes the file with all so far.
  void add(const Arrays& args, const NamedArrays& kwargs);
};

/// `function`, with any named arguments after the others in the order of their names.
KeywordFunction with_keywords(const Function& function);

/// Named arguments that no trace has count as positional ones, in the order of their names.
Arrays call_imported(const KeywordFunction& function, const Arrays& args,
                     const NamedArrays& kwargs);

/// Names for the arrays of a graph, which it keeps alive.
class Namer {
 public:
  void set_name(const Array& array, const std::string& name);
  /// Makes one up if the array has none.
  const std::string& name_of(const Array& array);
  void write_dot(std::FILE* file, const Arrays& outputs) const;
  void write_text(std::FILE* file, const Arrays& outputs) const;

 private:
  NamedArrays by_name() const;

  std::map<std::uintptr_t, std::pair<Array, std::string>> names_;
};

TREADLE_HANDLE(mlx_io_reader, Channel);
TREADLE_HANDLE(mlx_io_writer, Channel);
TREADLE_HANDLE(mlx_io_gguf, Gguf);
TREADLE_HANDLE(mlx_function_exporter, Exporter);
TREADLE_HANDLE(mlx_imported_function, KeywordFunction);
TREADLE_HANDLE(mlx_node_namer, Namer);

}  // namespace treadle::mlxc
