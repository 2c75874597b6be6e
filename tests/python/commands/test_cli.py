import contextlib
import importlib.metadata
import os
import pty
import re
import signal
import subprocess
import sys
from pathlib import Path

import pytest

import treadle
import treadle.core as mx

COMMAND = [sys.executable, "-m", "treadle"]


def run(*arguments, **variables):
    return subprocess.run(
        [*COMMAND, *arguments],
        env={**os.environ, **variables},
        capture_output=True,
        text=True,
        timeout=600,
    )


def info(**variables):
    done = run("info", **variables)
    assert (done.returncode, done.stderr) == (0, "")
    return dict(re.split(r"  +", line, maxsplit=1) for line in done.stdout.splitlines())


def test_the_script_and_the_module_give_the_packages_version():
    expected = f"treadle {importlib.metadata.version('treadle')}\n"
    script = Path(sys.executable).with_name("treadle")
    assert subprocess.check_output([script, "--version"], text=True) == expected
    assert run("--version").stdout == expected


def test_importing_the_package_loads_only_the_extension():
    code = "import sys, treadle; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert "treadle.core" in loaded
    assert not {"numpy", "treadle.nn", "treadle._cli"} & set(loaded)


def test_info_describes_this_machine():
    rows = info()
    assert rows["Version"].startswith(f"Treadle {treadle.version()},")
    assert rows["Processor"] == treadle.processor_name()
    assert rows["Instruction set"].split()[0] == treadle.instruction_set()
    assert rows["import mlx"].startswith("Treadle")


def test_info_follows_the_environment():
    plainest = treadle.supported_instruction_sets()[0]
    rows = info(TREADLE_ISA=plainest, TREADLE_THREADS="3")
    assert rows["Instruction set"].split()[0] == plainest
    assert rows["Threads"] == "3"


def test_no_command_shows_the_commands():
    done = run()
    assert done.returncode == 0
    assert re.findall(r"^    (\w+) ", done.stdout, re.MULTILINE) == [
        "info",
        "config",
        "convert",
        "demo",
        "bench",
        "launch",
    ]


@pytest.mark.parametrize(
    ("arguments", "variables", "cause"),
    [
        (["weave"], {}, "weave"),
        (["info"], {"TREADLE_ISA": "abacus"}, "abacus"),
        (["demo", "--steps", "0"], {}, "positive integer"),
        (["demo", "--seed", "-1"], {}, "from 0 to"),
        (["demo", "--output", "model.txt"], {}, "must end in .safetensors"),
        (["demo", "--output", "absent/model.safetensors"], {}, "no folder absent"),
    ],
)
def test_bad_input_is_named_before_any_work(arguments, variables, cause):
    done = run(*arguments, **variables)
    assert done.returncode in (1, 2)
    assert cause in done.stderr
    assert "Traceback" not in done.stderr
    assert done.stdout == ""


def test_demo_does_not_overwrite_a_file(tmp_path):
    precious = tmp_path / "model.safetensors"
    precious.write_text("mine")
    done = run("demo", "--output", precious)
    assert (done.returncode, done.stderr) == (1, f"treadle: {precious} exists already\n")
    assert precious.read_text() == "mine"


def test_demo_learns_quantizes_reloads_and_writes_words(tmp_path):
    done = run("demo", "--steps", "500", "--output", tmp_path / "model.safetensors")
    assert (done.returncode, done.stderr) == (0, "")
    assert done.stdout.isascii()
    assert "\x1b" not in done.stdout

    losses = [float(loss) for loss in re.findall(r"step \d+ +loss (\S+)", done.stdout)]
    assert len(losses) == 11
    assert losses[0] > 3 > losses[5] > losses[-1]
    assert losses[-1] < 0.3

    rows = re.findall(r"([\d,]+) kB +loss (\S+)", done.stdout)
    full, quantized, reloaded = ((int(kb.replace(",", "")), float(loss)) for kb, loss in rows)
    assert quantized == reloaded
    assert quantized[0] < full[0] / 4
    assert quantized[1] < full[1] + 0.2
    assert mx.load(str(tmp_path / "model.safetensors"))["head.weight"].dtype == mx.uint32

    *_, sample, closing = done.stdout.split("\n\n")
    story = (Path(treadle.__file__).parent / "_demo" / "text.txt").read_text()
    known, written = set(re.findall(r"\w+", story)), re.findall(r"\w+", sample)
    assert sum(word in known for word in written) > 0.7 * len(written)
    assert re.match(r"Sampled at [\d,]+ tokens/s", closing)


def test_demo_redraws_one_line_on_a_terminal():
    screen, terminal = pty.openpty()
    variables = {**os.environ, "TERM": "xterm", "COLUMNS": "50"}
    with subprocess.Popen(
        [*COMMAND, "demo", "--steps", "3"], stdout=terminal, env=variables
    ) as demo:
        os.close(terminal)
        shown = b""
        with contextlib.suppress(OSError):  # How a terminal says that its other end has closed.
            while chunk := os.read(screen, 4096):
                shown += chunk
    os.close(screen)
    assert demo.returncode == 0
    (bar,) = (line for line in shown.decode().split("\r\n") if "%" in line)
    drawings = bar.replace("\x1b[K", "").split("\r")[1:]
    assert [re.search(r"(\d+)%", drawing)[1] for drawing in drawings] == ["33", "66", "100"]
    assert max(map(len, drawings)) < 50


def test_demo_stops_quietly_when_interrupted():
    with subprocess.Popen(
        [*COMMAND, "demo", "--steps", "2000"],
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        text=True,
        # A shell starts its background jobs with the signal ignored.
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    ) as demo:
        assert any("step 1 " in line for line in demo.stdout)
        demo.send_signal(signal.SIGINT)
        _, errors = demo.communicate(timeout=60)
    assert (demo.returncode, errors.strip()) == (130, "")
