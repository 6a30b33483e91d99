"""The tests again, on other runtimes and on weak devices, through the layer of support/stand_in/layer.c."""

import os
import pathlib
import subprocess
import sys

import numpy as np
import onnx
import pytest
from support import runner
from support.graph import Graph, noise

BUILD = pathlib.Path(os.environ["FUSECL_BUILD"])
SCHEDULES = ["cpu", "mali", "adreno", "intel", "amd"]
PYTEST = [sys.executable, "-B", "-m", "pytest", "-q", "-p", "no:cacheprovider"]
SUITES = {
    "fusion": [BUILD / "tests/passes_fuse_test"],
    "attention": [BUILD / "tests/passes_attend_test"],
    "bytes": [BUILD / "tests/passes_bytes_test"],
    "random": [BUILD / "tests/passes_random_test"],
    "gpu": [BUILD / "tests/schedule_gpu_test"],
    "schedules": [BUILD / "tests/schedule_schedule_test"],
    "arithmetic": [BUILD / "tests/codegen_arithmetic_test"],
    "random_schedules": [BUILD / "tests/schedule_random_test"],
    "values": [*PYTEST, "tests/lower/values_test.py", "-k", "True"],
    "loops": [*PYTEST, "tests/python/loops_test.py", "-k", "serves and not (wide or from_the_body)"],
}


@pytest.fixture(autouse=True)
def layer(monkeypatch, tmp_path):
    monkeypatch.setenv("OPENCL_LAYERS", str(BUILD / "tests/libstrict_layer.so"))
    monkeypatch.setenv("LAYER_COUNT", str(tmp_path / "launches"))
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    yield
    assert (tmp_path / "launches").exists(), "no kernel went through the layer"


def run(command, **environment):
    done = subprocess.run(command, env=os.environ | environment, capture_output=True, text=True, timeout=3600)
    assert done.returncode == 0, (done.stdout + done.stderr)[-5000:]


# ---- Other runtimes ----


def run_under_oclgrind(command, log):
    run(
        command,
        OCL_ICD_VENDORS="/usr/lib/oclgrind/liboclgrind-rt-icd.so",
        LAYER_DEVICE="Oclgrind Simulator",
        # It gets optimised comparisons of vectors wrong.
        OCLGRIND_BUILD_OPTIONS="-cl-opt-disable",
        OCLGRIND_DATA_RACES="1",
        OCLGRIND_NUM_THREADS="1",
        OCLGRIND_CHECK_API="1",
        OCLGRIND_MAX_ERRORS="3",  # the pipe must not fill up
        OCLGRIND_LOCAL_MEM_SIZE=str(1 << 20),
        OCLGRIND_LOG=str(log),
        FUSECL_SEEDS="1-1000" if runner.FULL else "1-30",
    )


@pytest.mark.parametrize("suite", [*SUITES, "chain"])
def test_oclgrind_finds_nothing(suite, tmp_path):
    """Each context would start a log file afresh, so the log is a pipe."""
    log = tmp_path / "log"
    os.mkfifo(log)
    with open(os.open(log, os.O_RDWR | os.O_NONBLOCK), "rb") as pipe:
        run_under_oclgrind(SUITES.get(suite, [BUILD / "tests/passes_chain_test"]), log)
        assert not pipe.read()


def test_oclgrind_would_find_a_kernel_that_leaves_its_tensor(tmp_path):
    g = Graph()
    onnx.save(g.model(g.ReduceSum(g.Softmax(g.input(noise(5, 7)), axis=0), [1])), tmp_path / "model.onnx")
    command = [
        os.environ["FUSECL"],
        "bench",
        tmp_path / "model.onnx",
        "--runs",
        "1",
        "--no-fuse",
        "--no-cache",
    ]
    run_under_oclgrind(["env", "LAYER_SHRINK=1", *command], tmp_path / "log")
    assert "Invalid write" in (tmp_path / "log").read_text()


