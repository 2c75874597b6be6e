// The derivatives of the matrix functions. Each `pull_back` is the adjoint of its `push_forward`.

#include <cmath>

#include "ops/linalg/linalg.h"
#include "ops/shape/slicing.h"
#include "treadle/ops/matmul.h"
#include "treadle/ops/reduce.h"
#include "treadle/ops/sort.h"

namespace treadle::linalg {
namespace {

constexpr const char* rule = "linalg derivative";

Array product(const Array& a, const Array& b, const Array& c) { return matmul(matmul(a, b), c); }
/// `a^-1 b`.
Array left_quotient(const Array& a, Part part, const Array& b) {
  return solve_matrices(rule, part, a, b);
}
/// `b a^-1`.
Array right_quotient(const Array& b, const Array& a, Part part) {
  return transposed(left_quotient(transposed(a), mirrored(part), transposed(b)));
}

Array on_diagonal(const Array& square) { return identity(square.shape(-1), Dtype::bool_); }
Array diagonal_of(const Array& square) { return diagonal(square, 0, -2, -1); }
Array as_diagonal(const Array& values) { return where(on_diagonal(values), as_row(values), 0); }
Array as_matrices(const Array& numbers) { return expand_dims(numbers, {-2, -1}); }
Array half_lower(const Array& a) { return where(on_diagonal(a), a / 2, tril(a)); }
Array half_upper(const Array& a) { return transposed(half_lower(transposed(a))); }
Array plus_adjoint(const Array& a) { return a + adjoint(a); }
Array minus_adjoint(const Array& a) { return a - adjoint(a); }
/// The Hermitian matrix that the lower triangle stands for, and the adjoint of that map.
Array from_lower(const Array& a) { return plus_adjoint(half_lower(a)); }
Array onto_lower(const Array& a) { return half_lower(plus_adjoint(a)); }

Array or_zeros(const OptionalArray& partial, const Array& like) {
  return partial ? *partial : zeros_like(like);
}

// Zero over zero is zero, so that vectors which nothing uses may have equal values.
Array quotient(const Array& x, const Array& divisor) {
  return x / where((x == 0) & (divisor == 0), 1, divisor);
}

// Element (i, j) over `values[j] - values[i]`, and zero on the diagonal.
Array over_gaps(const Array& x, const Array& values) {
  return quotient(where(on_diagonal(x), 0, x), as_row(values) - as_column(values));
}

Array over_sums(const Array& x, const Array& values) {
  return quotient(x, as_row(values) + as_column(values));
}

// For a tall matrix, the rule of its adjoint keeps the intermediate matmuls small.
Array either_way(Array (*wide_rule)(const Array&, const Array&, const Array&), const Array& a,
                 const Array& x, const Array& partial) {
  return a.shape(-2) <= a.shape(-1) ? wide_rule(a, x, partial)
                                    : adjoint(wide_rule(adjoint(a), adjoint(x), adjoint(partial)));
}

Array wide_pseudo_inverse_tangent(const Array& a, const Array& x, const Array& da) {
  const Array change = matmul(da, x);
  const Array left = matmul(x, adjoint(change));
  const Array right = matmul(adjoint(da), matmul(adjoint(x), x));
  return left + right - matmul(left, matmul(a, x)) - matmul(x, change + matmul(a, right));
}

Array wide_pseudo_inverse_cotangent(const Array& a, const Array& x, const Array& g) {
  const Array inner = matmul(adjoint(x), g);
  const Array left = matmul(adjoint(inner), adjoint(x));
  const Array right = product(adjoint(x), x, adjoint(g));
  return left + right - product(a, x, left) - matmul(inner, adjoint(x)) - product(right, x, a);
}

// The `x` of `root x + x root = c`. The map is its own adjoint.
Array root_change(const Array& root, const Array& c) {
  const Arrays eigh = matrix_function(rule, MatrixFn::eigh, root);
  const Array& v = eigh[1];
  return product(v, over_sums(product(adjoint(v), c, v), eigh[0]), adjoint(v));
}

// The factors, completed to invertible squares.
struct SquareLu {
  Array lower;
  Array upper;

