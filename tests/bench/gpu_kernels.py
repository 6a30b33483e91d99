"""Judges the GPU schedules without a GPU: how their kernels fill a chip, and what its compiler makes of them.

    python tests/bench/gpu_kernels.py MODEL... [--compilers] [--precision fp16]

It needs no device. With --compilers it needs Intel's ocloc, and a clang with ROCm's device library.
Nothing here is a timing.
"""

import argparse
import json
import pathlib
import re
import shlex
import statistics
import subprocess
import sys
import tempfile
from collections.abc import Callable
from typing import NamedTuple

TARGETS = ["mali:g610", "adreno:740", "intel:tgllp", "amd:gfx1030"]
COUNTS = re.compile(
    r"^(\d+) multiply-adds; (\d+) loads.*\n(\d+) multiply-adds are needed; (\d+) work-items", re.MULTILINE
)


class Counts(NamedTuple):
    """Of one launch, from the kernel IR."""

    multiply_adds: int
    loads: int
    needed: int
    items: int


class Verdict(NamedTuple):
    spills: bool
    density: float


Compiler = Callable[[list[str], pathlib.Path, list[str]], Verdict]


def plan(command: str, model: pathlib.Path, target: str, precision: str) -> tuple[list[dict], list[Counts]]:
    options = ["--json", "--target", target, "--precision", precision, "--dump", "generate"]
    done = subprocess.run([command, "plan", str(model), *options], capture_output=True, text=True, check=True)
    counts = [Counts(*map(int, found)) for found in COUNTS.findall(done.stderr)]
    return json.loads(done.stdout)["steps"], [launch for launch in counts if launch.needed]


def fullness(products: list[Counts]) -> list[str]:
    done, needed = sum(p.multiply_adds for p in products), sum(p.needed for p in products)
    return [
        f"{statistics.median(p.items for p in products):,.0f}",
        f"{1 - needed / done:.1%}" if done >= needed else "",  # a turn's first product of halves adds nothing
        f"{sum(p.loads for p in products) / needed:.2f}",
    ]


def hot_density(assembly: str, multiply_add: str) -> float:
    """The share of multiply-adds in the innermost loop that has the most, or else in the whole kernel."""
    code: list[bool] = []
    labels, ends = {}, {}
    for line in re.sub(r"(;|//).*", "", assembly).splitlines():
        words = line.split()
        if words and words[0].endswith(":"):
            labels[words[0][:-1]] = len(code)
        elif words and not words[0].startswith("."):
            code.append(bool(re.search(multiply_add, line)))
            if words[-1] in labels:
                ends[labels[words[-1]]] = len(code)
    loops = [(start, end) for start, end in ends.items() if any(code[start:end])]
    inner = [code[a:b] for a, b in loops if not any(a < start and end <= b for start, end in loops)]
    return statistics.mean(max(inner or [code], key=sum))


def ask_intel(ocloc: list[str], program: pathlib.Path, options: list[str]) -> Verdict:
    build = [
        "compile",
        "-file",
        program.name,
        "-options",
        " ".join(options),
        "-output",
        "k",
        "-output_no_suffix",
    ]
    for action in build, ["disasm", "-file", "k.bin", "-dump", "."]:
        subprocess.run(
            [*ocloc, *action, "-device", "tgllp"], cwd=program.parent, capture_output=True, check=True
        )
    assembly = next(program.parent.glob(".text.*.asm")).read_text()
    spills = "per_thread_memory_buffers" in (program.parent / ".ze_info").read_text()
    return Verdict(spills, hot_density(assembly, r"\bmad \(\S+ +\S+:h?f\b"))


def ask_amd(clang: list[str], program: pathlib.Path, options: list[str]) -> Verdict:
    arguments = [*clang, "--target=amdgcn-amd-amdhsa", "-mcpu=gfx1030", *options, "-O3", "-S", "-o", "-"]
    listing = subprocess.check_output([*arguments, str(program)], text=True)
    assembly, _, facts = listing.partition("; Kernel info:")
    spills = re.findall(r"ScratchSize: (\d+)", facts)[0] != "0"
    return Verdict(spills, hot_density(assembly, r"\bv_(pk_)?(fma|mac|mad)\w*f(16|32)"))


def verdicts(steps: list[dict], ask: Compiler, command: str) -> list[str]:
    """The kernels that spill, and the products' density, weighted by their flops."""
    found = {}
    for step in steps:
        if step["name"] not in found:
            with tempfile.TemporaryDirectory() as folder:
                program = pathlib.Path(folder, "kernel.cl")
                program.write_text(step["source"])
                found[step["name"]] = ask(shlex.split(command), program, step["options"].split())
    products = [step for step in steps if "product" in step["name"]]
    density = statistics.fmean([found[p["name"]].density for p in products], [p["flops"] for p in products])
    return [f"{sum(verdict.spills for verdict in found.values())} of {len(found)}", f"{density:.2f}"]


def main() -> int:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("models", nargs="+", type=pathlib.Path)
    parser.add_argument("--command", default="build/fusecl")
    parser.add_argument("--precision", default="fp32")
    parser.add_argument("--compilers", action="store_true", help="also ask Intel's and AMD's compilers")
    parser.add_argument("--ocloc", default="ocloc", help="the command that starts Intel's")
    parser.add_argument("--clang", default="clang", help="the command that starts AMD's")
    args = parser.parse_args()
    compilers = {"intel:tgllp": (ask_intel, args.ocloc), "amd:gfx1030": (ask_amd, args.clang)}
    columns = ["Target", "Model", "Work-items", "Padding", "Loads"] + ["Spills", "Density"] * args.compilers
    print("|", " | ".join(columns), "|\n" + "|---" * len(columns) + "|")
    for target in TARGETS:
        for model in args.models:
            steps, products = plan(args.command, model, target, args.precision)
            cells = [target, model.stem, *fullness(products)]
            if args.compilers:
                cells += verdicts(steps, *compilers[target]) if target in compilers else ["", ""]
            print("|", " | ".join(cells), "|", flush=True)
    return 0


if __name__ == "__main__":
    sys.exit(main())
