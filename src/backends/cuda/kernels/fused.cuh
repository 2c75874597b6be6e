#pragma once

// What a printed program is made of. Its parameters are a list of words, laid out by the printer.

#include "lanes.cuh"

namespace treadle::cuda {

template <int Rank>
struct Coordinates {
  Index along[Rank];

  /// `lengths` are the `Divisor`s of all axes but the first.
  __forceinline__ Coordinates(Index position, const Index* lengths) {
#pragma unroll
    for (int axis = Rank - 1; axis > 0; --axis)
      along[axis] = split_off(position, reinterpret_cast<const Divisor*>(lengths)[axis - 1]);
    along[0] = position;
  }

  /// `operand` is an address, and then a stride for each axis.
  template <class T>
  __forceinline__ T* place(const Index* operand) const {
    T* element = reinterpret_cast<T*>(operand[0]);
#pragma unroll
    for (int axis = 0; axis < Rank; ++axis) element += along[axis] * operand[1 + axis];
    return element;
  }
};

template <int Width, class T>
__forceinline__ Pack<T, Width> load_strided(const T* from, Index stride) {
  Pack<T, Width> pack;
#pragma unroll
  for (int i = 0; i < Width; ++i) pack[i] = from[i * stride];
  return pack;
}

template <class T>
__forceinline__ T immediate(Index word) {
  return bits_as<T>(static_cast<Unit<sizeof(T)>>(word));
}

}  // namespace treadle::cuda