@pytest.mark.skipif(not runner.FULL, reason="they are large downloads")
@pytest.mark.parametrize("suite", SUITES)
@pytest.mark.parametrize("runtime", ["intel", "rusticl"])
def test_other_runtimes_agree(runtime, suite, monkeypatch):
    monkeypatch.setenv("FUSECL_SEEDS", "1-100")
    if suite == "arithmetic":
        monkeypatch.delenv("FUSECL_TEST_FULL")  # Rusticl takes many minutes over the costly functions
    if runtime == "intel":
        run(SUITES[suite], OCL_ICD_VENDORS=str(pathlib.Path("build/intel/lib/libintelocl.so").resolve()))
    else:
        run(
            SUITES[suite],
            OCL_ICD_VENDORS="libRusticlOpenCL.so.1",
            RUSTICL_ENABLE="llvmpipe",
            LP_CL="1",
            LAYER_ITEMS="32",  # all that it allows a kernel, and a lab cannot fall back as a session does
            LAYER_DEVICE="llvmpipe",
        )


# ---- Memory that overlaps ----


def test_no_kernel_writes_under_an_image_that_it_reads():
    """The narrow layers would fit side by side in the memory that the wide one has left."""
    g = Graph()
    x = g.Tanh(g.MatMul(g.input(noise(32, 32)), noise(32, 128)))
    for size in (128, 32, 32):
        x = g.Tanh(g.MatMul(x, noise(size, 32) / np.float32(8)))
    model = g.model(g.Softmax(x, axis=0))
    options = ["--schedule", "adreno", "--matmul", "generated"]
    got = runner.run(model, list(g.feeds.values()), on_device=True, options=options)
    runner.compare(got, runner.run_peer(model, g.feeds), rtol=1e-4, atol=1e-5)


# ---- Weak devices ----


def weight(*shape):
    return noise(*shape) / np.float32(np.sqrt(np.prod(shape[1:])))


def demanding_model():
    """Its weights, and its activations, are each more than the device can allocate at once."""
    g = Graph()
    x = g.input(noise(1, 8, 64, 64))
    a, b = (g.Relu(g.Conv(x, weight(40, 8, k, k), pads=[k // 2] * 4)) for k in (1, 3))
    pooled = g.GlobalAveragePool(g.Mul(a, g.Conv(b, weight(40, 1, 3, 3), pads=[1] * 4, group=40)))
    hidden = g.Gemm(g.Flatten(pooled), weight(4096, 40), transB=1)
    scores = g.Softmax(g.Gemm(hidden, weight(48, 4096), transB=1))
    parts = [g.input(noise(k + 1, 3)[-1]) for k in range(40)]
    nothing = g.Relu(g.input(noise(0, 3)))
    return g, g.model(scores, a, b, g.Sum(*parts), g.Concat(*parts, axis=0), nothing, g.Softmax(hidden))


@pytest.mark.parametrize(
    ("schedule", "group"),
    [(name, group) for name in SCHEDULES for group in (64, 1)] if runner.FULL else [("cpu", 1), ("amd", 64)],
)
def test_a_weak_device_gives_the_right_result(schedule, group, monkeypatch):
    monkeypatch.setenv("LAYER_GROUP", str(group))
    g, model = demanding_model()
    options = ["--schedule", schedule, "--matmul", "generated", "--no-cache"]
    assert runner.plan(model, *options)["weight_bytes"] > 1 << 20
    got = runner.run(model, list(g.feeds.values()), on_device=True, options=options)
    runner.compare(got, runner.run_peer(model, g.feeds), rtol=1e-4, atol=1e-5)


@pytest.mark.parametrize("group", [64, 1] if runner.FULL else [64])
def test_random_graphs_fit_a_weak_device(group):
    run(SUITES["random"], LAYER_GROUP=str(group), FUSECL_SEEDS="1-100" if runner.FULL else "1-4")


def test_what_a_weak_device_cannot_do_is_refused(monkeypatch):
    monkeypatch.setenv("LAYER_GROUP", "64")

    def attempt(array, repeats):
        g = Graph()
        return runner.run(g.model(g.Tile(g.Neg(g.input(array)), [repeats])), [array], on_device=True)

    assert attempt(noise(4), 1 << 16)[0].size == 1 << 18
    with pytest.raises(runner.Refused, match="1048576 bytes that this device can allocate at once"):
        attempt(noise(4), 1 << 17)
    with pytest.raises(runner.Refused, match="float64"):
        attempt(noise(4).astype(np.float64), 1)
