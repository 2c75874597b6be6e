#pragma once

// PyTorch's zip archives: .ot files, and TorchScript modules in both layouts.

#include <span>

#include "script/syntax.h"
#include "treadle/zip.h"

namespace treadle::torch {

/// For a pickle, for model.json, for all source files together and for all tensors' names.
inline constexpr Index most_text_bytes = Index{32} << 20;
/// For the values of a pickle, and for submodules.
inline constexpr int deepest_nesting = 100;

/// What pickles and model.json call a dtype.
struct StoredType {
  Type type;
  const char* storage_class;
  const char* legacy_name;
};
std::span<const StoredType> stored_types();

/// Where a tensor's storage is, and what the archive says of it.
struct StoredElements {
  std::string member;
  Dtype dtype;
  /// The legacy layout gives none.
  std::optional<Index> count;
  std::string device;
};

/// Members are named from within the archive's top folder.
class Archive {
 public:
  explicit Archive(const std::string& path);

  bool has(const std::string& member) const { return zip_.size_of(top_ + member).has_value(); }
  std::string text(const std::string& member) const;
  /// The members in `folder`, at any depth.
  std::vector<std::string> members_in(const std::string& folder) const;
  /// Tensors of one member share their storage.
  Tensor tensor(const StoredElements& elements, const Geometry& window, bool requires_grad);

 private:
  ZipArchive zip_;
  std::string top_;
  std::map<std::string, std::shared_ptr<Storage>> storages_;
};

/// All that an archive holds.
struct Contents {
  /// The module. In a checkpoint of `torch.save`, it is a dict or a tensor.
  Value root;
  Value::Items constants;
  script::Definitions definitions;
  /// These two say what some ops mean.
  int version = 1;
  bool is_from_pytorch_2 = false;
};
Contents read_archive(const std::string& path);
Contents read_legacy_archive(Archive& archive);

struct NamedTensor {
  std::string name;
  Tensor tensor;
  bool is_parameter = true;
};
/// Those of the module and its submodules, in the file's order, with names such as "fc.weight".
std::vector<NamedTensor> named_tensors(const Contents& contents);
/// Writes a module that has these parameters.
void write_archive(const std::string& path, const std::vector<NamedTensor>& tensors);

}  // namespace treadle::torch
