"""The suites again under Oclgrind, which reports races and stray accesses."""

import os

import onnx
import pytest
from support import runner
from support.graph import Graph, noise
from support.layer import BUILD, SUITES, layer, run

pytestmark = pytest.mark.usefixtures(layer.__name__)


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
