"""The Python package, used as ONNX Runtime's would be."""

import concurrent.futures
import ctypes
import gc
import pathlib
import subprocess
import sys
import threading

import fusecl
import ml_dtypes
import numpy as np
import onnx
import onnx.parser
import onnxruntime
import pytest
from support.graph import Graph, noise

DIGITS, SEVEN = pathlib.Path("examples/digits.onnx"), np.load("examples/digit.npy")
DEVICE = fusecl.Device(cache=False)
A = np.arange(6, dtype=np.float32).reshape(2, 3)
TWO = "(float[n,3] a, float[?,3] b, float c) => (float[n,3] y, float[n,3] z) <float c = {2}> "
TWO += "{ y = Sub(a, b) z = Mul(y, c) }"


def model(graph):
    return onnx.parser.parse_model('<ir_version: 10, opset_import: ["": 21]> graph ' + graph)


def session(graph=TWO, **options):
    return fusecl.Session(model(graph), device=DEVICE, **options)


@pytest.mark.parametrize("source", [DIGITS, str(DIGITS), DIGITS.read_bytes()], ids=["path", "str", "bytes"])
def test_the_digit_is_classified(source):
    digits = fusecl.Session(source, device=DEVICE)
    assert digits.run(["digit"], {digits.get_inputs()[0].name: SEVEN})[0].tolist() == [7]


def test_a_session_keeps_its_own_copy_of_a_model():
    data = bytearray(model(TWO).SerializeToString())
    ours = fusecl.Session(data, device=DEVICE)
    data[:] = bytes(len(data))
    gc.collect()
    np.testing.assert_array_equal(ours.run(["z"], {"a": A, "b": -A})[0], 4 * A)


def test_it_answers_as_onnx_runtime_does():
    ours, theirs = session(), onnxruntime.InferenceSession(model(TWO).SerializeToString())
    for method in ("get_inputs", "get_outputs", "get_overridable_initializers"):
        described = [[(x.name, x.type, x.shape) for x in getattr(s, method)()] for s in (ours, theirs)]
        assert described[0] == described[1]
    feeds = {"b": A * A, "a": A}
    for names, more in [(None, {}), (["z", "y"], {"c": np.array(5, np.float32)}), ([], {"a": A.tolist()})]:
        for got, want in zip(ours.run(names, feeds | more), theirs.run(names, feeds | more), strict=True):
            np.testing.assert_array_equal(got, want, strict=True)


def test_any_layout_gives_the_same_result_and_results_are_the_callers():
    ours, unaligned = session(), np.frombuffer(b"." + A.tobytes(), np.float32, offset=1).reshape(2, 3)
    arrays = [
        np.asfortranarray(A),
        A[::-1, ::-1],
        A.astype(">f4"),
        np.broadcast_to(A[1], (4, 3)),
        unaligned,
        A[:0],
    ]
    results = [ours.run(["y"], {"a": a, "b": np.ones(a.shape, np.float32)})[0] for a in arrays]
    for got, a in zip(results, arrays, strict=True):
        np.testing.assert_array_equal(got, a - 1, strict=True)
        assert got.flags.writeable


@pytest.mark.parametrize(
    "dtype", [bool, np.uint64, np.float16, ml_dtypes.bfloat16, ml_dtypes.int4, ml_dtypes.uint2]
)
@pytest.mark.parametrize("shape", [(), (0, 2), (3, 3)])
def test_a_tensor_gives_back_its_array(dtype, shape):
    array = (np.arange(np.prod(shape)) - 3).astype(np.int8).astype(dtype).reshape(shape).T
    tensor = fusecl.Tensor(array, DEVICE)
    assert (tensor.shape, tensor.dtype) == (array.shape, array.dtype)
    np.testing.assert_array_equal(tensor.numpy(), array, strict=True)


@pytest.mark.parametrize("dtype, name", [(np.int16, "int16"), (ml_dtypes.int4, "int4")])
def test_arrays_of_changing_sizes_pass_through_the_same_tensors(dtype, name, monkeypatch):
    ours = session(f"({name}[n] x) => ({name}[n] y) {{ y = Identity(x) }}")
    ours.run(None, {"x": np.zeros(2, dtype)})
    monkeypatch.delattr(fusecl._session, "TensorHandle")
    for length in (5, 200_001, 0, 7, 200_001):
        x = np.random.default_rng(length).integers(-8, 8, length).astype(dtype)[::-1]
        np.testing.assert_array_equal(ours.run(None, {"x": x})[0], x, strict=True)


