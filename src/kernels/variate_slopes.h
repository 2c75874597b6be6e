#pragma once

// How a draw `x` moves with its distribution's parameter, at a fixed quantile: minus the derivative
// of the distribution function by the parameter, over the density.

namespace treadle::kernels {

/// `psi` is the digamma function of `shape`.
double gamma_slope(double x, double shape, double psi);
/// That of a beta draw by `alpha`, over 1 - x. `psi_gap` is digamma(alpha + beta) - digamma(alpha).
double dirichlet_slope(double x, double alpha, double beta, double psi_gap);

}  // namespace treadle::kernels
