# These tests import no part of Treadle, so that they also run under PyTorch 1.7.1 and Python 3.9.

import atexit
import os
import sys
from pathlib import Path

sys.path.append(str(Path(__file__).resolve().parents[2] / "frontends/torch_c"))


def pytest_sessionfinish(exitstatus):
    """PyTorch 1.7.1's autograd thread crashes Python 3.9 as it shuts down, so leave before that."""
    if getattr(sys.modules.get("torch"), "__version__", "").startswith("1.7."):
        atexit.register(os._exit, int(exitstatus))
        atexit.register(sys.stdout.flush)
