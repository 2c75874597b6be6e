#include "backends/cpu/joined.h"

namespace treadle::cpu {
namespace {

void run_program(const Program& /*program*/, const Call& call) {
  constexpr Index tile = Interpreter::tile;
  Scratch scratch;
  const Interpreter interpreter(call, scratch, {});
  const Index size = call.out().size;
  constexpr Index least_sliced = 16 * tile;
  if (size >= least_sliced && interpreter.gathers() && run_by_slices({&call, 1})) return;
  parallel_ranges(ceil_div(size, tile), tile * interpreter.cost(), [&](Index begin, Index end) {
    interpreter.run(begin * tile, std::min(size, end * tile) - begin * tile);
  });
}

}  // namespace

void add_elementwise(Routines& routines) {
  routines.add<Program, run_program>(Routines::Reads::row_by_row);
}

}  // namespace treadle::cpu
