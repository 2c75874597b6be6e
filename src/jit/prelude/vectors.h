// Short vectors, and how a function of scalars extends to them.

namespace treadle::jit {

/// Three lanes take the room of four unless they are packed. Alignment is the element's, so that a
/// pointer to elements may be read as one to vectors.
template <class T, int N, bool Packed>
struct Lanes {
  T values[N];
  TREADLE_INLINE constexpr T& operator[](int i) { return values[i]; }
  TREADLE_INLINE constexpr T operator[](int i) const { return values[i]; }
};
#define TREADLE_LANES(N, Packed, lane, ...)                             \
  template <class T>                                                    \
  struct Lanes<T, N, Packed> {                                          \
    T __VA_ARGS__;                                                      \
    TREADLE_INLINE constexpr T& operator[](int i) { return lane; }      \
    TREADLE_INLINE constexpr T operator[](int i) const { return lane; } \
  };
TREADLE_LANES(2, false, i == 0 ? x : y, x, y)
TREADLE_LANES(3, false, i == 0 ? x : i == 1 ? y : z, x, y, z, padding)
TREADLE_LANES(3, true, i == 0 ? x : i == 1 ? y : z, x, y, z)
TREADLE_LANES(4, false, i == 0 ? x : i == 1 ? y : i == 2 ? z : w, x, y, z, w)

template <class T, int N, bool Packed = false>
struct Vector;

template <class T>
struct Form {
  using Element = T;
  static constexpr int width = 0;
};
template <class T, int N, bool Packed>
struct Form<Vector<T, N, Packed>> {
  using Element = T;
  static constexpr int width = N;
};
template <class T>
using Element = typename Form<T>::Element;
template <class T>
concept Wider = Form<T>::width > 0;
template <class T>
concept Value = Number<T> || Wider<T>;

template <class T>
TREADLE_INLINE constexpr Element<T> lane(const T& x, int i) {
  if constexpr (Wider<T>) {
    return x[i];
  } else {
    return x;
  }
}

/// The target of an assignment such as `v.xz = ...`.
template <class V, int... Chosen>
struct Selection {
  using Part = Vector<Element<V>, sizeof...(Chosen)>;
  V& whole;

  void operator=(Part part) {
    int i = 0;
    ((whole[Chosen] = part[i++]), ...);
  }
  void operator+=(Part part) { *this = Part(whole[Chosen]...) + part; }
  void operator-=(Part part) { *this = Part(whole[Chosen]...) - part; }
  void operator*=(Part part) { *this = Part(whole[Chosen]...) * part; }
  void operator/=(Part part) { *this = Part(whole[Chosen]...) / part; }
};

template <class T, int N, bool Packed>
struct Vector : Lanes<T, N, Packed> {
  Vector() = default;
  template <Number S>
  TREADLE_INLINE constexpr Vector(S x) : Lanes<T, N, Packed>{} {
    for (int i = 0; i < N; ++i) (*this)[i] = T(x);
  }
  template <class S, bool P>
  TREADLE_INLINE constexpr explicit(!std::is_same_v<S, T>) Vector(const Vector<S, N, P>& other)
      : Lanes<T, N, Packed>{} {
    for (int i = 0; i < N; ++i) (*this)[i] = T(other[i]);
  }
  template <Value... Parts>
    requires(sizeof...(Parts) > 1 && ((Wider<Parts> ? Form<Parts>::width : 1) + ...) == N)
  TREADLE_INLINE constexpr Vector(Parts... parts) : Lanes<T, N, Packed>{} {
    int filled = 0;
    (append(parts, filled), ...);
  }

  // The translator writes swizzles as calls of these.
  template <int... Chosen>
  TREADLE_INLINE constexpr auto read() const {
    static_assert(((Chosen < N) && ...), "the swizzle names a component that the vector lacks");
    return std::conditional_t<sizeof...(Chosen) == 1, T, Vector<T, sizeof...(Chosen)>>(
        (*this)[Chosen]...);
  }
  template <int... Chosen>
  TREADLE_INLINE constexpr decltype(auto) write() {
    static_assert(((Chosen < N) && ...), "the swizzle names a component that the vector lacks");
    if constexpr (sizeof...(Chosen) == 1) {
      return (*this)[(Chosen + ...)];
    } else {
      return Selection<Vector, Chosen...>{*this};
    }
  }

