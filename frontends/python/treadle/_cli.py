"""The `treadle` command."""

import argparse
import importlib.util
import os
import platform
import signal
import sys
from pathlib import Path

import treadle
import treadle.core as mx
from treadle import _bench, _launch
from treadle._distribution import upstream_version
from treadle._mlxc_levels import DEFAULT, Levels

_FOLDERS = {
    "libdir": "libmlxc.so",
    "includedir": "mlx/c/mlx.h",
    "cmakedir": "the CMake package MLXC",
    "swiftdir": "the Swift package Cmlx",
    "libtorch": "lib/libtreadle_torch.so and include/treadle_torch.h, for LIBTORCH",
}


def _who_answers_to_mlx() -> str:
    version = upstream_version()
    upstream = version and f"upstream MLX {version}"
    spec = importlib.util.find_spec("mlx")
    if spec is not None and spec.origin == treadle.__file__:
        hidden = f" ({upstream} is installed too; TREADLE_MLX_ALIAS=0 selects it)"
        return "Treadle" + (hidden if upstream else "")

    if os.environ.get("TREADLE_MLX_ALIAS") == "0":
        reason = "TREADLE_MLX_ALIAS=0 turns Treadle's alias off"
    else:
        reason = "Python did not run treadle_mlx_alias.pth; install Treadle with pip"
    if spec is None:
        return f"nobody ({reason})"
    place = next(iter(spec.submodule_search_locations or []), spec.origin)
    return f"{upstream or 'another package'} in {place} ({reason})"


def _info() -> None:
    supported = ", ".join(treadle.supported_instruction_sets())
    rows = {
        "Version": f"Treadle {treadle.version()}, with the interface of MLX {mx.__version__}",
        "Python": f"{platform.python_version()} at {sys.executable}",
        "Processor": treadle.processor_name(),
        "Instruction set": f"{treadle.instruction_set()} (this processor runs {supported})",
        "Threads": treadle.thread_count(),
        "import mlx": _who_answers_to_mlx(),
    }
    for label, value in rows.items():
        print(f"{label:<17}{value}")


def _config(args: argparse.Namespace) -> None:
    package = Path(mx.__file__).parent
    if args.folder == "libtorch":
        library = package / "lib/libtreadle_torch.so"
        if not library.is_file():
            raise RuntimeError(f"this installation has no libtreadle_torch: {library} is missing")
        return print(package)
    levels = Levels(package)
    if args.client is not None:
        level = levels.of_client(args.client)
    elif args.match is not None:
        level = levels.matching(args.match)
    elif args.level is not None:
        level = levels.named(args.level)
    elif args.folder is not None:
        level = DEFAULT
    else:
        raise ValueError("config needs a folder to print, such as --libdir, or --client or --match")
    print(levels.folders(level)[args.folder] if args.folder else level)


def _convert(args: argparse.Namespace) -> None:
    # Unwinding removes the unfinished folder.
    signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))
    try:
        from treadle._convert import run

        run(args.model, args.folder, args.dtype, args.force)
    except ModuleNotFoundError as error:
        raise RuntimeError(
            f"convert needs the package {error.name}, which the extra treadle[convert] installs"
        ) from None


def _positive(text: str) -> int:
    if not text.isdecimal() or int(text) == 0:
        raise argparse.ArgumentTypeError(f"expected a positive integer, got {text!r}")
    return int(text)


def _seed(text: str) -> int:
    if not text.isdecimal() or int(text) >= 2**64:
        raise argparse.ArgumentTypeError(f"expected an integer from 0 to 2**64 - 1, got {text!r}")
    return int(text)


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="treadle", description="An array and neural-network engine that runs MLX programs."
    )
    parser.add_argument("--version", action="version", version=f"treadle {treadle.version()}")
    commands = parser.add_subparsers(dest="command", metavar="COMMAND")
    summary = "show the version, instruction set, threads, and who answers to `import mlx`"
    commands.add_parser("info", help=summary, description=summary)
    summary = "show where the C interfaces, libmlxc and libtreadle_torch, are installed"
    config = commands.add_parser("config", help=summary, description=summary)
    wanted = config.add_mutually_exclusive_group()
    for folder, contents in _FOLDERS.items():
        wanted.add_argument(
            f"--{folder}",
            dest="folder",
            action="store_const",
            const=folder,
            help=f"holds {contents}",
        )
    level = config.add_argument_group(
        "the level of mlx-c", "With no folder asked for, its name is printed."
    ).add_mutually_exclusive_group()
    level.add_argument("--client", metavar="NAME", help="that of mlx-swift, ollama or another")
    level.add_argument(
        "--match", type=Path, metavar="FOLDER", help="that which a client's mlx/c headers fit"
    )
    level.add_argument("--level", help=f"by its name (default: {DEFAULT})")
    summary = "turn a GGUF model into a folder that mlx-lm loads, without quantizing it again"
    convert = commands.add_parser("convert", help=summary, description=summary)
    convert.add_argument("model", type=Path, help="a .gguf file, or any part of a split one")
    convert.add_argument("folder", type=Path, help="the folder to make")
    convert.add_argument(
        "--dtype",
        choices=["float16", "bfloat16", "float32"],
        help="of scales, other floats and activations (default: chosen for the model)",
    )
    convert.add_argument("--force", action="store_true", help="replace a model in that folder")
    summary = "train a small transformer, then quantize, save, reload and sample from it"
    demo = commands.add_parser("demo", help=summary, description=summary)
    demo.add_argument(
        "--steps", type=_positive, help="training steps (default: what fits in 30 s, up to 500)"
    )
    demo.add_argument("--seed", type=_seed, default=0, help="for weights, batches and sampling")
    demo.add_argument("--output", type=Path, help="keep the model in this new .safetensors file")
    summary = "measure memory, arithmetic, prefill and decoding by thread count, in about a minute"
    bench = commands.add_parser("bench", help=summary, description=summary)
    bench.add_argument(
        "--threads", type=_positive, nargs="+", metavar="N", help="(default: 1, 2, 4 and so on)"
    )
    summary = "start a program on several ranks or hosts, through mpirun"
    launch = commands.add_parser("launch", help=summary, description=summary, allow_abbrev=False)
    launch.add_argument(
        "-n", "--repeat-hosts", type=_positive, default=1, metavar="N", help="ranks on each host"
    )
    _launch.add_arguments(launch)
    return parser


def main(arguments: list[str] | None = None) -> int:
    parser = _parser()
    args = parser.parse_args(arguments)
    try:
        if args.command == "info":
            _info()
        elif args.command == "config":
            _config(args)
        elif args.command == "convert":
            _convert(args)
        elif args.command == "demo":
            from treadle._demo import run

            run(args.steps, args.seed, args.output)
        elif args.command == "bench":
            _bench.run(args.threads)
        elif args.command == "launch":
            _launch.run(args)
        else:
            parser.print_help()
        sys.stdout.flush()
    except KeyboardInterrupt:
        print(file=sys.stderr)
        return 130
    except BrokenPipeError:  # The reader has left. Spare it the complaint of the flush at exit.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 141
    except (OSError, RuntimeError, ValueError) as error:
        print(f"treadle: {error}", file=sys.stderr)
        return 1
    return 0
