#include "io/output.h"

#include "base/shape.h"
#include "io/file.h"
#include "treadle/ops/layout.h"

namespace treadle {

Array in_row_major_order(const Array& array) {
  Array dense = is_row_major(array.shape(), array.strides()) ? array : contiguous(array);
  eval({dense});
  return dense;
}

std::string_view bytes_of(const Array& dense) {
  return {static_cast<const char*>(dense.data()), dense.nbytes()};
}

void write_elements(ByteWriter& writer, const Array& array) {
  const Array dense = in_row_major_order(array);
  if (dense.size() > 0) writer.write(dense.data(), dense.nbytes());
}

void eval_values(const NamedArrays& arrays) {
  Arrays values;
  for (const auto& [name, array] : arrays) values.push_back(array);
  eval(values);
}

void write_file(const char* op, const std::string& path,
                const std::function<void(ByteWriter&)>& write) {
  OutputFile file(op, path);
  write(file);
  file.commit();
}

}  // namespace treadle
