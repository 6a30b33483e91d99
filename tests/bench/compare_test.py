"""The comparison's table survives an engine that fails."""

import os
import subprocess
import sys

from support.command import save_model


def test_a_failure_in_a_later_round_is_a_row(tmp_path):
    save_model(str(tmp_path / "neg.onnx"), "(float[9] x) => (float[9] y) { y = Neg(x) }")
    command = tmp_path / "fails_when_timed"
    command.write_text(
        f'#!/bin/sh\ncase "$*" in *"--runs 2") exit 1 ;; esac\nexec "{os.environ["FUSECL"]}" "$@"\n'
    )
    command.chmod(0o755)
    line = [
        sys.executable,
        "tests/bench/compare.py",
        tmp_path / "neg.onnx",
        *"--only fusecl --rounds 1 --runs 2".split(),
    ]
    done = subprocess.run(line, env=os.environ | {"FUSECL": str(command)}, capture_output=True, text=True)
    assert done.returncode == 1 and "| neg | fusecl | failed |" in done.stdout, done.stderr
    assert "| neg | onnxruntime | 0." in done.stdout
