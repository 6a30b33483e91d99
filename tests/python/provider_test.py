"""The plug-in, under ONNX Runtime as PyPI has it, against that one's own CPU provider."""

import concurrent.futures
import json

import fusecl
import fusecl.provider
import numpy as np
import onnxruntime as ort
import pytest
from onnx import TensorProto, numpy_helper
from python import tokens_test as tokens
from support import loops, runner
from support.graph import Graph, noise

NAME = fusecl.provider.get_ep_name()
ort.register_execution_provider_library(NAME, fusecl.provider.get_library_path())
DEVICES = [device for device in ort.get_ep_devices() if device.ep_name == NAME]


def open_session(model, trace=None, **choices):
    """Without a trace, the provider must take every node."""
    options = ort.SessionOptions()
    options.log_severity_level = 4
    options.add_provider_for_devices(DEVICES[:1], choices)
    options.add_session_config_entry("session.disable_cpu_ep_fallback", str(int(not trace)))
    options.enable_profiling, options.profile_file_prefix = bool(trace), str(trace)
    return ort.InferenceSession(model.SerializeToString(), options, enable_fallback=False)


def check(session, model, feeds):
    runner.compare(session.run(None, feeds), runner.run_peer(model, feeds), rtol=1e-3, atol=1e-4)


def who_ran(session):
    """The number of parts that the provider ran, and the operators that the CPU did."""
    with open(session.end_profiling()) as trace:
        events = [event for event in json.load(trace) if "provider" in event.get("args", {})]
    parts = {event["name"] for event in events if event["args"]["provider"] == NAME}
    return len(parts), {event["args"]["op_name"] for event in events if event["args"]["provider"] != NAME}


def layer():
    g = Graph()
    return g.model(g.Tanh(g.MatMul(g.input(noise(3, 24), ["n", 24]), noise(24, 400))))


def through_text(g, x):
    return g.Cast(g.Cast(g.Floor(x), to=TensorProto.STRING), to=TensorProto.FLOAT)


def test_every_device_is_listed():
    assert sorted(device.ep_metadata["name"] for device in DEVICES) == sorted(
        d.name for d in fusecl.devices()
    )


def test_runs_of_any_size_may_be_concurrent():
    session, requests = open_session(layer()), [{"x0": noise(n, 24)} for n in [3, 0, 1, 70, 9, 2] * 4]
    with concurrent.futures.ThreadPoolExecutor(4) as pool:
        for feeds, got in zip(
            requests, pool.map(lambda feeds: session.run(None, feeds), requests), strict=True
        ):
            runner.compare(got, runner.run_peer(layer(), feeds), rtol=1e-4, atol=1e-5)


def test_every_kind_of_attribute_crosses():
    g = Graph()
    x = g.input(noise(4, 1, 3), ["n", 1, 3])
    filled = g.ConstantOfShape(g.Shape(x), value=numpy_helper.from_array(np.float32([2.5])))
    x = g.Pad(g.LeakyRelu(g.Mul(x, filled), alpha=-0.3), [1, 0, 0, 1, 0, 0], mode="reflect")
    functions = {"activations": ["HardSigmoid", "Tanh"], "activation_alpha": [0.3], "activation_beta": [0.4]}
    y = g.GRU(x, noise(1, 6, 3), noise(1, 6, 2), hidden_size=2, **functions)
    model = g.model(g.Transpose(y, perm=[3, 2, 1, 0]), g.ArgMax(x, axis=-1))
    check(open_session(model), model, g.feeds)


@pytest.mark.parametrize(
    "name", loops.CASES if runner.FULL else ["branch_on_the_state", "condition_or_count"]
)
def test_a_node_is_taken_with_its_subgraphs(name):
    model, feeds = loops.made(name, 5)
    check(open_session(model), model, feeds)


def test_a_language_model_is_taken_whole():
    model = tokens.decoder(tokens.grouped, tokens.tied_codes)
    session = open_session(model)
    for turn in tokens.TURNS[:3]:
        check(session, model, tokens.request(*turn))


def test_parts_are_as_large_as_the_paths_through_the_cpu_allow(tmp_path):
    g = Graph()
    x = g.input(noise(5, 8) * 9)
    a, b = through_text(g, g.Exp(g.Tanh(x))), through_text(g, g.Neg(x))
    model = g.model(g.Add(through_text(g, g.Mul(a, b)), g.Sin(x)))
    session = open_session(model, tmp_path / "trace")
    check(session, model, g.feeds)
    assert who_ran(session) == (3, {"Cast"})


def test_a_node_that_fusecl_refuses_stays_with_the_cpu(tmp_path):
    g = Graph()
    model = g.model(g.Exp(g.Det(g.Abs(g.input(noise(2, 3, 3))))), g.Neg(g.input(noise(*[1] * 12))))
    session = open_session(model, tmp_path / "trace")
    check(session, model, g.feeds)
    assert "Neg" in who_ran(session)[1]


def test_a_subgraph_that_needs_the_cpu_is_shared_with_it(tmp_path):
    g, then, otherwise = Graph(), Graph("then"), Graph("else")
    x = g.Mul(g.input(noise(5, 8)), 9.0)
    weights = g.operand(noise(8, 8))
    branches = {
        "then_branch": then.finish(then.Exp(through_text(then, then.MatMul(x, weights)))),
        "else_branch": otherwise.finish(otherwise.Neg(x)),
    }
    model = g.model(g.If(g.input(True), **branches))
    session = open_session(model, tmp_path / "trace")
    for condition in True, False:
        check(session, model, g.feeds | {"x1": np.array(condition)})
    parts, left = who_ran(session)
    assert parts == 3 and not left & {"MatMul", "Exp"}


def test_a_failed_run_names_its_node_and_the_next_works():
    g = Graph()
    model = g.model(g.Gather(noise(5, 2), g.input([1, 4]), name="lookup"))
    session = open_session(model)
    with pytest.raises(Exception, match="lookup.*out of range"):
        session.run(None, {"x0": np.int64([1, 5])})
    check(session, model, g.feeds)


def test_options_reach_the_session(tmp_path):
    g = Graph()
    model = g.model(g.RandomUniformLike(g.input(noise(9))))
    draws = [open_session(model, seed=seed, cache=str(tmp_path)).run(None, g.feeds)[0] for seed in "112"]
    assert np.array_equal(draws[0], draws[1]) and not np.array_equal(draws[0], draws[2])
    assert list(tmp_path.iterdir())
    feeds = {"x0": noise(3, 24)}
    whole, half = (open_session(layer(), precision=p).run(None, feeds)[0] for p in ("fp32", "fp16"))
    assert 0 < abs(whole - half).max() < 1e-2


@pytest.mark.parametrize(
    ("key", "value", "words"),
    [
        ("shedule", "cpu", "'shedule' is unknown"),
        ("seed", "-1", "whole number"),
        ("schedule", "gpu", "no schedule"),
    ],
)
def test_a_wrong_option_is_an_error(key, value, words):
    with pytest.raises(Exception, match=words):
        open_session(layer(), **{key: value})


def test_the_provider_can_be_asked_for_by_name():
    session = ort.InferenceSession(layer().SerializeToString(), providers=[NAME], enable_fallback=False)
    assert session.get_providers()[0] == NAME
    check(session, layer(), {"x0": noise(3, 24)})
