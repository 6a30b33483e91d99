"""Times fusecl beside ONNX Runtime's CPU provider, OpenVINO's, and tinygrad on the same OpenCL device.

Each engine runs in a process of its own, on the same inputs, and must agree with ONNX Runtime. A run goes
from inputs on the host to outputs on the host. The first result counts loading and compiling, but not
starting the process or opening the device. "Cold" is with every cache empty, the driver's too; "warm" is a
later process. The engines take turns, in rounds, and a ratio is the median of the rounds' ratios, since a
shared machine's speed drifts.

MNN and Apache TVM are not here, since their packages on PyPI (3.6.1 and 0.27) are built without OpenCL.
"""

import argparse
import contextlib
import json
import os
import pathlib
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
import onnx

Feeds = dict[str, np.ndarray]
Run = Callable[[], list[np.ndarray]]
FUSECL = os.environ.get("FUSECL", "build/fusecl")
TIMING_SECONDS = 5  # a slow engine gets fewer runs, but at least three
ENTRANT_SECONDS = 45  # and it sits out the rounds after this long


# ---- The peers: each prepares, and returns the function that loads ----


def open_onnxruntime() -> Callable[[str, Feeds], Run]:
    import onnxruntime

    def load(path: str, feeds: Feeds) -> Run:
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = len(os.sched_getaffinity(0))
        session = onnxruntime.InferenceSession(path, options, providers=["CPUExecutionProvider"])
        return lambda: session.run(None, feeds)

    return load


def open_openvino() -> Callable[[str, Feeds], Run]:
    """It would compute in bfloat16 on a CPU that has it."""
    import openvino

    core, threads = openvino.Core(), len(os.sched_getaffinity(0))
    core.get_property("CPU", "FULL_DEVICE_NAME")  # which loads the engine

    def load(path: str, feeds: Feeds) -> Run:
        options = {"INFERENCE_PRECISION_HINT": "f32", "INFERENCE_NUM_THREADS": threads}
        request = core.compile_model(
            path, "CPU", options | {"ENABLE_HYPER_THREADING": True}
        ).create_infer_request()
        return lambda: list(request.infer(feeds).values())

    return load


def open_tinygrad() -> Callable[[str, Feeds], Run]:
    os.environ["DEV"] = "CL"
    from tinygrad import Device, Tensor, TinyJit
    from tinygrad.nn.onnx import OnnxRunner

    Device["CL"].synchronize()

    def load(path: str, feeds: Feeds) -> Run:
        model = OnnxRunner(path)
        jit = TinyJit(lambda **inputs: [y.realize() for y in model(inputs).values()], prune=True)
        return lambda: [y.numpy() for y in jit(**{name: Tensor(x).realize() for name, x in feeds.items()})]

    return load


PEERS = {"onnxruntime": open_onnxruntime, "openvino": open_openvino, "tinygrad": open_tinygrad}
ENGINES = ["fusecl", "openvino", "tinygrad"]


def milliseconds(action: Callable[[], object]) -> float:
    start = time.perf_counter()
    action()
    return 1e3 * (time.perf_counter() - start)


def work(peer: str, model: str, folder: pathlib.Path, runs: int) -> None:
    """What `fusecl bench --json` does, for a peer."""
    load, feeds = PEERS[peer](), dict(np.load(folder / "inputs.npz"))
    start = time.perf_counter()
    run = load(model, feeds)
    run()
    first_result_ms = 1e3 * (time.perf_counter() - start)
    run()
    for k, output in enumerate(run()):
        np.save(folder / f"output_{k}.npy", output)
    times: list[float] = []
    while len(times) < min(3, runs) or (len(times) < runs and sum(times) < 1e3 * TIMING_SECONDS):
        times.append(milliseconds(run))
    print(json.dumps({"first_result_ms": first_result_ms, "median_ms": statistics.median(times)}))


# ---- The comparison ----


def draw_inputs(model: str) -> Feeds:
    """Free dimensions are 1. Integers are 1, which suits a token and a mask."""
    graph, rng, feeds = onnx.load(model, load_external_data=False).graph, np.random.default_rng(0), {}
    for value in graph.input:
        if all(weight.name != value.name for weight in graph.initializer):
            tensor = value.type.tensor_type
            kind = onnx.helper.tensor_dtype_to_np_dtype(tensor.elem_type)
            shape = [max(dim.dim_value, 1) for dim in tensor.shape.dim]
            feeds[value.name] = (rng.standard_normal(shape) if kind.kind == "f" else np.ones(shape)).astype(
                kind
            )
    return feeds


