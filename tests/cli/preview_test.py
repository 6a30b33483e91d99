"""What the command can tell of a model without a device: `info`, and `plan --target`."""

import json

import numpy as np
import pytest
from support.command import fusecl, save_model

TARGETS = ["mali:g610", "mali:g57", "adreno:740", "intel:tgllp", "intel:dg2-g10", "amd:gfx1030"]
TARGETS += ["nvidia:ga106", "apple:m1", "powervr:bxe-4-32"]
PRODUCT = "(float[64,256] a, float[256,256] b) => (float[] y) { p = MatMul(a, b) y = Relu(p) }"
RESHAPE = "(float[6] x, int64[2] to) => (float[] y) { n = Neg(to) r = Reshape(x, n) y = Softmax<axis=%d>(r) }"


@pytest.fixture(autouse=True)
def no_driver(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("OCL_ICD_VENDORS", "nowhere")


def info(graph, options=""):
    save_model("m.onnx", graph)
    report = json.loads(fusecl(f"info m.onnx --json {options}"))
    assert ("is supported" in fusecl(f"info m.onnx {options}")) == (report["verdict"] == "supported")
    return report["verdict"], report.get("cause") or " ".join(report["unchecked"])


def plan(graph, options):
    save_model("m.onnx", graph)
    return json.loads(fusecl(f"plan m.onnx --json {options}"))


def test_a_model_that_compiles_is_supported_but_for_what_depends_on_the_device():
    verdict, rest = info(PRODUCT)
    assert verdict == "supported" and "depends on the device" in rest and "float64" not in rest
    verdict, rest = info("(double[4] x) => (double[4] y) { y = Sqrt(x) }")
    assert verdict == "supported" and "float64" in rest


@pytest.mark.parametrize(
    ("nodes", "cause"),
    [
        ('y = Pad<mode="spiral">(x, pads)', "spiral"),
        ("y = MatMul(x, x)", "(MatMul)"),
        ("y = Softmax<axis=5>(x)", "(Softmax)"),
    ],
)
def test_known_operators_that_run_refuses_are_refused_for_the_same_cause(nodes, cause, monkeypatch):
    verdict, given = info(f"(float[2,3] x) => (float[] y) <int64[4] pads = {{0,1,0,1}}> {{ {nodes} }}")
    assert verdict == "refused" and cause in given
    monkeypatch.delenv("OCL_ICD_VENDORS")
    np.save("x.npy", np.ones((2, 3), np.float32))
    assert given in fusecl("run m.onnx -i x.npy", status=1)


def test_free_dimensions_are_only_tried_until_they_are_given():
    graph = "(float[n,k] a, float[k,5] b, float[5] c) => (float[] y) { p = MatMul(a, b) y = Add(p, %s) }"
    verdict, rest = info(graph % "c")
    assert verdict == "unknown" and "free dimensions" in rest and "nothing is refused" in rest
    assert info(graph % "c", "--shape a=2x7")[0] == "supported"
    assert info(graph % "a", "--shape a=2x7")[0] == "refused"
    verdict, rest = info("(float[n,3] x) => (float[] y) { y = Softmax<axis=5>(x) }")
    assert verdict == "unknown" and "is refused: node" in rest
    verdict, rest = info("(float[] x) => (float[] y) { y = Relu(x) }")
    assert verdict == "unknown" and "'x' declares no shape" in rest


def test_what_follows_a_computed_shape_is_checked_only_with_the_values():
    np.save("to.npy", np.array([-2, -3]))
    verdict, rest = info(RESHAPE % 5)
    assert verdict == "unknown" and "(Reshape): it depends on the values of the inputs" in rest
    assert info(RESHAPE % 5, "-i to=to.npy")[0] == "refused"
    assert info(RESHAPE % 1, "-i to=to.npy")[0] == "supported"


def test_each_chip_is_planned_for_with_its_own_figures():
    plans = {target: plan(PRODUCT, f"--target {target}") for target in TARGETS}
    for target, report in plans.items():
        assert report["device"] == target
        assert [step["ops"] for step in report["steps"]][-1] == ["MatMul", "Relu"]
        assert all(step["options"].startswith("-cl-std=CL") for step in report["steps"])
    sources = {target: report["steps"][-1]["source"] for target, report in plans.items()}
    assert len({sources[target] for target in ("mali:g610", "intel:tgllp", "amd:gfx1030")}) == 3


def test_a_chip_refuses_what_it_lacks():
    doubles = "(double[4] x) => (double[4] y) { y = Sqrt(x) }"
    assert "cl_khr_fp64" in plan(doubles, "--target amd:gfx1030")["steps"][0]["source"]
    assert "float64, which this device lacks" in fusecl("plan m.onnx --target mali:g610", status=1)
    save_model("m.onnx", "(float[1] x) => (float[] y) <int64[1] n = {400000000}> { y = Expand(x, n) }")
    assert "can allocate at once" in fusecl("plan m.onnx --target adreno:740", status=1)


def test_the_host_computes_the_shapes_that_a_plan_depends_on():
    np.save("to.npy", np.array([-2, -3]))
    steps = plan(RESHAPE % 1, "--target mali:g57 -i to=to.npy")["steps"]
    assert len(steps) == 1 and steps[-1]["writes"][0]["shape"] == "float32[2,3]"


def test_wrong_targets():
    save_model("m.onnx", PRODUCT)
    assert ", ".join(TARGETS) in fusecl("plan m.onnx --target mali", status=1)
    for options in "--device 0", "--matmul clblast":
        assert "opens no device" in fusecl(f"plan m.onnx --target mali:g57 {options}", status=2)
