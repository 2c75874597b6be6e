#pragma once

#include <algorithm>
#include <chrono>
#include <cstdio>

/// Prints `name`, a tab, and the nanoseconds that a call takes in the best of several rounds.
void print_time_of(const char* name, auto call) {
  constexpr int calls = 20000;
  double best = 1e30;
  for (int round = 0; round < 9; ++round) {
    const auto start = std::chrono::steady_clock::now();
    for (int i = 0; i < calls; ++i) call();
    const std::chrono::duration<double, std::nano> time = std::chrono::steady_clock::now() - start;
    best = std::min(best, time.count() / calls);
  }
  std::printf("%s\t%.0f\n", name, best);
}