 private:
  template <class Part>
  TREADLE_INLINE constexpr void append(Part part, int& filled) {
    for (int i = 0; i == 0 || i < Form<Part>::width; ++i) (*this)[filled++] = T(lane(part, i));
  }
};

template <class First, class... Others>
constexpr int width_of() {
  if constexpr (Wider<First> || sizeof...(Others) == 0) {
    return Form<First>::width;
  } else {
    return width_of<Others...>();
  }
}

/// The element type of the first vector, to which scalars beside it convert; among scalars alone,
/// their common type.
template <class First, class... Others>
constexpr auto shared_element() {
  if constexpr (Wider<First>) {
    return Element<First>();
  } else if constexpr ((Wider<Others> || ...)) {
    return shared_element<Others...>();
  } else {
    return Common<First, Others...>();
  }
}
template <class... A>
using Shared = decltype(shared_element<A...>());

/// `f` of each lane, as `Result`. The arguments are rounded to `T` first.
template <class Result, class T, class F, class... A>
TREADLE_INLINE constexpr auto each_lane(F f, A... arguments) {
  constexpr int width = width_of<A...>();
  static_assert(((!Wider<A> || Form<A>::width == width) && ...), "the vectors differ in length");
  if constexpr (width == 0) {
    return Result(f(Wide<T>(T(arguments))...));
  } else {
    Vector<Result, width> result{};
    for (int i = 0; i < width; ++i) result[i] = Result(f(Wide<T>(T(lane(arguments, i)))...));
    return result;
  }
}

#define TREADLE_LAMBDA(...) [](__VA_ARGS__) __attribute__((always_inline))

#define TREADLE_VECTOR_OPERATOR(op, Result)                                               \
  template <Value A, Value B>                                                             \
    requires(Wider<A> || Wider<B>)                                                        \
  TREADLE_INLINE constexpr auto operator op(A a, B b) {                                   \
    using T = Shared<A, B>;                                                               \
    return each_lane<Result, T>(TREADLE_LAMBDA(auto x, auto y) { return x op y; }, a, b); \
  }
#define TREADLE_VECTOR_ARITHMETIC(op)                        \
  TREADLE_VECTOR_OPERATOR(op, T)                             \
  template <Wider A, Value B>                                \
  TREADLE_INLINE constexpr A& operator op## = (A & a, B b) { \
    return a = a op b;                                       \
  }
#define TREADLE_VECTOR_PREFIX(op, Result)                                             \
  template <Wider A>                                                                  \
  TREADLE_INLINE constexpr auto operator op(A a) {                                    \
    return each_lane<Result, Element<A>>(TREADLE_LAMBDA(auto x) { return op x; }, a); \
  }
// clang-format off
TREADLE_VECTOR_ARITHMETIC(+) TREADLE_VECTOR_ARITHMETIC(-) TREADLE_VECTOR_ARITHMETIC(*)
TREADLE_VECTOR_ARITHMETIC(/) TREADLE_VECTOR_ARITHMETIC(%) TREADLE_VECTOR_ARITHMETIC(&)
TREADLE_VECTOR_ARITHMETIC(|) TREADLE_VECTOR_ARITHMETIC(^) TREADLE_VECTOR_ARITHMETIC(<<)
TREADLE_VECTOR_ARITHMETIC(>>)
TREADLE_VECTOR_OPERATOR(==, bool) TREADLE_VECTOR_OPERATOR(!=, bool) TREADLE_VECTOR_OPERATOR(<, bool)
TREADLE_VECTOR_OPERATOR(<=, bool) TREADLE_VECTOR_OPERATOR(>, bool) TREADLE_VECTOR_OPERATOR(>=, bool)
TREADLE_VECTOR_OPERATOR(&&, bool) TREADLE_VECTOR_OPERATOR(||, bool)
TREADLE_VECTOR_PREFIX(+, Element<A>) TREADLE_VECTOR_PREFIX(-, Element<A>)
TREADLE_VECTOR_PREFIX(~, Element<A>) TREADLE_VECTOR_PREFIX(!, bool)
// clang-format on

}  // namespace treadle::jit
