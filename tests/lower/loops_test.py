"""Loop, Scan and the recurrent operators: their values beside ONNX Runtime's, and the form of their plans."""

import json
import os
import subprocess

import numpy as np
import onnx
import pytest
from support import runner
from support.loops import CASES, made, on_devices


@pytest.mark.parametrize("name", CASES)
def test_the_evaluator_agrees_with_the_peer(name):
    model, feeds = made(name, 5)
    got = runner.run(model, list(feeds.values()), on_device=False)
    runner.compare(got, runner.run_peer(model, feeds), 1e-4, 1e-5)


def command(verb, model, feeds, folder, *options):
    onnx.save(model, folder / "model.onnx")
    words = [os.environ["FUSECL"], verb, folder / "model.onnx", "--json", "--matmul", "generated", *options]
    for name, array in feeds.items():
        np.save(folder / f"{name}.npy", array)
        words += ["-i", folder / f"{name}.npy"]
    return json.loads(subprocess.check_output(words))


@pytest.mark.parametrize(("name", "schedule"), on_devices())
def test_verify_finds_nothing(name, schedule, tmp_path):
    verdict = command("verify", *made(name, 5), tmp_path, "--schedule", schedule)
    assert verdict["element_count"]
    assert not verdict.get("difference")


@pytest.mark.parametrize("name", CASES)
def test_a_plan_does_not_grow_with_its_passes(name, tmp_path):
    few, many = (command("plan", *made(name, n), tmp_path, "--target", "mali:g610")["steps"] for n in (9, 12))
    assert len(few) == len(many)
    notes = " ".join(step.get("note") or "" for step in many)
    words = {"cycle": "whose shapes change", "steps": "runs in each", "kernel": "the kernel makes"}
    assert next(form for form in words if words[form] in notes) == CASES[name][1]


@pytest.mark.parametrize("name", ["scan_backwards_along_columns", "counter_picks_a_row"])
def test_a_product_that_no_state_feeds_is_taken_before_the_loop(name, tmp_path):
    steps = command("plan", *made(name, 9), tmp_path, "--target", "mali:g610")["steps"]
    assert any("MatMul" in step["ops"] and not step.get("note") for step in steps)
