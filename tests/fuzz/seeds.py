"""Writes the fuzzers' first inputs into FOLDER/model, FOLDER/npy and FOLDER/cache."""

import io
import pathlib
import struct
import sys
from collections.abc import Iterable, Iterator

import numpy as np
import onnx
from lower.random_nodes import FAMILIES, Dice
from support.graph import Graph

from lower import attention_test, contrib_test, newest_test, values_test

MAX_BYTES = 6000


def with_integers_as_constants(case: pathlib.Path) -> onnx.ModelProto:
    """One of ONNX's cases. Its shapes, axes and bounds are inputs, where no mutation would reach them."""
    model = onnx.load(case / "model.onnx")
    for k, value in reversed(list(enumerate(model.graph.input))):
        if k and value.type.tensor_type.elem_type:
            tensor = onnx.load_tensor(case / f"test_data_set_0/input_{k}.pb")
            if tensor.data_type == tensor.INT64 or len(tensor.raw_data) <= 16:
                tensor.name = model.graph.input.pop(k).name
                model.graph.initializer.append(tensor)
    for value in model.graph.output:
        value.ClearField("type")
    return model


def singly(g: Graph, outputs: Iterable[str], **options: int) -> Iterator[onnx.ModelProto]:
    """A model for each output, with only what that needs, so that it is small enough to be a seed."""
    for output in outputs:
        model = g.model(output, **options)
        needed = {output}
        for k, node in reversed(list(enumerate(model.graph.node))):
            if needed.isdisjoint(node.output):
                del model.graph.node[k]
            else:
                needed.update(node.input)
        for values in model.graph.initializer, model.graph.input:
            for k in reversed(range(len(values))):
                if values[k].name not in needed:
                    del values[k]
        yield model


def models() -> Iterator[onnx.ModelProto]:
    for make in FAMILIES:
        for seed in range(4):
            dice = Dice(seed)
            yield dice.model(make(dice))[0]
    for build in values_test.CASES:
        g = Graph()
        yield g.model(*(value for value, _ in build(g)))
    for build in newest_test.CASES:
        g = Graph()
        yield from singly(g, [value for value, _ in build(g)], opset=29)
    for build in (
        *contrib_test.FORMS,
        attention_test.projected,
        attention_test.quantised,
        attention_test.multi_head,
    ):
        g = Graph()
        yield from singly(g, build(g))
    for case in sorted((pathlib.Path(onnx.__file__).parent / "backend/test/data/node").iterdir()):
        yield with_integers_as_constants(case)
    yield onnx.parser.parse_model("""
        <ir_version: 10, opset_import: ["": 21, "own": 1]>
        g (float[n,3] x) => (float[] y) { t = own.Leak<slope=0.5>(x) y = own.Leak(t) }
        <domain: "own", opset_import: ["": 21]>
        Leak<slope: float = 0.1>(a) => (b) { b = LeakyRelu<alpha: float = @slope>(a) }""")


def arrays() -> Iterator[bytes]:
    for version in (1, 2, 3):
        for dtype, order in (("<f4", "C"), (">i8", "F"), ("?", "F")):
            file = io.BytesIO()
            array = np.arange(24).reshape(2, 3, 4).astype(dtype, order=order)  # type: ignore[call-overload]
            np.lib.format.write_array(file, array, (version, 0))
            yield file.getvalue()
    for save in np.savez, np.savez_compressed:
        file = io.BytesIO()
        save(file, np.float32(1), ids=np.arange(6).reshape(2, 3).T, mask=np.zeros(500, bool))
        yield file.getvalue()


def entries() -> Iterator[bytes]:
    """One with no contents, whose checksum is therefore XXH3's of nothing."""
    yield struct.pack("<B7s4Q", 1, b"fusecl", 0, 0, 0, 0x2D06800538D394C2)


def write(folder: pathlib.Path) -> None:
    kinds = {"model": (model.SerializeToString() for model in models()), "npy": arrays(), "cache": entries()}
    for kind, seeds in kinds.items():
        (folder / kind).mkdir(parents=True, exist_ok=True)
        for k, seed in enumerate(seed for seed in seeds if len(seed) <= MAX_BYTES):
            (folder / kind / f"seed_{k}").write_bytes(seed)


if __name__ == "__main__":
    write(pathlib.Path(sys.argv[1]))
