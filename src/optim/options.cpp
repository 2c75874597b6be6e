#include "base/error.h"
#include "treadle/optim.h"

namespace treadle::optim {
namespace {

void require_positive(const char* rule, const char* name, double value) {
  require(value > 0, rule, "{} must be >0, got {}", name, value);
}

void require_not_negative(const char* rule, const char* name, double value) {
  require(value >= 0, rule, "{} must be >=0, got {}", name, value);
}

void require_betas(const char* rule, double beta1, double beta2) {
  require(0 <= beta1 && beta1 < 1 && 0 <= beta2 && beta2 < 1, rule,
          "both betas must be in [0, 1), got {} and {}", beta1, beta2);
}

void check(const Sgd& rule) {
  require(!rule.nesterov || (rule.momentum > 0 && rule.dampening == 0), "SGD",
          "nesterov needs momentum and no dampening, got momentum {} and dampening {}",
          rule.momentum, rule.dampening);
}

void check(const RmsProp& rule) {
  require_not_negative("RMSprop", "alpha", rule.alpha);
  require_positive("RMSprop", "eps", rule.eps);
  require_not_negative("RMSprop", "momentum", rule.momentum.value_or(0));
}

void check(const Adagrad& rule) { require_positive("Adagrad", "eps", rule.eps); }

void check(const AdaDelta& rule) {
  require_not_negative("AdaDelta", "rho", rule.rho);
  require_positive("AdaDelta", "eps", rule.eps);
}

void check(const Adam& rule) {
  require_betas("Adam", rule.beta1, rule.beta2);
  require_not_negative("Adam", "eps", rule.eps);
}

void check(const Adamax& rule) {
  require_betas("Adamax", rule.beta1, rule.beta2);
  require_not_negative("Adamax", "eps", rule.eps);
}

void check(const Lion& rule) { require_betas("Lion", rule.beta1, rule.beta2); }

void check(const Adafactor& rule) {
  require_not_negative("Adafactor", "eps", rule.eps);
  require_positive("Adafactor", "clip_threshold", rule.clip_threshold);
}

void check(const Muon& rule) { require_not_negative("Muon", "ns_steps", rule.newton_schulz_steps); }

}  // namespace

void validate(const Rule& rule) {
  std::visit([](const auto& options) { check(options); }, rule);
}

}  // namespace treadle::optim
