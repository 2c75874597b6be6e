// The patches of an image as the columns of a matrix, and the sum that puts them back.

#include "families/conv.h"
#include "ops/nn/images.h"
#include "window.h"

namespace treadle::torch {
namespace {

class Patches {
 public:
  Patches(const Shape& size, const Shape& dilation, const Shape& padding, const Shape& stride)
      : size_(per_dimension("the kernel size", size, 2, 1)),
        dilation_(per_dimension("the dilation", dilation, 2, 1)),
        padding_(per_dimension("the padding", padding, 2, 0)),
        stride_(per_dimension("the stride", stride, 2, 1)) {}

  Index area() const { return size_[0] * size_[1]; }

  /// ([batch,] channels * area, patches)
  Array columns(const Array& x) const {
    const int rows = x.ndim() - 2;
    std::vector<std::pair<Index, Index>> widths(x.ndim());
    for (int i = 0; i < 2; ++i) widths[rows + i] = {padding_[i], padding_[i]};
    const Array padded = pad(x, widths);
    Geometry window = Geometry::contiguous(padded.shape());
    for (int i = 0; i < 2; ++i) {
      const Index room = padded.shape(rows + i) - (size_[i] - 1) * dilation_[i] - 1;
      require(room >= 0, "a kernel of size {} and dilation {} does not fit in the padded sizes {}",
              size_, dilation_, padded.shape());
      const Index pitch = window.strides[rows + i];
      window.insert(window.rank(), room / stride_[i] + 1, pitch * std::min(stride_[i], room));
      window.sizes[rows + i] = size_[i];
      window.strides[rows + i] = size_[i] > 1 ? pitch * dilation_[i] : 0;
    }
    return flatten(flatten(read_window(padded, window), -2), rows - 1, rows + 1);
  }

 private:
  Shape size_;
  Shape dilation_;
  Shape padding_;
  Shape stride_;
};

}  // namespace

Tensor ops::im2col(const Tensor& self, const Shape& kernel_size, const Shape& dilation,
                   const Shape& padding, const Shape& stride) {
  const Patches patches(kernel_size, dilation, padding, stride);
  require_images(self, 2);
  require_floating(self);
  return compute({self}, [&](const Array& x) { return patches.columns(x); });
}

Tensor ops::col2im(const Tensor& self, const Shape& output_size, const Shape& kernel_size,
                   const Shape& dilation, const Shape& padding, const Shape& stride) {
  const Patches patches(kernel_size, dilation, padding, stride);
  const Shape lengths = per_dimension("the output size", output_size, 2, 1);
  require_images(self, 1);
  require(self.size(-2) % patches.area() == 0,
          "the rows must be a multiple of the kernel's area of {}, got sizes {}", patches.area(),
          self.sizes());
  Shape sizes = with_lengths(self.sizes(), {self.size(-2) / patches.area(), lengths[0]});
  sizes.push_back(lengths[1]);
  const Index count = patches.columns(zeros(sizes)).shape(-1);
  require(self.size(-1) == count, "an output of size {} has {} patches, but the input has sizes {}",
          lengths, count, self.sizes());
  return adjoint(self, sizes, [&](const Array& x) { return patches.columns(x); });
}

}  // namespace treadle::torch
