"""Times matrix products by CLBlast and by generated kernels, and prints the table of docs/backends.md.

usage: python tests/bench/matmul.py [FUSECL OPTION]...
"""

import json
import math
import os
import subprocess
import sys
import tempfile

import numpy as np
import onnx
from onnx import helper, numpy_helper

# Batch, M, K and N. Without a batch the right operand is a weight.
PRODUCTS = [
    (1, 1, 1280, 1000),
    (1, 64, 64, 64),
    (1, 256, 256, 256),
    (1, 128, 384, 1536),
    (1, 3136, 64, 256),
    (12, 128, 32, 128),
    (1, 1024, 1024, 1024),
]


def save_product(path: str, batch: int, m: int, k: int, n: int) -> None:
    shapes = {"a": [batch, m, k], "b": [batch, k, n], "c": [batch, m, n]}
    a, b, c = (helper.make_tensor_value_info(name, onnx.TensorProto.FLOAT, shapes[name]) for name in "abc")
    weight = numpy_helper.from_array(np.random.default_rng(0).random((k, n), np.float32), "b")
    inputs, weights = ([a], [weight]) if batch == 1 else ([a, b], [])
    graph = helper.make_graph(
        [helper.make_node("MatMul", ["a", "b"], ["c"])], "product", inputs, [c], weights
    )
    onnx.save(helper.make_model(graph, opset_imports=[helper.make_opsetid("", 21)]), path)


def median_ms(path: str, matmul: str) -> float:
    command = [os.environ.get("FUSECL", "build/fusecl"), "bench", path, "--json", "--runs", "20"]
    return float(
        json.loads(subprocess.check_output([*command, "--matmul", matmul, *sys.argv[1:]]))["median_ms"]
    )


def main() -> None:
    print(
        "| M x K x N | Generated, ms | GFLOP/s | CLBlast, ms | GFLOP/s | Ratio |\n|---|--:|--:|--:|--:|--:|"
    )
    with tempfile.NamedTemporaryFile(suffix=".onnx") as file:
        for batch, *sizes in PRODUCTS:
            save_product(file.name, batch, *sizes)
            times = [median_ms(file.name, matmul) for matmul in ("generated", "clblast")]
            name = (f"{batch} of " if batch > 1 else "") + " x ".join(map(str, sizes))
            cells = [f"{ms:.3g} | {2e-6 * batch * math.prod(sizes) / ms:.3g}" for ms in times]
            print(f"| {name} | {cells[0]} | {cells[1]} | {times[1] / times[0]:.1f} |", flush=True)


if __name__ == "__main__":
    main()
