#include <array>
#include <fstream>
#include <numeric>
#include <vector>

#include "targets.h"
#include "treadle/zip.h"
#include "treadle_torch.h"

namespace treadle::fuzz {
namespace {

bool succeeded() { return treadle_torch_last_error() == nullptr; }

bool save_as_archive(std::string_view input) {
  constexpr std::string_view mark = "\n@@";
  std::vector<ZipContent> members;
  for (std::size_t start = input.find(mark); start != std::string_view::npos;) {
    const std::size_t name = start + mark.size();
    const std::size_t name_end = input.find('\n', name);
    if (name_end == std::string_view::npos) break;
    start = input.find(mark, name_end + 1);
    members.push_back({"m/" + std::string(input.substr(name, name_end - name)),
                       std::string(input.substr(name_end + 1, start - name_end - 1))});
  }
  try {
    save_zip(scratch_path(), members);
    return true;
  } catch (const std::invalid_argument&) {
    return false;  // A name that no archive can have.
  }
}

template <class T>
tensor counting_tensor(int type) {
  std::array<T, 24> values{};
  std::iota(values.begin(), values.end(), T{-9});
  std::int64_t sizes[] = {2, 3, 4};
  return at_tensor_of_data(values.data(), sizes, 3, sizeof(T), type);
}

// Printing reads the first and the last elements of each axis.
void read_and_free(tensor loaded) {
  if (loaded == nullptr) return;
  std::free(at_to_string(loaded, 80));
  at_free(loaded);
}

}  // namespace

bool pickle(std::string_view input) {
  std::string path = scratch_path();
  if (input.starts_with('\x80')) {
    std::ofstream(path, std::ios::binary) << input;
  } else if (!save_as_archive(input)) {
    return false;
  }
  at_load_callback(path.data(), [](char* /*name*/, tensor loaded) { read_and_free(loaded); });
  return succeeded();
}

bool torchscript(std::string_view input) {
  if (!save_as_archive(input)) return false;
  std::string path = scratch_path();
  const auto loaded = atm_load(path.data());
  if (loaded == nullptr) return false;
  // Nothing can stop a script's loop, and a valid one need not end.
  if (input.find("while") == std::string_view::npos &&
      input.find("for ") == std::string_view::npos) {
    tensor arguments[] = {counting_tensor<float>(6), counting_tensor<std::int64_t>(4)};
    for (const int count : {1, 2}) read_and_free(atm_forward(loaded, arguments, count));
    for (const tensor argument : arguments) at_free(argument);
  }
  atm_free(loaded);
  return true;
}

}  // namespace treadle::fuzz
