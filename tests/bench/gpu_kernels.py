"""Judges the GPU schedules without a GPU: what their kernels load, and what the vendors' compilers say.

    python tests/bench/gpu_kernels.py MODEL...

It needs no device. With --compilers it needs Debian's clang-15, libclc-15 and intel-opencl-icd.
"""

import argparse
import json
import pathlib
import re
import subprocess
import sys
import tempfile

TARGETS = {"Mali": "mali:g610", "Adreno": "adreno:740", "Intel": "intel:tgllp", "AMD": "amd:gfx1030"}
COUNTS = re.compile(r"^kernel (\w+)$.*?^(\d+) multiply-adds; (\d+) loads", re.MULTILINE | re.DOTALL)
AMD_COMPILER = (
    "clang-15 -cl-std=CL1.2 -w -target amdgcn-amd-amdhsa -mcpu=gfx1030 -nogpulib -O3 -S -o - "
    "-Xclang -mlink-builtin-bitcode -Xclang /usr/lib/clc/amdgcn--amdhsa.bc"
)


def judge(command: str, model: pathlib.Path, target: str) -> tuple[float, list[str]]:
    """The bytes that products load from global memory for each multiply-add, and the kernels' sources."""
    arguments = [command, "plan", str(model), "--json", "--target", target, "--dump", "generate"]
    done = subprocess.run(arguments, capture_output=True, text=True, check=True)
    steps = json.loads(done.stdout)["steps"]
    counts = {name: (int(products), int(loads)) for name, products, loads in COUNTS.findall(done.stderr)}
    products, loads = zip(*(counts[step["name"]] for step in steps if counts[step["name"]][0]), strict=True)
    return 4 * sum(loads) / sum(products), [step["source"] for step in steps]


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
    parser.add_argument("--compilers", action="store_true", help="also ask Intel's and AMD's compilers")
    args = parser.parse_args()
    compilers = {"Intel": intel_verdict, "AMD": amd_verdict} if args.compilers else {}
    columns = ["Model", *TARGETS, *(f"{family}'s compiler" for family in compilers)]
    print("|", " | ".join(columns), "|\n" + "|---" * len(columns) + "|")
    for model in args.models:
        cells, verdicts = [model.stem], []
        for family, target in TARGETS.items():
            rate, sources = judge(args.command, model, target)
            cells.append(f"{rate:.2f}")
            if family in compilers:
                with tempfile.TemporaryDirectory() as folder:
                    program = pathlib.Path(folder, "kernels.cl")
                    program.write_text("\n".join(dict.fromkeys(sources)))
                    verdicts.append(compilers[family](program))
        print("|", " | ".join(cells + verdicts), "|", flush=True)
    return 0


if __name__ == "__main__":
    sys.exit(main())