def test_results_are_fed_back_on_the_device():
    ours, states = session(), [fusecl.Tensor(A, DEVICE)]
    for _ in range(3):
        states += ours.run_on_device(["z"], {"a": states[-1], "b": 0 * A})
    np.testing.assert_array_equal([state.numpy() for state in states], [A, 2 * A, 4 * A, 8 * A])


@pytest.mark.parametrize(
    "names, feeds, message",
    [
        (None, {"a": A}, "'b' is missing"),
        (None, {"a": A, "B": A}, "no input 'B'; it has 'a', 'b', 'c'"),
        (["x"], {"a": A, "b": A}, "no output 'x'"),
        (None, {"a": A, "b": A.astype(float)}, r"input 'b'.*wants float32.*given float64"),
        (None, {"a": A, "b": A.T}, r"input 'b'.*given float32\[3,2\]"),
        (None, {"a": A, "b": ["text"]}, "input 'b': arrays of <U4"),
    ],
)
def test_wrong_inputs_are_named(names, feeds, message):
    ours = session()
    with pytest.raises(fusecl.InvalidArgumentError, match=message):
        ours.run(names, feeds)
    assert not ours.run(None, {"a": A, "b": A})[0].any()


def test_floats_are_never_cut_to_integers():
    with pytest.raises(ValueError, match="wants int32"):
        session("(int32[1] x) => (int32[1] x) {}").run(None, {"x": [1.5]})


def test_each_failure_has_its_exception():
    for kind, message, attempt in [
        (fusecl.FileError, "absent.onnx: cannot read", lambda: fusecl.Session("absent.onnx")),
        (fusecl.InvalidModelError, "not an ONNX model", lambda: fusecl.Session(b"\x93NUMPY")),
        (fusecl.UnsupportedError, "Frob", lambda: session("(float x) => (float y) { y = Frob(x) }")),
        (fusecl.NoDeviceError, "nonesuch", lambda: fusecl.Device("nonesuch")),
        (fusecl.InvalidArgumentError, "nonesuch", lambda: session(schedule="nonesuch")),
        (fusecl.InvalidArgumentError, "nonesuch", lambda: session(matmul="nonesuch")),
    ]:
        with pytest.raises(kind, match=message):
            attempt()


def test_options_show_in_the_plan():
    feeds = {"a": A, "b": A}
    assert [step.ops for step in session().plan(feeds).steps] == [["Sub", "Mul"]]
    assert [step.ops for step in session(fuse=False).plan(feeds).steps] == [["Sub"], ["Mul"]]
    product = "(float[3,3] x) => (float[3,3] y) { y = MatMul(x, x) }"
    plans = [session(product, matmul=name).plan({"x": A.T @ A}) for name in ("generated", "clblast")]
    assert "kernel void" in plans[0].steps[0].source
    assert plans[1].steps[0].backend == "clblast"
    assert "-cl-std=CL" in plans[0].steps[0].options and plans[1].steps[0].options is None


def test_a_seed_repeats_the_draws():
    noise = "() => (float[8] y) { y = RandomUniform<shape=[8]>() }"
    drawn = [session(noise, seed=seed).run(None, {})[0].tobytes() for seed in (0, 0, 2**64 - 1, None, None)]
    assert drawn[0] == drawn[1] and len(set(drawn)) == 4
    with pytest.raises(fusecl.InvalidArgumentError, match="seed"):
        session(noise, seed=-1)


def test_verify_finds_what_overflows():
    ours = session("(float16[2] x) => (float16[2] y) { y = Mul(x, x) }")
    small, large = (ours.verify({"x": [1, value]}) for value in (2, 300))
    assert small and small.element_count == 2 and small.difference is None
    assert not large and "Mul" in large.overflow


def test_half_precision_halves_the_weights():
    g = Graph()
    product = g.model(g.MatMul(g.input(noise(4, 96)), noise(96, 64)))
    sessions = [fusecl.Session(product, device=DEVICE, precision=name) for name in ("fp32", "fp16")]
    assert [ours.plan(g.feeds).weight_bytes for ours in sessions] == [96 * 64 * 4, 96 * 64 * 2]