  explicit SquareLu(const Array& packed) : lower(packed), upper(packed) {
    const Index m = packed.shape(-2);
    const Index n = packed.shape(-1);
    lower = tril(resized(packed, m, m), -1) + identity(m, packed.dtype());
    upper = triu(resized(packed, n, n)) + as_diagonal(positions(n, 0, 1) >= m);
  }
};

Array lu_tangent(const Arrays& results, const Array& da) {
  const auto [l, u] = SquareLu(results[0]);
  const Array swapped = take_along_axis(da, as_column(argsort(results[2])), -2);
  const Array f = right_quotient(left_quotient(l, Part::lower, swapped), u, Part::upper);
  return matmul(l, tril(f, -1)) + matmul(triu(f), u);
}

Array lu_cotangent(const Arrays& results, const Array& g) {
  const auto [l, u] = SquareLu(results[0]);
  const Array f = tril(matmul(adjoint(l), g), -1) + triu(matmul(g, adjoint(u)));
  const Array swapped =
      right_quotient(left_quotient(adjoint(l), Part::upper, f), adjoint(u), Part::lower);
  return take_along_axis(swapped, as_column(stop_gradient(results[2])), -2);
}

// The derivatives of the determinant and of its logarithm by each element.
struct DeterminantSlopes {
  DeterminantSlopes(const Array& a, const Arrays& results)
      : a_(a),
        value_(as_matrices(results[0])),
        is_singular_(as_matrices(results[1] == 0)),
        inverse_(transposed(
            matrix_function(rule, MatrixFn::inverse, where(is_singular_, on_diagonal(a), a))[0])) {}

  Array of_logarithm() const { return where(is_singular_, std::nan(""), inverse_); }

  // The cofactors. Those of a singular matrix come from its singular values.
  Array of_value() const {
    const Arrays svd = matrix_function(rule, MatrixFn::thin_svd, where(is_singular_, a_, 0));
    const Array others = cumprod(svd[1], -1, false, false) * cumprod(svd[1], -1, true, false);
    const Array rotation = stop_gradient(matmul(svd[0], svd[2]));
    const Array sign = matrix_function(rule, MatrixFn::determinant, rotation)[1];
    return where(is_singular_, as_matrices(sign) * matmul(svd[0] * as_row(others), svd[2]),
                 value_ * inverse_);
  }

 private:
  Array a_;
  Array value_;
  Array is_singular_;
  Array inverse_;
};

Array determinant_cotangent(const Array& a, const Arrays& results, const Partials& cotangents) {
  const DeterminantSlopes slopes(a, results);
  Array total = zeros_like(a);
  if (const OptionalArray& g = cotangents[0]) total = as_matrices(*g) * slopes.of_value();
  if (const OptionalArray& g = cotangents[2])
    total = total + as_matrices(*g) * slopes.of_logarithm();
  return total;
}

// Q depends only on the first k columns.
Partials qr_tangents(const Array& q, const Array& r, const Array& da) {
  const Index k = q.shape(-1);
  const Array y = right_quotient(resized(da, da.shape(-2), k), resized(r, k, k), Part::upper);
  const Array dq = y - matmul(q, half_upper(plus_adjoint(matmul(adjoint(q), y))));
  return {dq, triu(matmul(adjoint(q), da - matmul(dq, r)))};
}

Array qr_cotangent(const Array& q, const Array& r, const Partials& cotangents) {
  const Index k = q.shape(-1);
  const Array through_r = matmul(q, triu(or_zeros(cotangents[1], r)));
  const Array gq = or_zeros(cotangents[0], q) - matmul(through_r, adjoint(r));
  const Array gy = gq - matmul(q, plus_adjoint(half_upper(matmul(adjoint(q), gq))));
  return through_r + resized(right_quotient(gy, adjoint(resized(r, k, k)), Part::lower),
                             q.shape(-2), r.shape(-1));
}

// The singular vectors of one side, as columns. Any beyond the first k are free to turn among
// themselves, and are taken to turn as little as they can.
struct Side {
  Array first;
  Array rest;

  Side(const Array& vectors, Index k)
      : first(slice_axis(vectors, vectors.ndim() - 1, {.stop = k})),
        rest(slice_axis(vectors, vectors.ndim() - 1, {.start = k})) {}

