"""C programs, built against the header and the library."""

import re
import subprocess
from pathlib import Path

from torch_client import LIBRARY, ROOT

# Stands for OCaml's runtime, whose two functions never return.
RAISING = r"""
#include <setjmp.h>
#include <stdio.h>
#include <treadle_torch.h>

static jmp_buf handler;
void caml_failwith(const char* text) { printf("Failure %s\n", text), longjmp(handler, 1); }
void caml_invalid_argument(const char* text) { printf("Invalid %s\n", text), longjmp(handler, 1); }

int main(void) {
  tensor x = at_float_vec((double[]){1, 2}, 2, 6), y;
  if (!setjmp(handler)) return atg_mm(&y, x, x), 1;
  if (!setjmp(handler)) return at_run_backward(&x, 1, &x, 1, &y, 0, 0), 1;
  return at_dim(x) == 1 ? 0 : 1;
}
"""

# Prints how much more memory is in use after many rounds than after a few.
CHURNING = r"""
#include <malloc.h>
#include <stdio.h>
#include <treadle_torch.h>

static size_t after(int rounds) {
  for (int i = 0; i < rounds; ++i) {
    tensor t[8] = {at_float_vec((double[]){1, 2}, 2, 6)};
    atg_set_requires_grad(&t[1], t[0], 1);
    atg_mul(&t[2], t[0], t[0]);
    t[3] = at_get(t[2], 1);
    atg_relu_(&t[4], t[3]);
    atg_sum(&t[5], t[2], 6);
    at_backward(t[5], 1, 1);
    atg_mm(&t[6], t[0], t[0]);  // It fails.
    atg_grad(&t[7], t[0]);
    for (int j = 0; j < 8; ++j) at_free(t[j]);
  }
  return mallinfo2().uordblks;
}

int main(void) {
  const size_t few = after(100);
  printf("%ld\n", (long)(after(5000) - few));
}
"""


def run(source: str, folder: Path) -> str:
    (folder / "main.c").write_text(source)
    headers = [LIBRARY.parent / "generated/include", LIBRARY.parents[1] / "include"]
    link = [f"-L{LIBRARY.parent}", f"-Wl,-rpath,{LIBRARY.parent}", "-ltreadle_torch"]
    options = ["-std=c11", "-Wall", "-Werror", *(f"-I{path}" for path in headers)]
    subprocess.run(["cc", *options, "main.c", *link], cwd=folder, check=True)
    return subprocess.check_output([folder / "a.out"], text=True)


def test_the_manuals_example_prints_its_gradient(tmp_path):
    source = re.findall(r"```c\n(.*?)```", (ROOT / "docs/torch.md").read_text(), re.DOTALL)[0]
    assert run(source, tmp_path) == " 2\n 4\n 6\n[ CPUFloatType{3} ]\n"


def test_errors_are_raised_through_ocamls_runtime(tmp_path):
    failure, invalid = run(RAISING, tmp_path).splitlines()
    assert failure.startswith("Failure atg_mm: both tensors must be matrices")
    assert invalid == "Invalid at_run_backward: one of the inputs does not require grad"


def test_graphs_views_and_errors_leak_nothing(tmp_path):
    assert int(run(CHURNING, tmp_path)) < 5000  # Less than a byte a round.