class Entrant:
    """One engine on one model, with caches of its own in `folder`. Its first process is the cold one."""

    def __init__(self, engine: str, model: str, feeds: Feeds, folder: pathlib.Path, timeout: int) -> None:
        folder.mkdir()
        self.engine, self.timeout = engine, timeout
        self.environment = os.environ | {"XDG_CACHE_HOME": str(folder), "POCL_CACHE_DIR": f"{folder}/pocl"}
        self.rounds: list[dict[str, float]] = []
        self.seconds = 0.0
        inputs = []
        if engine == "fusecl":
            for k, array in enumerate(feeds.values()):
                np.save(folder / f"input_{k}.npy", array)
                inputs += ["-i", f"{folder}/input_{k}.npy"]
            self.command = [FUSECL, "bench", model, *inputs, "--json"]
        else:
            np.savez(folder / "inputs.npz", allow_pickle=False, **feeds)
            self.command = [sys.executable, __file__, model, "--work", engine, str(folder)]
        self.cold_ms = self.call(*self.command, "--runs", "1")["first_result_ms"]
        if engine == "fusecl":
            self.call(FUSECL, "run", model, *inputs, "--json", "-o", str(folder))
        self.outputs = [np.load(path) for path in sorted(folder.glob("output_*.npy"))]

    def call(self, *command: str) -> Any:
        return json.loads(subprocess.check_output(command, env=self.environment, timeout=self.timeout))

    def take_turn(self, runs: int) -> None:
        if self.seconds < ENTRANT_SECONDS:
            start = time.perf_counter()
            self.rounds.append(self.call(*self.command, "--runs", str(runs)))
            self.seconds += time.perf_counter() - start

    def cells(self, base: "Entrant") -> str:
        pairs = zip(self.rounds, base.rounds, strict=False)
        ratios = [own["median_ms"] / other["median_ms"] for own, other in pairs]
        ratio = f"{statistics.median(ratios):.2f}" if ratios else ""
        run_ms, warm_ms = (
            statistics.median(times[key] for times in self.rounds) for key in ("median_ms", "first_result_ms")
        )
        return f"{run_ms:.2f} | {ratio} | {self.cold_ms:.0f} | {warm_ms:.0f}"


def agrees(got: list[np.ndarray], wanted: list[np.ndarray]) -> bool:
    return len(got) == len(wanted) and all(
        a.shape == b.shape and np.allclose(a, b, 1e-3, 2e-3 * np.sqrt(np.mean(np.square(b, dtype=float))))
        for a, b in zip(got, wanted, strict=True)
    )


@contextlib.contextmanager
def noting_failure(engine: str, cells: dict[str, str]) -> Iterator[None]:
    try:
        yield
    except subprocess.TimeoutExpired as error:
        cells[engine] = f"over {error.timeout:.0f} s | | |"
    except (subprocess.CalledProcessError, json.JSONDecodeError):
        cells[engine] = "failed | | |"


def compare(model: str, args: argparse.Namespace) -> bool:
    """Prints a row for each engine, and returns whether fusecl is known to give the right result."""
    feeds = draw_inputs(model)
    cells: dict[str, str] = {}
    entrants: dict[str, Entrant] = {}
    with tempfile.TemporaryDirectory() as folder:
        for engine in ["onnxruntime", *args.engines]:
            with noting_failure(engine, cells):
                entrants[engine] = Entrant(engine, model, feeds, pathlib.Path(folder, engine), args.timeout)
        base = entrants.get("onnxruntime")
        for engine, entrant in entrants.items():
            if not base:
                cells[engine] = "no reference | | |"
            elif entrant is not base and not agrees(entrant.outputs, base.outputs):
                cells[engine] = "wrong result | | |"
        for _ in range(args.rounds):
            for engine, entrant in entrants.items():
                if engine not in cells:
                    with noting_failure(engine, cells):
                        entrant.take_turn(args.runs)
    is_right = "fusecl" not in cells
    cells |= {name: entrant.cells(base) for name, entrant in entrants.items() if base and name not in cells}
    for engine in ["onnxruntime", *args.engines]:
        print(f"| {pathlib.Path(model).stem} | {engine} | {cells[engine]} |", flush=True)
    return is_right


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("models", nargs="+")
    parser.add_argument("--only", dest="engines", nargs="+", choices=ENGINES, default=ENGINES)
    parser.add_argument("--rounds", type=int, default=11)
    parser.add_argument("--runs", type=int, default=30, help="in each round")
    parser.add_argument("--timeout", type=int, default=1200, help="seconds for each process")
    parser.add_argument("--work", nargs=2, help=argparse.SUPPRESS)
    args = parser.parse_args()
    if args.work:
        work(args.work[0], args.models[0], pathlib.Path(args.work[1]), args.runs)
        return 0
    print("| Model | Engine | Median, ms | Ratio | Cold first result, ms | Warm, ms |")
    print("|---|---|--:|--:|--:|--:|")
    return int(not all([compare(model, args) for model in args.models]))


if __name__ == "__main__":
    sys.exit(main())
