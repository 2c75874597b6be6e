#pragma once

#include <cstdint>
#include <stdexcept>
#include <string>

#include "treadle/export.h"

TREADLE_PUBLIC_BEGIN
namespace treadle {

/// Under `TREADLE_CHECK_NAN=1`, an op has made a NaN from inputs that hold none.
class NanError : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

/// Lets a `NanError` say where its op was built. Under `TREADLE_CHECK_NAN=1`, `locate` is called on
/// the thread that builds an op, and gives a place such as "train.py:12", or "" if it knows none.
void set_source_locator(std::string (*locate)());

/// For tests: with rewrites off, every op runs by itself. No result changes by a bit.
void set_rewrites_enabled(bool enabled);
/// How many evaluations have been planned, and not served from the cache of plans.
std::uint64_t plans_made();

}  // namespace treadle
TREADLE_PUBLIC_END