def test_a_tuned_session_is_still_right():
    ours, x = (
        session("(float[32,32] x) => (float[32,32] y) { y = MatMul(x, x) }", matmul="generated"),
        np.tri(32, dtype="f"),
    )
    tuning = ours.tune({"x": x}, seconds=1)
    assert tuning.before_ms > 0 and tuning.changed_count <= tuning.candidate_count
    np.testing.assert_array_equal(ours.run(None, {"x": x})[0], x @ x)
    with pytest.raises(ValueError):
        ours.tune({"x": x}, seconds=-1)


def test_devices_are_chosen_by_position_or_name():
    first = fusecl.devices()[0]
    assert fusecl.Device(0).info.name == fusecl.Device(first.name.upper()).info.name == first.name


def test_progress_can_cancel_and_warnings_are_logged(caplog):
    def cancel_once(done):
        seen.append(done)
        if len(seen) == 1:
            raise KeyboardInterrupt

    seen, device = [], fusecl.Device(cache=DIGITS / "not a folder")
    ours = fusecl.Session(model(TWO), device=device, progress=cancel_once)
    with pytest.raises(KeyboardInterrupt):
        ours.run(None, {"a": A, "b": A})
    ours.run(None, {"a": A, "b": A})
    assert seen[-1] == 1
    del ours, device
    gc.collect()
    assert "not a folder" in caplog.text


def test_threads_share_a_session():
    ours = session()
    with concurrent.futures.ThreadPoolExecutor(4) as pool:
        results = pool.map(lambda k: ours.run(["y"], {"a": A + k, "b": A})[0], range(200))
        assert all((y == k).all() for k, y in enumerate(results))


def test_a_run_releases_the_gil():
    """With no forced switches, the other thread can get in only where a call lets it."""
    ours, tensor, go, seen = session(), fusecl.Tensor(A, DEVICE), threading.Event(), []
    thread = threading.Thread(target=lambda: go.wait() and seen.append(1))
    thread.start()
    interval = sys.getswitchinterval()
    sys.setswitchinterval(1000)
    try:
        go.set()
        assert any(ours.run_on_device(None, {"a": tensor, "b": tensor}) and seen for _ in range(10000))
    finally:
        sys.setswitchinterval(interval)


def test_the_command_comes_with_it():
    version = subprocess.check_output([sys.executable, "-B", "-m", "fusecl", "--version"], text=True)
    assert version == f"fusecl {fusecl.__version__}\n"


def test_the_structs_are_those_of_the_headers():
    lines = ["#include <fusecl/builder.h>"]
    for name, struct in fusecl._c.STRUCTS.items():
        for field, kind in struct._fields_:
            place = f"offsetof({name}, {field}) == {getattr(struct, field).offset}"
            lines.append(
                f'_Static_assert({place} && sizeof(({name} *)0)->{field} == {ctypes.sizeof(kind)}, "");'
            )
    subprocess.run(
        ["cc", "-fsyntax-only", "-Iinclude", "-xc", "-"], input="\n".join(lines), text=True, check=True
    )


def test_a_callback_cannot_use_the_library_but_may_drop_a_session():
    def progress(done):
        others.clear()
        ours.run(None, feeds)

    feeds, others = {"a": A, "b": A}, [session()]
    others[0].run(None, feeds)
    ours = session(progress=progress)
    with pytest.raises(fusecl.InvalidArgumentError, match="a callback must not"):
        ours.run(None, feeds)


def test_a_row_that_is_shorter_than_its_team():
    """PoCL once ran the last loop of this kernel in work-items that have no turn of it."""
    g = Graph()
    query, key = noise(1, 6), noise(2, 6)[:1]
    keys = g.Concat(g.input(key, ["n", 6]), query, axis=0)
    model = g.model(g.Softmax(g.MatMul(g.input(query), g.Transpose(keys))))
    session = fusecl.Session(model.SerializeToString(), schedule="amd")
    scores = np.exp(query @ np.concatenate([key, query]).T)
    np.testing.assert_allclose(session.run(None, g.feeds)[0], scores / scores.sum(), 1e-5)
