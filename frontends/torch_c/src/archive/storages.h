#pragma once

// The elements that a file holds for its tensors, and the dtypes that they load as.

#include <map>
#include <span>

#include "tensor.h"

namespace treadle::torch {

struct StoredType {
  /// Of PyTorch's dtype.
  std::string_view name;
  /// What pickles and model.json call it, if they do.
  std::string_view storage_class;
  std::string_view legacy_name;
  /// What it loads as.
  Dtype dtype;
  /// An element is stored as one such number, or as two if it is complex.
  Dtype number = dtype;
  /// For a float of 8 bits.
  float (*value_of)(int code) = nullptr;

  Index bytes() const { return static_cast<Index>(size_of(number)) * (is_complex(dtype) ? 2 : 1); }
};
/// The first row that loads as a dtype is that dtype itself.
std::span<const StoredType> stored_types();

/// Where a tensor's storage is, and what the file says of it.
struct StoredElements {
  std::string member;
  const StoredType* type;
  /// The legacy layout gives none.
  std::optional<Index> count;
  std::string device;
  /// Before PyTorch 1.0, a storage could start within another.
  Index first = 0;
};

/// A file with runs of bytes by name, which are its members.
class Storages {
 public:
  virtual ~Storages() = default;

  /// Tensors of one member and one type share their storage. `window` counts in `type`.
  Tensor tensor(const StoredElements& elements, const StoredType& type, const Geometry& window);

 protected:
  /// Nothing if there is no such member.
  virtual std::optional<Index> bytes_in(const std::string& member) const = 0;
  /// A member that holds exactly these elements.
  virtual Array array(const std::string& member, const Shape& shape, Dtype dtype) const = 0;

  bool is_big_endian_ = false;

 private:
  Array elements_of(const std::string& member, const StoredType& type, const Shape& shape) const;

  std::map<std::pair<std::string, const StoredType*>, std::shared_ptr<Storage>> storages_;
};

}  // namespace treadle::torch
