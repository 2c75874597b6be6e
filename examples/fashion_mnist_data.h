#pragma once

// Reads Fashion-MNIST, as Debian's dataset-fashion-mnist installs it.

#include <treadle/error.h>
#include <treadle/ops.h>
#include <zlib.h>

#include <cerrno>
#include <cstring>

namespace fashion_mnist {

using namespace treadle;

inline constexpr const char* usual_folder = "/usr/share/datasets/fashion-mnist";
inline constexpr Index side = 28;
inline constexpr Index classes = 10;

inline std::vector<std::uint8_t> read_gzip(const std::string& path) {
  constexpr std::size_t most_bytes = std::size_t{1} << 28;
  const std::unique_ptr<gzFile_s, int (*)(gzFile)> file(gzopen(path.c_str(), "rb"), gzclose);
  if (!file) {
    throw FileError("cannot open " + path + ": " + std::strerror(errno) +
                    ". Install Debian's dataset-fashion-mnist, or name its folder.");
  }
  std::vector<std::uint8_t> bytes;
  std::vector<std::uint8_t> block(std::size_t{1} << 20);
  for (int count = 0; (count = gzread(file.get(), block.data(), block.size())) > 0;) {
    bytes.insert(bytes.end(), block.begin(), block.begin() + count);
    if (bytes.size() > most_bytes) throw FileError(path + " is far too large for Fashion-MNIST");
  }
  int status = Z_OK;
  const char* problem = gzerror(file.get(), &status);  // It starts with the path.
  if (status != Z_OK) throw FileError(std::string("the data is damaged: ") + problem);
  return bytes;
}

/// Reads an IDX file of bytes that holds any number of items of `item_shape`.
inline Array read_idx(const std::string& path, const Shape& item_shape) {
  const std::vector<std::uint8_t> bytes = read_gzip(path);
  const auto word = [&](std::size_t i) {
    Index value = 0;
    for (std::size_t j = 0; j < 4; ++j) value = 256 * value + bytes[4 * i + j];
    return value;
  };
  const std::size_t rank = 1 + item_shape.size();
  const std::size_t header = 4 * (1 + rank);
  if (bytes.size() < header || word(0) != static_cast<Index>(0x800 + rank)) {
    throw FileError(path + " is not an IDX file of " + (rank == 1 ? "labels" : "images"));
  }
  Shape shape{word(1)};
  Index size = word(1);
  for (const Index length : item_shape) {
    if (word(1 + shape.size()) != length) throw FileError(path + " has images that are not 28x28");
    shape.push_back(length);
    size *= length;
  }
  if (size != static_cast<Index>(bytes.size() - header)) {
    throw FileError(path + " is damaged: it should hold " + std::to_string(size) +
                    " bytes of data, but holds " + std::to_string(bytes.size() - header));
  }
  return Array::copy_of(bytes.data() + header, shape, Dtype::uint8);
}

struct Dataset {
  Dataset(const std::string& prefix, Index least_count)
      : images(read_idx(prefix + "-images-idx3-ubyte.gz", {side, side})),
        labels(read_idx(prefix + "-labels-idx1-ubyte.gz", {})) {
    if (images.shape(0) != count() || count() < least_count) {
      throw FileError(prefix + "-* must hold as many images as labels, and at least " +
                      std::to_string(least_count) + ", but holds " +
                      std::to_string(images.shape(0)) + " and " + std::to_string(count()));
    }
    if (max(labels).item<Index>() >= classes) {
      throw FileError(prefix + "-labels-idx1-ubyte.gz is damaged: it has a label above 9");
    }
  }
  Index count() const { return labels.size(); }

  Array images;
  Array labels;
};

inline Array rows(const Array& a, Index start, Index count) {
  return subscript(a, {Range{start, start + count}});
}

}  // namespace fashion_mnist
