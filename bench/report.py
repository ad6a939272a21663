"""What the benchmarks' command lines and Markdown reports have in common."""

import argparse
import os
import re
from collections.abc import Iterable
from pathlib import Path

from bench.models import EXPORTS, MODELS, ensure


def parser(description: str) -> argparse.ArgumentParser:
    """Returns a parser with the flags that choose models."""
    flags = argparse.ArgumentParser(description=description)
    flags.add_argument("--models", nargs="+", choices=MODELS, default=list(MODELS))
    flags.add_argument("--variant", choices=EXPORTS, help="the export to use (default: each model's usual one)")
    return flags


def files(args: argparse.Namespace) -> dict[str, Path]:
    """Returns the ONNX files of the chosen models."""
    return {
        name: ensure(name, args.variant if args.variant in MODELS[name].variants else MODELS[name].usual)
        for name in args.models
    }


def cpu() -> str:
    """Names the CPU. A virtual machine often gives only a brand, so the family and model numbers follow."""
    info = dict(re.findall(r"^(.*?)\s*: (.*)$", Path("/proc/cpuinfo").read_text(), re.MULTILINE))
    numbers = "".join(f"{key} {info[key]}, " for key in ("cpu family", "model") if key in info)
    return f"{info.get('model name', os.uname().machine)} ({numbers}{len(os.sched_getaffinity(0))} cores)"


def table(title: str, columns: list[str]) -> None:
    """Starts a table, under a line that names the machine."""
    print(f"\n{title}, on {cpu()}:\n")
    row(columns)
    row(["---"] + ["---:"] * (len(columns) - 1))


def row(cells: Iterable[object]) -> None:
    print("|", " | ".join(map(str, cells)), "|", flush=True)


def mb(size: int) -> str:
    return f"{size / 1e6:.{int(0 < size < 1e7)}f}"
