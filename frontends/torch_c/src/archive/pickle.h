#pragma once

// Python's pickles of protocol 2, as PyTorch writes them.

#include "archive/archive.h"

namespace treadle::torch {

enum class Opcode : std::uint8_t {
  mark = '(',
  empty_tuple = ')',
  stop = '.',
  real = 'G',
  int32 = 'J',
  uint8 = 'K',
  uint16 = 'M',
  none = 'N',
  persistent_id = 'Q',
  reduce = 'R',
  short_text = 'U',
  text = 'X',
  empty_list = ']',
  append = 'a',
  build = 'b',
  global = 'c',
  append_all = 'e',
  get = 'h',
  long_get = 'j',
  put = 'q',
  long_put = 'r',
  set_item = 's',
  tuple = 't',
  set_items = 'u',
  empty_dict = '}',
  protocol = 0x80,
  new_object = 0x81,
  tuple_1 = 0x85,
  tuple_2 = 0x86,
  tuple_3 = 0x87,
  true_ = 0x88,
  false_ = 0x89,
  long_integer = 0x8a,
  empty_set = 0x8f,
};

/// The value in the member `name`.pkl, whose storages are in the folder `name`. It builds plain
/// data, tensors and instances of the archive's own classes, and runs no code. The legacy layout
/// refers to `tensors` by number.
Value read_pickle(Archive& archive, const std::string& name, const script::Definitions& definitions,
                  std::span<const Value> tensors = {});
/// The same for a pickle that is no member of an archive. Its storages are named by their keys.
Value read_pickle(Storages& storages, std::string_view bytes);

/// What a pickle holds, but for its tensors, which are None.
struct PickleOutline {
  Value value;
  std::string_view bytes;
  /// By key.
  std::map<std::string, const StoredType*> storage_types;
};
/// Of the pickle with which `bytes` start.
PickleOutline outline_pickle(std::string_view bytes);

}  // namespace treadle::torch