  /// The part of `x` outside the span of the first vectors, with each column over its value.
  Array outside(const Array& x, const Array& values) const {
    if (first.shape(-2) == first.shape(-1)) return zeros_like(x);
    return quotient(x - matmul(first, matmul(adjoint(first), x)), as_row(values));
  }
  Array whole_tangent(const Array& of_first) const {
    if (rest.shape(-1) == 0) return of_first;
    return concatenate({of_first, -matmul(first, matmul(adjoint(of_first), rest))}, -1);
  }
  Array first_cotangent(const OptionalArray& of_whole) const {
    if (!of_whole || rest.shape(-1) == 0) return or_zeros(of_whole, first);
    const Side g(*of_whole, first.shape(-1));
    return g.first - matmul(rest, matmul(adjoint(g.rest), first));
  }
};

Partials svd_tangents(const Arrays& results, const Array& da) {
  const Array& s = results[1];
  const Side u(results[0], s.shape(-1));
  const Side v(adjoint(results[2]), s.shape(-1));
  const Array dav = matmul(da, v.first);
  const Array p = matmul(adjoint(u.first), dav);
  const Array together = over_gaps(plus_adjoint(p) / 2, s);
  const Array apart = over_sums(minus_adjoint(p) / 2, s);
  const Array du = matmul(u.first, together + apart) + u.outside(dav, s);
  const Array dv = matmul(v.first, together - apart) + v.outside(matmul(adjoint(da), u.first), s);
  return {u.whole_tangent(du), real(diagonal_of(p)), adjoint(v.whole_tangent(dv))};
}

Array svd_cotangent(const Arrays& results, const Partials& cotangents) {
  const Array& s = results[1];
  const Side u(results[0], s.shape(-1));
  const Side v(adjoint(results[2]), s.shape(-1));
  const Array gs = or_zeros(cotangents[1], s);
  const OptionalArray& gvh = cotangents[2];
  if (!cotangents[0] && !gvh) return matmul(u.first * as_row(gs), adjoint(v.first));
  const Array gu = u.first_cotangent(cotangents[0]);
  const Array gv = v.first_cotangent(gvh ? OptionalArray(adjoint(*gvh)) : std::nullopt);
  const Array ju = matmul(adjoint(u.first), gu);
  const Array jv = matmul(adjoint(v.first), gv);
  const Array gp = plus_adjoint(over_gaps(ju + jv, s)) / 2 +
                   over_sums(minus_adjoint(ju - jv) / 2, s) + as_diagonal(gs);
  return matmul(matmul(u.first, gp) + u.outside(gu, s), adjoint(v.first)) +
         matmul(u.first, adjoint(v.outside(gv, s)));
}

Partials eigh_tangents(const Arrays& results, const Array& da) {
  const Array& v = results[1];
  const Array p = product(adjoint(v), from_lower(da), v);
  return {real(diagonal_of(p)), matmul(v, over_gaps(p, results[0]))};
}

// The cotangent of the change of a matrix in the basis of its eigenvectors.
Array in_eigenbasis(const Arrays& results, const OptionalArray& gw, const OptionalArray& gv) {
  const Array through_values = as_diagonal(or_zeros(gw, results[0]));
  if (!gv) return astype(through_values, results[1].dtype());
  return through_values + over_gaps(matmul(adjoint(results[1]), *gv), conjugate(results[0]));
}

Array eigh_cotangent(const Arrays& results, const OptionalArray& gw, const OptionalArray& gv) {
  return onto_lower(product(results[1], in_eigenbasis(results, gw, gv), adjoint(results[1])));
}

// `x` without the part that would change the length of the columns of `v`.
Array keeping_length(const Array& x, const Array& v) {
  return x - v * real(sum(conjugate(v) * x, -2, true));
}

Partials eig_tangents(const Arrays& results, const Array& da) {
  const Array& v = results[1];
  const Array p = left_quotient(v, Part::whole, matmul(astype(da, v.dtype()), v));
  return {diagonal_of(p), keeping_length(matmul(v, over_gaps(p, results[0])), v)};
}

Array eig_cotangent(const Arrays& results, const OptionalArray& gw, const OptionalArray& gv) {
  const Array& v = results[1];
  const Array gp = in_eigenbasis(results, gw, gv ? keeping_length(*gv, v) : gv);
  return left_quotient(adjoint(v), Part::whole, matmul(gp, adjoint(v)));
}

// The results of `real_eig` without the imaginary parts, which must be zero.
Arrays real_eigenpairs(const Arrays& results) {
  const Arrays parts = unstack(results[0], -1);
  require(!any(parts[1] != 0).item<bool>(), "real_eig",
          "there is no derivative where an eigenvalue is complex");
  return {parts[0], results[1]};
}

[[noreturn]] void refuse_householder() { fail("householder_qr", "this op has no derivative"); }

Partials push_forward(MatrixFn fn, const Array& a, const Arrays& results, const Array& da) {
  const Array& x = results[0];
  switch (fn) {
    case MatrixFn::cholesky: {
      const Array half = left_quotient(x, Part::lower, from_lower(da));
      return {tril(matmul(x, half_lower(right_quotient(half, adjoint(x), Part::upper))))};
    }
    case MatrixFn::lu: return {lu_tangent(results, da)};
    case MatrixFn::determinant: {
      const DeterminantSlopes slopes(a, results);
      return {sum(slopes.of_value() * da, {-2, -1}), std::nullopt,
              sum(slopes.of_logarithm() * da, {-2, -1})};
    }
    case MatrixFn::qr: return qr_tangents(x, results[1], da);
    case MatrixFn::singular_values:
      return {svd_tangents(matrix_function(rule, MatrixFn::thin_svd, a), da)[1]};
    case MatrixFn::thin_svd:
    case MatrixFn::full_svd: return svd_tangents(results, da);
    case MatrixFn::hermitian_values:
      return {eigh_tangents(matrix_function(rule, MatrixFn::eigh, a), da)[0]};
    case MatrixFn::eigh: return eigh_tangents(results, da);
    case MatrixFn::eig: return eig_tangents(results, da);
    case MatrixFn::inverse: return {-product(x, da, x)};
    case MatrixFn::lower_inverse: return {-product(x, tril(da), x)};
    case MatrixFn::pseudo_inverse: return {either_way(wide_pseudo_inverse_tangent, a, x, da)};
    case MatrixFn::hermitian_root: return {root_change(x, from_lower(da))};
    case MatrixFn::householder: refuse_householder();
    case MatrixFn::real_eig: {
      const Partials tangents = eig_tangents(real_eigenpairs(results), da);
      const Array& of_values = only(tangents);
      return {stack({of_values, zeros_like(of_values)}, -1), tangents[1]};
    }
  }
  fail<std::logic_error>(rule, "the tangent is missing");
}

Array pull_back(MatrixFn fn, const Array& a, const Arrays& results, const Partials& cotangents) {
  const Array& x = results[0];
  const Array g = or_zeros(cotangents[0], x);
  switch (fn) {
    case MatrixFn::cholesky: {
      const Array half =
          left_quotient(adjoint(x), Part::upper, half_lower(matmul(adjoint(x), tril(g))));
      return onto_lower(right_quotient(half, x, Part::lower));
    }
    case MatrixFn::lu: return lu_cotangent(results, g);
    case MatrixFn::determinant: return determinant_cotangent(a, results, cotangents);
    case MatrixFn::qr: return qr_cotangent(x, results[1], cotangents);
    case MatrixFn::singular_values:
      return svd_cotangent(matrix_function(rule, MatrixFn::thin_svd, a),
                           {std::nullopt, g, std::nullopt});
    case MatrixFn::thin_svd:
    case MatrixFn::full_svd: return svd_cotangent(results, cotangents);
    case MatrixFn::hermitian_values:
      return eigh_cotangent(matrix_function(rule, MatrixFn::eigh, a), g, std::nullopt);
    case MatrixFn::eigh: return eigh_cotangent(results, g, cotangents[1]);
    case MatrixFn::eig: return eig_cotangent(results, g, cotangents[1]);
    case MatrixFn::inverse: return -product(adjoint(x), g, adjoint(x));
    case MatrixFn::lower_inverse: return -tril(product(adjoint(x), tril(g), adjoint(x)));
    case MatrixFn::pseudo_inverse: return either_way(wide_pseudo_inverse_cotangent, a, x, g);
    case MatrixFn::hermitian_root: return onto_lower(root_change(x, g));
    case MatrixFn::householder: refuse_householder();
    case MatrixFn::real_eig:
      return eig_cotangent(real_eigenpairs(results), unstack(g, -1)[0], cotangents[1]);
  }
  fail<std::logic_error>(rule, "the cotangent is missing");
}

// The results once more, so that a rule can itself be differentiated.
Arrays results_at(const Site& site) { return outputs_of(site.reapply(site.inputs)); }

}  // namespace

std::optional<Partials> MatrixResults::vjp(const Site& site, const Partials& cotangents,
                                           const Flags& wanted) const {
  Partials partials(wanted.size(), std::nullopt);
  if (site.inputs[0].size() > 0)
    partials[0] = pull_back(fn, site.inputs[0], results_at(site), cotangents);
  return partials;
}

std::optional<Partials> MatrixResults::jvp(const Site& site, const Partials& tangents) const {
  const OptionalArray& tangent = tangents[0];
  if (!tangent || site.inputs[0].size() == 0) return Partials{};
  return push_forward(fn, site.inputs[0], results_at(site), *tangent);
}

}  // namespace treadle::linalg
