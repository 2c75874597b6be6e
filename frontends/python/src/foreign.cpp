#include "foreign.h"

#include <algorithm>
#include <atomic>
#include <set>

#include "bindings.h"
#include "treadle/extension/sharing.h"
#include "treadle/ops.h"

namespace treadle::python {
namespace {

bool is_empty(const ForeignMemory& memory) { return std::ranges::count(memory.shape, 0) > 0; }

bool is_aligned(const ForeignMemory& memory) {
  const auto is_whole = [&](Index bytes) { return bytes % memory.itemsize == 0; };
  return is_whole(reinterpret_cast<std::intptr_t>(memory.data)) &&
         std::ranges::all_of(memory.byte_strides, is_whole);
}

Array read_in_place(const ForeignMemory& memory, std::shared_ptr<const void> owner) {
  Strides strides = memory.byte_strides;
  for (Index& stride : strides) stride /= memory.itemsize;
  return Array::view_of(memory.data, memory.shape, strides, memory.dtype, std::move(owner));
}

// Gathers the bytes of each number in the machine's order, wherever they lie.
Array copy_by_bytes(const ForeignMemory& memory) {
  const Index parts = is_complex(memory.dtype) ? 2 : 1;
  const Index width = memory.itemsize / parts;
  Shape shape = memory.shape;
  Strides strides = memory.byte_strides;
  shape.push_back(parts);
  strides.push_back(width);
  shape.push_back(width);
  strides.push_back(memory.is_big_endian ? -1 : 1);
  const Array bytes = row_major_copy(Array::view_of(
      memory.data + (memory.is_big_endian ? width - 1 : 0), shape, strides, Dtype::uint8, nullptr));
  const bool is_wide = memory.itemsize > static_cast<Index>(size_of(memory.dtype));
  const Array numbers = is_wide ? astype(view(bytes, Dtype::float64), Dtype::float32) : bytes;
  return reshape(view(flatten(numbers), memory.dtype), memory.shape);
}

// The first byte of each read-only loan, and the one after its last. Guarded by the GIL.
using ByteRange = std::pair<const char*, const char*>;
std::multiset<ByteRange>& read_only_ranges() {
  static auto* const ranges = new std::multiset<ByteRange>;
  return *ranges;
}

ByteRange range_of(const ForeignMemory& memory) {
  ByteRange range(memory.data, memory.data + memory.itemsize);
  for (std::size_t axis = 0; axis < memory.shape.size(); ++axis) {
    const Index reach = (memory.shape[axis] - 1) * memory.byte_strides[axis];
    (reach < 0 ? range.first : range.second) += reach;
  }
  return range;
}

// The engine lets go of memory on any thread and under its locks, where waiting for the GIL or
// running Python code could deadlock. So a loan joins a list, which Python empties when it can.
struct SharedLoan {
  Loan memory;
  SharedLoan* next = nullptr;
};
std::atomic<SharedLoan*> ended_loans{nullptr};
std::atomic<bool> is_return_scheduled{false};

int return_ended_loans(void* /*unused*/) {
  is_return_scheduled = false;
  for (SharedLoan* next = ended_loans.exchange(nullptr); next != nullptr;) {
    const std::unique_ptr<SharedLoan> loan(std::exchange(next, next->next));
    if (loan->memory->is_read_only)
      read_only_ranges().erase(read_only_ranges().find(range_of(*loan->memory)));
  }
  return 0;
}

void end_loan(SharedLoan* loan) {
  loan->next = ended_loans;
  while (!ended_loans.compare_exchange_weak(loan->next, loan)) {
  }
  if (Py_IsInitialized() == 0 || is_return_scheduled.exchange(true)) return;
  if (Py_AddPendingCall(return_ended_loans, nullptr) != 0) is_return_scheduled = false;
}

}  // namespace

Array copy_of(const ForeignMemory& memory, std::optional<Dtype> dtype) {
  const Dtype target = dtype.value_or(imported_dtype(memory.dtype));
  if (is_empty(memory)) return Array::copy_of(nullptr, memory.shape, target);
  const bool is_plain =
      !memory.is_big_endian && memory.itemsize == static_cast<Index>(size_of(memory.dtype));
  const bool is_dense = is_row_major(memory.shape, memory.byte_strides, memory.itemsize);
  if (is_plain && is_dense && (target == memory.dtype || !is_aligned(memory)))
    return evaluated(astype(Array::copy_of(memory.data, memory.shape, memory.dtype), target));
  if (obstacle_to_sharing(memory) != nullptr)
    return evaluated(astype(copy_by_bytes(memory), target));
  // Converting, and reordering what is not row-major, both write new memory.
  return evaluated(contiguous(astype(read_in_place(memory, nullptr), target)));
}

const char* obstacle_to_sharing(const ForeignMemory& memory) {
  if (memory.itemsize > static_cast<Index>(size_of(memory.dtype))) return "is complex128";
  if (memory.is_big_endian) return "is big-endian";
  return is_empty(memory) || is_aligned(memory) ? nullptr : "is not aligned";
}

Array view_of(Loan memory) {
  return_ended_loans(nullptr);  // Pending calls wait for the main thread, which may be blocked.
  if (is_empty(*memory)) return copy_of(*memory, memory->dtype);
  const ForeignMemory& shared = *memory;
  if (shared.is_read_only) read_only_ranges().insert(range_of(shared));
  return read_in_place(shared,
                       std::shared_ptr<SharedLoan>(new SharedLoan{std::move(memory)}, end_loan));
}

bool is_read_only(const Array& array) {
  if (default_device().type == DeviceType::gpu) return true;  // It would not see a write.
  const auto* first = static_cast<const char*>(array.data());
  return std::ranges::any_of(read_only_ranges(), [&](const ByteRange& range) {
    return range.first <= first && first < range.second;
  });
}

std::optional<WritableView> open_for_writing(Array& array) {
  const bool is_closed = is_read_only(evaluated(array));
  return is_closed ? std::nullopt : WritableView::of(array);
}

Array row_major_copy(const Array& array) {
  const Array dense = evaluated(contiguous(array));
  return dense.data() != array.data() ? dense
                                      : Array::copy_of(dense.data(), dense.shape(), dense.dtype());
}

}  // namespace treadle::python
