// Prints the nanoseconds that libtreadle_torch takes to write one row of a large tensor, in each
// way, and last the megabytes by which all those writes have raised the peak of memory.

#include <sys/resource.h>

#include <cstdio>
#include <cstdlib>
#include <vector>

#include "call_timing.h"
#include "treadle_torch.h"

namespace {

constexpr int int64 = 4;
constexpr int float32 = 6;
constexpr int cpu = -1;
constexpr int rows = 20'000;
constexpr int width = 256;

tensor result_of(auto function, auto... arguments) {
  tensor result = nullptr;
  function(&result, arguments...);
  if (result != nullptr) return result;
  std::fprintf(stderr, "%s\n", treadle_torch_last_error());
  std::exit(1);
}

void measure(const char* name, auto function, auto... arguments) {
  print_time_of(name, [&] { at_free(result_of(function, arguments...)); });
}

double peak_megabytes() {
  rusage usage{};
  getrusage(RUSAGE_SELF, &usage);
  return static_cast<double>(usage.ru_maxrss) / 1024;
}

void copy_row(tensor buffer, int position, tensor row) {
  const tensor target = at_get(buffer, position);
  at_copy_(target, row);
  at_free(target);
}

// Each step stores a row, and takes a copy of another, which is kept for a thousand steps.
void measure_replay_buffer(tensor buffer, tensor row) {
  std::vector<tensor> kept(1000);
  int step = 0;
  print_time_of("replay buffer step", [&] {
    copy_row(buffer, ++step % rows, row);
    const tensor source = at_get(buffer, step * 7 % rows);
    tensor& copy = kept[step % kept.size()];
    at_free(copy);
    copy = result_of(atg_empty_like, source);
    at_copy_(copy, source);
    at_free(source);
  });
  for (const tensor copy : kept) at_free(copy);
}

}  // namespace

int main() {
  int64_t sizes[] = {rows, width};
  int64_t row_sizes[] = {1, width};
  int64_t position = 7;
  const scalar one = ats_float(1);
  const scalar seven = ats_int(position);
  const scalar row_length = ats_int(width);
  const tensor buffer = result_of(atg_ones, sizes, 2, float32, cpu);
  const tensor row = result_of(atg_ones, &sizes[1], 1, float32, cpu);
  const tensor matrix = result_of(atg_view, row, row_sizes, 2);
  const tensor everywhere = result_of(atg_full, row_sizes, 2, seven, int64, cpu);
  const tensor elements = result_of(atg_arange, row_length, int64, cpu);
  tensor index = at_int_vec(&position, 1, int64);
  copy_row(buffer, 0, row);

  const double before = peak_megabytes();
  measure_replay_buffer(buffer, row);
  measure("index_copy_", atg_index_copy_, buffer, 0, index, matrix);
  measure("index_add_", atg_index_add_, buffer, 0, index, matrix);
  measure("index_put_", atg_index_put_, buffer, &index, 1, matrix, 0);
  measure("index_fill_", atg_index_fill_, buffer, 0, index, one);
  measure("scatter_", atg_scatter_, buffer, 0, everywhere, matrix);
  measure("put_", atg_put_, buffer, elements, row, 0);
  std::printf("%.1f\n", peak_megabytes() - before);

  for (const tensor handle : {buffer, row, matrix, everywhere, elements, index}) at_free(handle);
  for (const scalar handle : {one, seven, row_length}) ats_free(handle);
}
