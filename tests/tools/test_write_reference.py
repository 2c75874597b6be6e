import write_reference

HEADER = """#pragma once

TREADLE_PUBLIC_BEGIN
namespace treadle {

namespace detail {
struct Hidden {};
}  // namespace detail

/// Holds {one} value.
class Box : public Base {
 public:
  explicit Box(Shape shape = {}) : shape_{shape}, size_(1) {}
  template <class T = int>
  T get() const {
    if (size_ > 0) { return "}"; }
  }
  std::function<void(int)> hook = {};

 private:
  int size_;
};

Array sort(const Array& a, Stream s = {});

}  // namespace treadle
TREADLE_PUBLIC_END
"""
DECLARATIONS = """namespace treadle {

/// Holds {one} value.
class Box : public Base {
 public:
  explicit Box(Shape shape = {});
  template <class T = int>
  T get() const;
  std::function<void(int)> hook = {};
};

Array sort(const Array& a, Stream s = {});

}"""
TILE = """
- `tile(a, reps, *, stream=None)`: Repeats the whole array.

  - `a`: The input.
  - `reps`: How often it occurs along each of the last axes.

  Returns: An array whose lengths are multiplied by `reps`.

  ```pycon
  >>> mx.tile(mx.array([1, 2]), 2)
  array([1, 2, 1, 2], dtype=int32)
  ```
"""


def test_a_header_loses_its_bodies_and_its_private_parts():
    assert write_reference.declarations(HEADER) == DECLARATIONS


def test_the_pages_hold_each_interface_once():
    pages = write_reference.pages()
    assert pages["cpp.md"].count("\nArray argsort(const Array& a, ") == 1
    assert TILE in pages["python.md"]
    assert "`tree_map(" in pages["python.md"].partition("\n## treadle.utils\n")[2]
    assert pages["python.md"].count("`class Linear(Module)`") == 1
    assert "\n  - `tensorWithShape_(shape, /)`" in pages["mlcompute.md"]
