"""A refusal gives each operator's own cause."""

import pytest
from onnx import helper
from support import runner
from support.graph import Graph, noise


@pytest.mark.parametrize(
    ("op", "domain", "opset", "cause"),
    [
        ("Relu", "com.example", 1, "the domain 'com.example' is not supported"),
        ("Relu", "com.micro", 1, "the domain 'com.micro' is not supported"),
        ("Frobnicate", "com.microsoft", 1, "the operator is not supported\n"),
        ("com.microsoft::MatMulNBits", "", 21, "the operator is not supported\n"),
        ("Mish", "", 17, "the operator is not supported before opset 18"),
        ("MatMulNBits", "com.microsoft", 2, "the operator is not supported after opset 1"),
    ],
)
def test_cause(op, domain, opset, cause):
    g = Graph()
    graph = g.finish(getattr(g, op)(g.input(noise(2)), domain=domain, name="culprit"))
    opsets = [helper.make_opsetid(*pair) for pair in ({"": 21} | {domain: opset}).items()]
    with pytest.raises(runner.Refused, match=rf"{op} \(opset {opset}, node 'culprit'\): {cause}"):
        runner.run(helper.make_model(graph, opset_imports=opsets), list(g.feeds.values()), on_device=True)
