#pragma once

// PyTorch's files: .ot files, checkpoints, and TorchScript modules in both layouts.

#include <span>

#include "archive/storages.h"
#include "script/syntax.h"
#include "treadle/zip.h"

namespace treadle::torch {

/// For a pickle, for model.json, for all source files together and for all tensors' names.
inline constexpr Index most_text_bytes = Index{32} << 20;
/// For the values of a pickle, and for submodules.
inline constexpr int deepest_nesting = 100;

/// Members are named from within the archive's top folder.
class Archive final : public Storages {
 public:
  explicit Archive(std::shared_ptr<const ByteReader> file);

  bool has(const std::string& member) const { return bytes_in(member).has_value(); }
  std::string text(const std::string& member) const;
  /// The members in `folder`, at any depth.
  std::vector<std::string> members_in(const std::string& folder) const;

 private:
  std::optional<Index> bytes_in(const std::string& member) const override;
  Array array(const std::string& member, const Shape& shape, Dtype dtype) const override;

  ZipArchive zip_;
  std::string top_;
};

/// All that an archive holds.
struct Contents {
  /// The module. In a checkpoint of `torch.save`, it is whatever was saved.
  Value root;
  Value::Items constants;
  script::Definitions definitions;
  /// These two say what some ops mean.
  int version = 1;
  bool is_from_pytorch_2 = false;
};
Contents read_archive(const std::string& path);
Contents read_legacy_archive(Archive& archive);

/// Before PyTorch 1.6, `torch.save` wrote a stream of pickles and elements, and no zip archive.
bool is_stream(const ByteReader& file);
Contents read_stream(const ByteReader& file);

/// Stands for a tensor that the interface cannot hold, so that the file's others still load.
struct Unreadable final : Value::Object {
  explicit Unreadable(std::string what) : description(std::move(what)) {}
  /// Such as "a nested tensor".
  std::string description;
};

struct NamedTensor {
  std::string name;
  Tensor tensor;
  bool is_parameter = true;
  /// If there is no tensor, the description of its `Unreadable`.
  std::string unreadable = {};

  /// Throws if there is no tensor.
  const Tensor& checked() const;
};
/// Those of the module and its submodules, in the file's order, with names such as "fc.weight".
/// In a checkpoint, the items of a list are named by their positions.
std::vector<NamedTensor> named_tensors(const Contents& contents);
/// Writes a module that has these parameters.
void write_archive(const std::string& path, const std::vector<NamedTensor>& tensors);

}  // namespace treadle::torch
