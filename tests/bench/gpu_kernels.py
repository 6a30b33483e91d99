"""Judges the GPU schedules without a GPU: what their kernels load, and what the vendors' compilers say.

    python tests/bench/gpu_kernels.py MODEL...

It needs PoCL as the default device, and Debian's clang-15, libclc-15 and intel-opencl-icd.
"""

import argparse
import json
import math
import os
import pathlib
import re
import subprocess
import sys
import tempfile

COMPUTE_UNITS = {"mali": 10, "adreno": 4, "intel": 96, "amd": 20}  # of a recent, middling GPU
AMD_COMPILER = (
    "clang-15 -cl-std=CL1.2 -w -target amdgcn-amd-amdhsa -mcpu=gfx1030 -nogpulib -O3 -S -o - "
    "-Xclang -mlink-builtin-bitcode -Xclang /usr/lib/clc/amdgcn--amdhsa.bc"
)


def kernels(command: str, model: pathlib.Path, family: str) -> list[tuple[str, int]]:
    """The source and the operations of each step. PoCL has as many compute units as it is told."""
    environment = os.environ | {"POCL_MAX_PTHREAD_COUNT": str(COMPUTE_UNITS[family])}
    arguments = [command, "plan", str(model), "--json", "--schedule", family, "--matmul", "generated"]
    plan = json.loads(subprocess.check_output(arguments, env=environment))
    return [(step["source"], step["flops"]) for step in plan["steps"] if step["kind"] == "kernel"]


def bytes_per_multiply_add(source: str) -> float | None:
    """What one work-item of a product loads from global memory, for float32 and fixed shapes."""
    loaded, products, turns = 0.0, 0.0, [1.0]
    sums = re.search(r"float(\d*) sum", source)
    for line in source[source.index("kernel void") :].splitlines():
        loop = re.search(r"for \(.* < (\d+); \w+(?:\+\+| \+= (\d+))", line)
        if line.endswith("{"):
            turns.append(turns[-1] * (int(loop[1]) / int(loop[2] or 1) if loop else 1))
        elif line.endswith("}"):
            turns.pop()
        lanes = [int(width or 1) for width in re.findall(r"(?:(\d+)(?:\(0, | \*\))&)?\bin\d+\[", line)]
        loaded += turns[-1] * 4 * (sum(lanes) + 4 * line.count("read_imagef"))
        if sums and re.search(r"sum\d+ \+= ", line):
            products += turns[-1] * int(sums[1] or 1)
    return loaded / products if products else None


def intel_verdict(program: pathlib.Path) -> str:
    arguments = ["ocloc", "compile", "-file", program.name, "-device", "tgllp"]
    log = subprocess.check_output(arguments, cwd=program.parent, text=True, stderr=subprocess.STDOUT)
    return f"builds, {log.count('spilled')} spill"


def amd_verdict(program: pathlib.Path) -> str:
    assembly = subprocess.check_output([*AMD_COMPILER.split(), str(program)], text=True)
    registers = max(int(count) for count in re.findall(r"\.vgpr_count: +(\d+)", assembly))
    spills = [int(count) for count in re.findall(r"\.private_segment_fixed_size: +(\d+)", assembly)]
    return f"{sum(size > 0 for size in spills)} spill, at most {registers} registers"


def main() -> int:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("models", nargs="+", type=pathlib.Path)
    parser.add_argument("--command", default="build/fusecl")
    args = parser.parse_args()
    print("| Model | Mali | Adreno | Intel | AMD | Intel's compiler | AMD's compiler |\n" + "|---" * 7 + "|")
    for model in args.models:
        cells, verdicts = [model.stem], []
        for family in COMPUTE_UNITS:
            steps = kernels(args.command, model, family)
            rates = [(rate, flops) for source, flops in steps if (rate := bytes_per_multiply_add(source))]
            total = math.fsum(flops for _, flops in rates)
            cells.append(f"{math.fsum(rate * flops for rate, flops in rates) / max(total, 1):.2f}")
            if verdict := {"intel": intel_verdict, "amd": amd_verdict}.get(family):
                with tempfile.TemporaryDirectory() as folder:
                    program = pathlib.Path(folder, "kernels.cl")
                    program.write_text("\n".join(dict.fromkeys(source for source, _ in steps)))
                    verdicts.append(verdict(program))
        print("|", " | ".join(cells + verdicts), "|", flush=True)
    return 0


if __name__ == "__main__":
    sys.exit(main())
