"""Plans and compiles long chains and stacked diamonds, and prints the table of docs/fusion.md.

usage: PYTHONPATH=tests python tests/bench/scale.py
"""

import json
import os
import subprocess
import tempfile
import time
from typing import Any

import onnx
from support.graph import Graph, noise


def link(g: Graph, x: str, factor: float) -> Any:
    return g.Add(g.Mul(x, factor), factor)


def diamond(g: Graph, x: str, factor: float) -> Any:
    return g.Sub(g.Mul(x, factor), g.Abs(x))


def fusecl(command: str, folder: str) -> tuple[Any, float]:
    """Its report, and the seconds that it took with every cache empty."""
    arguments = [
        os.environ.get("FUSECL", "build/fusecl"),
        command,
        f"{folder}/model.onnx",
        "--json",
        "--no-cache",
    ]
    start = time.perf_counter()
    report = subprocess.check_output(arguments, env=os.environ | {"POCL_CACHE_DIR": folder})
    return json.loads(report), time.perf_counter() - start


def main() -> None:
    print("| Graph | Nodes | Kernels | Source, kB | `plan`, s | First result, s |\n|---|--:|--:|--:|--:|--:|")
    for name, step in ("Chain", link), ("Diamonds", diamond):
        for nodes in 1000, 10000:
            g = Graph()
            x = g.input(noise(64, 64))
            while len(g.proto.node) < nodes:
                x = step(g, x, 1 - len(g.proto.node) / 65536)
            with tempfile.TemporaryDirectory() as folder:
                onnx.save(g.model(x), f"{folder}/model.onnx")
                plan, planning = fusecl("plan", folder)
                first = fusecl("bench", folder)[0]["first_result_ms"] / 1e3
            size = sum(len(step["source"]) for step in plan["steps"]) / 1e3
            print(
                f"| {name} | {nodes:,} | {len(plan['steps'])} | {size:.0f} | {planning:.2f} | {first:.1f} |"
            )


if __name__ == "__main__":
    main()
