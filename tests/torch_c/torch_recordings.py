"""The cases of each function, and the outcomes that PyTorch 1.7.1 gave for some of them."""

import functools
import json
import runpy
from pathlib import Path

from torch_client import ROWS
from torch_outcomes import fitted

HERE = Path(__file__).parent
CASES = [c for path in sorted(HERE.glob("cases/*.py")) for c in runpy.run_path(str(path))["CASES"]]
CASES_BY_NAME = {}
for listed in CASES:
    CASES_BY_NAME.setdefault(listed.name, []).append(listed)
WORKING = [row for row in ROWS.values() if not row.refusal]
REFUSED = [row for row in ROWS.values() if row.refusal]


def cases_for(row):
    named = [c for name in sorted({row.kernel, row.name}) for c in CASES_BY_NAME.get(name, [])]
    return [case for case in named if fitted(case, row) is not None]


def label(row):
    return f"{row.family}-{row.symbol}"


@functools.cache
def recordings(name):
    path = HERE / f"recorded/{name}.json"
    return json.loads(path.read_text()) if path.exists() else {}


def record(name, row, outcomes):
    kept = recordings(name)
    for key in [key for key in kept if key.split()[0] == row.symbol]:
        del kept[key]
    kept |= outcomes
    compact = functools.partial(json.dumps, separators=(",", ":"))
    lines = [f"{compact(key)}:{compact(kept[key])}" for key in sorted(kept)]
    if lines:
        (HERE / f"recorded/{name}.json").write_text("{\n" + ",\n".join(lines) + "\n}\n")
