"""Runs suites again through the layer of stand_in/layer.c, on another runtime or as a weak device."""

import os
import pathlib
import subprocess
import sys
from collections.abc import Iterator, Sequence

import pytest

BUILD = pathlib.Path(os.environ["FUSECL_BUILD"])
PYTEST = [sys.executable, "-B", "-m", "pytest", "-q", "-p", "no:cacheprovider"]
SUITES: dict[str, Sequence[str | pathlib.Path]] = {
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


@pytest.fixture
def layer(monkeypatch: pytest.MonkeyPatch, tmp_path: pathlib.Path) -> Iterator[None]:
    monkeypatch.setenv("OPENCL_LAYERS", str(BUILD / "tests/libstrict_layer.so"))
    monkeypatch.setenv("LAYER_COUNT", str(tmp_path / "launches"))
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    yield
    assert (tmp_path / "launches").exists(), "no kernel went through the layer"


def run(command: Sequence[str | pathlib.Path], **environment: str) -> None:
    done = subprocess.run(command, env=os.environ | environment, capture_output=True, text=True, timeout=3600)
    assert done.returncode == 0, (done.stdout + done.stderr)[-5000:]
