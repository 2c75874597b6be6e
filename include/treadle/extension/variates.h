#pragma once

// Single draws from distributions, for any generator. The parameters are not checked.

#include "treadle/extension/visibility.h"

TREADLE_PUBLIC_BEGIN
namespace treadle::random {

class Source {
 public:
  Source() = default;
  Source(const Source&) = delete;
  Source& operator=(const Source&) = delete;
  virtual ~Source() = default;

  /// In [0, 1).
  virtual double uniform_double() = 0;
  /// A standard normal number.
  virtual double normal() = 0;
};

double draw_exponential(Source& source);
double draw_cauchy(Source& source);
double draw_geometric(Source& source, double p);
double draw_poisson(Source& source, double rate);
double draw_binomial(Source& source, double n, double p);
double draw_gamma(Source& source, double shape);

}  // namespace treadle::random
TREADLE_PUBLIC_END
