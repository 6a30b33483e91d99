"""Every family's kernels under Oclgrind, which checks each access and looks for races."""

import os
import pathlib
import subprocess

import pytest

BUILD = pathlib.Path(os.environ["FUSECL_BUILD"])
OCLGRIND = {
    "OCL_ICD_VENDORS": "/usr/lib/oclgrind/liboclgrind-rt-icd.so",
    "OCLGRIND_DATA_RACES": "1",
    "OCLGRIND_CHECK_API": "1",
    "OCLGRIND_BUILD_OPTIONS": "-cl-opt-disable",  # its interpreter lacks some of what the optimiser makes
    "OCLGRIND_NUM_THREADS": "1",
}


def run(command, log, **more):
    environment = os.environ | OCLGRIND | {"OCLGRIND_LOG": str(log)} | more
    result = subprocess.run(command, env=environment, capture_output=True, text=True, check=False)
    assert result.returncode == 0, result.stdout + result.stderr
    return result.stdout


def test_the_device_is_oclgrind(tmp_path):
    assert "Oclgrind" in run([BUILD / "fusecl", "devices"], tmp_path / "log")


@pytest.mark.parametrize("name", ["schedule_gpu", "schedule_schedule", "passes_random"])
def test_the_log_is_empty(name, tmp_path):
    seeds = "1-5000" if os.environ.get("FUSECL_TEST_FULL") else "1-100"
    run([BUILD / "tests" / f"{name}_test"], tmp_path / "log", FUSECL_SEEDS=seeds)
    assert (tmp_path / "log").read_text() == ""
