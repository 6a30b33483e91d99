"""Random nodes, with attributes and awkward sizes that ONNX's own cases leave out."""

import dataclasses
import random
from collections.abc import Callable
from typing import Any

import numpy as np
import onnx
from onnx import helper, numpy_helper

f32: Any = np.float32
i64: Any = np.int64


@dataclasses.dataclass
class Node:
    op: str
    inputs: list[Any]  # arrays, or None for one that is left out
    attributes: dict[str, Any] = dataclasses.field(default_factory=dict)
    outputs: int = 1
    opset: int = 21


class Dice(random.Random):
    def sizes(self, rank: int, low: int = 1, high: int = 5) -> list[int]:
        return [self.randint(low, high) for _ in range(rank)]

    def free(self, size: int, long: bool = False) -> int:
        """Marks a size that may differ from request to request: see sizes.py. A `long` one is cheap."""
        return size

    def frees(self, sizes: list[int]) -> list[int]:
        return [self.free(size) for size in sizes]

    def pick(self, *choices: Any) -> Any:
        return self.choice(choices)

    def maybe(self, value: Any) -> Any:
        return self.pick(value, None)

    def axis(self, rank: int) -> int:
        return self.randrange(-rank, rank)

    def floats(self, *shape: int) -> np.ndarray:
        return np.random.default_rng(self.getrandbits(32)).uniform(-1, 1, shape).astype(f32)

    def ints(self, low: int, end: int, *shape: int, dtype: Any = i64) -> np.ndarray:
        return (
            np.random.default_rng(self.getrandbits(32)).integers(low, max(end, low + 1), shape).astype(dtype)
        )

    def codes(self, dtype: Any, *shape: int) -> np.ndarray:
        return self.ints(0, 256, *shape, dtype=dtype)

    def scales(self, *shape: int) -> np.ndarray:
        return np.asarray(self.floats(*shape) * f32(0.01) + f32(0.02))

    def model(self, node: Node) -> tuple[onnx.ModelProto, dict[str, np.ndarray]]:
        """Each input but the first may be a constant, and each dimension of the others may be free."""
        names = [f"x{k}" if x is not None else "" for k, x in enumerate(node.inputs)]
        arrays = {name: np.asarray(x) for name, x in zip(names, node.inputs, strict=True) if name}
        feeds = {name: x for name, x in arrays.items() if name == "x0" or self.random() < 0.4}
        free = self.pick(0, 0.6)
        inputs = [
            helper.make_tensor_value_info(
                name,
                helper.np_dtype_to_tensor_dtype(x.dtype),
                [
                    self.pick(None, f"n{size}") if x.ndim > 1 and self.random() < free else size
                    for size in x.shape
                ],
            )
            for name, x in feeds.items()
        ]
        results = [f"y{k}" for k in range(node.outputs)]
        domain, _, op = node.op.rpartition("::")
        attributes = {name: value for name, value in node.attributes.items() if value is not None}
        while not names[-1]:
            names.pop()
        graph = helper.make_graph(
            [helper.make_node(op, names, results, domain=domain, **attributes)],
            "random",
            inputs,
            [helper.make_empty_tensor_value_info(name) for name in results],
            [numpy_helper.from_array(x, name) for name, x in arrays.items() if name not in feeds],
        )
        opsets = [helper.make_opsetid("", node.opset), helper.make_opsetid("com.microsoft", 1)]
        return helper.make_model(graph, opset_imports=opsets, ir_version=10), feeds


FAMILIES: list[Callable[[Dice], Node]] = []


def family(make: Callable[[Dice], Node]) -> Callable[[Dice], Node]:
    FAMILIES.append(make)
    return make


def window(d: Dice, rank: int) -> dict[str, Any]:
    same = d.random() < 0.25
    return {
        "strides": d.maybe(d.sizes(rank, 1, 3)),
        "dilations": None if same else d.maybe(d.sizes(rank, 1, 2)),
        "pads": None if same else d.maybe(d.sizes(2 * rank, 0, 1)),
        "auto_pad": d.pick("SAME_UPPER", "SAME_LOWER", "VALID") if same else None,
    }


@family
def convolution(d: Dice) -> Node:
    rank, groups, ins, outs = d.pick(1, 2, 2, 3), d.pick(1, 1, 2, 5), d.pick(1, 2, 3), d.pick(1, 3, 17)
    x, w = (
        d.floats(d.free(d.randint(1, 3)), groups * ins, *d.frees(d.sizes(rank, 5, 8))),
        d.floats(groups * outs, ins, *d.sizes(rank, 1, 3)),
    )
    return Node(
        "Conv",
        [x, w, d.maybe(d.floats(len(w)))],
        window(d, rank) | {"group": groups},
        opset=d.pick(7, 11, 22),
    )


@family
def transposed_convolution(d: Dice) -> Node:
    rank, groups, ins, outs = d.pick(1, 2, 2, 3), d.pick(1, 1, 3), d.pick(1, 2), d.pick(1, 3, 8)
    x, w = (
        d.floats(d.free(d.randint(1, 2)), groups * ins, *d.frees(d.sizes(rank, 3, 5))),
        d.floats(groups * ins, outs, *d.sizes(rank, 1, 4)),
    )
    attributes = window(d, rank) | {"group": groups}
    if attributes["auto_pad"]:  # ONNX Runtime stops short of input * stride where the taps do
        w = d.floats(groups * ins, outs, *d.sizes(rank, 3, 4))
    attributes["output_padding"] = d.maybe([d.randrange(s) for s in attributes["strides"] or [1] * rank])
    return Node("ConvTranspose", [x, w, d.maybe(d.floats(groups * outs))], attributes)


@family
def pool(d: Dice) -> Node:
    op, rank = d.pick("MaxPool", "AveragePool", "LpPool"), d.pick(1, 2, 2, 3)
    attributes = window(d, rank) | {"kernel_shape": d.sizes(rank, 3 if rank < 3 else 2, 3)}
    if attributes["auto_pad"]:
        attributes["kernel_shape"] = [3] * rank
    else:
        attributes["ceil_mode"] = d.pick(0, 1)
    attributes |= {
        "MaxPool": {"storage_order": d.pick(0, 1)},
        "AveragePool": {"count_include_pad": d.pick(0, 1)},
    }.get(op, {})
    x = d.floats(*d.frees(d.sizes(2, 1, 2) + d.sizes(rank, 5, 9)))
    return Node(op, [x], attributes, outputs=d.pick(1, 2) if op == "MaxPool" else 1, opset=22)


@family
def columns_to_image(d: Dice) -> Node:
    rank = 2  # with more axes, ONNX Runtime differs from ONNX's reference
    image, block, strides = d.frees(d.sizes(rank, 5, 7)), d.sizes(rank, 1, 3), d.sizes(rank, 1, 3)
    dilations, pads = d.sizes(rank, 1, 2), d.sizes(2 * rank, 0, 1)
    room = i64(image) + pads[:rank] + pads[rank:] - (i64(block) - 1) * dilations - 1
    x = d.floats(d.free(2), 2 * int(np.prod(block)), int(np.prod(np.maximum(room // strides + 1, 0))))
    return Node(
        "Col2Im", [x, i64(image), i64(block)], {"strides": strides, "dilations": dilations, "pads": pads}
    )


@family
def resize(d: Dice) -> Node:
    mode = d.pick("nearest", "linear", "cubic")
    mapping = d.pick("half_pixel", "pytorch_half_pixel", "asymmetric", "align_corners")
    x = d.floats(*d.frees([1, 2, *(d.pick(2, 4, 8) for _ in range(2))]))
    attributes = {"mode": mode, "coordinate_transformation_mode": mapping}
    # ONNX Runtime places pixels in floats, so ties are tested only where those are exact.
    scales = [d.pick(0.5, 1, 2, 4) if mode == "nearest" else d.pick(0.6, 1.5, 2, 3, 1.7) for _ in range(2)]
    if mode == "nearest":
        attributes["nearest_mode"] = d.pick("round_prefer_floor", "round_prefer_ceil", "floor", "ceil")
        attributes["coordinate_transformation_mode"] = d.pick(
            "half_pixel", "pytorch_half_pixel", "asymmetric"
        )
    elif mode == "cubic":
        attributes |= {"cubic_coeff_a": d.maybe(-0.5), "exclude_outside": d.pick(0, 1)}
    if d.random() < 0.2 and mode != "cubic":
        return Node("Resize", [x, f32([1, 1, *scales])], {"mode": mode}, opset=10)
    if d.random() < 0.5:
        return Node("Resize", [x, None, f32([1, 1, *scales])], attributes)
    return Node("Resize", [x, None, None, i64([*x.shape[:2], *(i64(x.shape[2:] * f32(scales)))])], attributes)


@family
def grid_sample(d: Dice) -> Node:
    rank = d.pick(2, 2, 3)
    attributes = {
        "mode": d.pick("linear", "nearest", "cubic" if rank == 2 else "linear"),
        "padding_mode": d.pick("zeros", "border", "reflection"),
        "align_corners": d.pick(0, 1),
    }
    grid = d.floats(d.free(2), *d.frees(d.sizes(rank)), rank) * f32(1 if attributes["mode"] == "cubic" else 4)
    return Node(
        "GridSample", [d.floats(len(grid), *d.frees([3, *d.sizes(rank, 2, 6)])), grid], attributes, opset=20
    )


@family
def regions(d: Dice) -> Node:
    x, count = d.floats(2, *d.frees([3, 9, 11])), d.free(d.randint(1, 4))
    corner = d.floats(count, 2) * 6 + 5
    boxes, images = np.hstack([corner, corner + abs(d.floats(count, 2)) * 9]), d.ints(0, 2, count)
    scale = d.pick(1.0, 0.5)
    if d.random() < 0.3:
        rois = np.hstack([f32(images)[:, None], boxes])
        return Node(
            "MaxRoiPool", [x, rois], {"pooled_shape": d.sizes(2, 1, 3), "spatial_scale": scale}, opset=11
        )
    attributes = {"mode": d.pick("avg", "max"), "sampling_ratio": d.pick(0, 1, 3), "spatial_scale": scale}
    attributes |= {"output_height": d.randint(1, 3), "output_width": d.randint(1, 4)}
    return Node("RoiAlign", [x, boxes, images], attributes, opset=d.pick(10, 16))


@family
def recurrent(d: Dice) -> Node:
    op, gates, functions = d.pick(("RNN", 1, 1), ("GRU", 3, 2), ("LSTM", 4, 3))
    direction = d.pick("forward", "reverse", "bidirectional")
    ways, length, (batch, width, size) = 1 + (direction == "bidirectional"), d.pick(1, 3, 11), d.sizes(3)
    length, batch = d.frees([length, batch])
    inputs = [
        d.floats(length, batch, width),
        d.floats(ways, gates * size, width),
        d.floats(ways, gates * size, size),
    ]
    inputs += [
        d.maybe(d.floats(ways, 2 * gates * size)),
        d.maybe(d.ints(min(1, length), length + 1, batch, dtype=np.int32)),
    ]
    inputs += [d.maybe(d.floats(ways, batch, size))]
    attributes = {"direction": direction, "hidden_size": size, "clip": d.maybe(0.7)}
    attributes["activations"] = d.maybe([d.pick("Sigmoid", "Tanh") for _ in range(ways * functions)])
    if op == "GRU":
        attributes["linear_before_reset"] = d.pick(0, 1)
    if op == "LSTM":
        inputs += [d.maybe(d.floats(ways, batch, size)), d.maybe(d.floats(ways, 3 * size))]
        attributes["input_forget"] = d.pick(0, 1)
    return Node(op, inputs, attributes, outputs=2 + (op == "LSTM"))


@family
def einsum(d: Dice) -> Node:
    sizes = dict(zip("abcde", d.frees(d.sizes(5, 1, 4)), strict=True))
    terms = ["".join(d.sample(list(sizes), d.randint(1, 3))) for _ in range(d.randint(1, 3))]
    letters = sorted(set("".join(terms)))
    dots, batch = d.pick(("", []), ("...", [2, 3]))
    result = d.pick("", f"->{dots}" + "".join(d.sample(letters, d.randint(0, len(letters)))))
    inputs = [d.floats(*batch, *(sizes[c] for c in term)) for term in terms]
    return Node("Einsum", inputs, {"equation": ",".join(dots + term for term in terms) + result})


@family
def product(d: Dice) -> Node:
    m, n, k = d.frees(d.sizes(3, 1, 19))
    if d.random() < 0.2:
        return Node("Det", [d.floats(*d.frees(d.sizes(d.randint(0, 2), 1, 3)), k % 6 + 1, k % 6 + 1)])
    a, b = d.pick([k], [m, k], [3, m, k], [2, 1, m, k]), d.pick([k], [k, n], [3, k, n], [1, k, n])
    return Node("MatMul", [d.floats(*a), d.floats(*b)])


@family
def running_total(d: Dice) -> Node:
    shape = d.frees(d.sizes(d.randint(1, 3), 1, 3))
    axis = d.axis(len(shape))
    shape[axis] = d.free(d.pick(1, 2, 16, 17, 33, 256, 257, 300), long=len(shape) < 3)
    return Node(
        "CumSum", [d.ints(-9, 9, *shape), i64(axis)], {"exclusive": d.pick(0, 1), "reverse": d.pick(0, 1)}
    )


@family
def top_k(d: Dice) -> Node:
    shape = d.frees(d.sizes(d.randint(1, 3), 1, 3))
    axis = d.axis(len(shape))
    shape[axis] = d.free(d.pick(1, 2, 7, 64, 131), long=len(shape) < 3)
    x = d.ints(-20, 20, *shape, dtype=d.pick(f32, np.float64, np.int32, i64))
    return Node(
        "TopK", [x, i64([d.randint(1, shape[axis])])], {"axis": axis, "largest": d.pick(0, 1)}, outputs=2
    )


@family
def selection(d: Dice) -> Node:
    shape = d.frees(d.sizes(d.randint(1, 3), 1, 7))
    x, axis = d.ints(-1, d.pick(0, 2, 5), *shape, dtype=d.pick(f32, i64)) + 1, d.maybe(d.axis(len(shape)))
    condition = d.ints(0, 2, d.randint(1, x.size if axis is None else shape[axis]), dtype=bool)
    return d.pick(
        Node("NonZero", [x]),
        Node("Compress", [x, condition], {"axis": axis}),
        Node("Unique", [x], {"axis": axis, "sorted": d.pick(0, 1)}, outputs=4),
    )


@family
def suppression(d: Dice) -> Node:
    images, classes, count = *d.frees([d.randint(1, 2), d.randint(1, 3)]), d.free(d.pick(1, 9, 70), long=True)
    limits = [i64([d.pick(0, 3, 2**62)]), f32([d.pick(0, 0.3, 0.6)]), d.maybe(f32([d.pick(-0.5, 0.4, 2)]))]
    inputs = [abs(d.floats(images, count, 4)), d.floats(images, classes, count), *limits]
    return Node("NonMaxSuppression", inputs, {"center_point_box": d.pick(0, 1)})


@family
def scatter(d: Dice) -> Node:
    shape, dtype = d.frees(d.sizes(d.randint(1, 3))), d.pick(f32, np.int32, i64)
    x, reduction = d.ints(-3, 4, *shape, dtype=dtype), d.pick("none", "add", "mul", "max", "min")
    if d.random() < 0.5:
        axis, fewer = d.axis(len(shape)), [d.randint(1, size) for size in shape]
        inputs = [x, d.ints(-shape[axis], shape[axis], *fewer), d.ints(-3, 4, *fewer, dtype=dtype)]
        return Node("ScatterElements", inputs, {"axis": axis, "reduction": reduction})
    depth, counts = d.randint(1, len(shape)), d.frees(d.sizes(d.randint(1, 2), 1, 3))
    tuples = np.stack([d.ints(-size, size, *counts) for size in shape[:depth]], -1)
    return Node(
        "ScatterND",
        [x, tuples, d.ints(-3, 4, *counts, *shape[depth:], dtype=dtype)],
        {"reduction": reduction},
    )


@family
def rearrangement(d: Dice) -> Node:
    shape = d.frees(d.sizes(d.randint(1, 4), 2, 5))
    x, rank, axis = d.floats(*shape), len(shape), d.axis(len(shape))
    bounds = [i64([d.pick(d.randint(-7, 7), d.pick(-(2**62), 2**62)) for _ in shape]) for _ in range(2)]
    steps = i64([d.pick(1, 1, 2, -1, -3) for _ in shape])
    return d.pick(
        Node(
            "Slice",
            [x, abs(bounds[0]) * np.sign(steps) * -1, bounds[1], i64(d.sample(range(rank), rank)), steps],
        ),
        Node("Slice", [x, bounds[0] % 5 - 2, bounds[1], None, steps]),
        Node("Pad", [x, d.ints(-1, 3, 2 * rank), d.floats()]),
        Node("Pad", [x, d.ints(0, 2, 2 * rank)], {"mode": d.pick("edge", "reflect", "wrap")}),
        Node(
            "Gather", [x, d.ints(-shape[axis], shape[axis], *d.sizes(d.randint(0, 2), 1, 3))], {"axis": axis}
        ),
        Node("Tile", [x, d.ints(1, 3, rank)]),
        Node("Reshape", [x, i64(d.pick([0, -1], [-1, shape[-1]], [1, -1, shape[0]]))]),
    )


@family
def fourier(d: Dice) -> Node:
    length, parts, inverse = d.pick(1, 5, 32, 37, 60, 74, 128), d.pick(1, 2), d.pick(0, 1)
    x = d.floats(d.free(2), d.free(length), parts) / f32(length)
    if d.random() < 0.3:
        frame = d.randint(1, length)
        return Node(
            "STFT",
            [x[..., :1], i64(d.randint(1, 9)), d.maybe(d.floats(frame)), i64(frame)],
            {"onesided": d.pick(0, 1)},
        )
    attributes = {"inverse": inverse, "onesided": d.pick(0, 1) if parts == 1 and not inverse else 0}
    return Node("DFT", [x, d.maybe(i64(d.randint(2, 70)))], attributes, opset=d.pick(17, 20))


@family
def quantised(d: Dice) -> Node:
    (m, n, k), kind, u8 = d.sizes(3, 1, 19), d.pick(np.uint8, np.int8), np.uint8
    m = d.free(m)
    # Weights are halved, since ONNX Runtime's sums of two products saturate at 16 bits on some CPUs.
    a, b, each = d.codes(u8, 2, m, k), d.codes(kind, k, n) // 2, d.pick([], [n])
    x, w, size = d.codes(u8, d.free(1), 4, d.free(6), 7), d.codes(kind, n, 4, 3, 3) // 2, d.pick(2, 3, 16)
    blocks = [m, -(-k // size)]
    return d.pick(
        Node("MatMulInteger", [a, b, d.codes(u8), d.codes(kind, *each) // 2]),
        Node("ConvInteger", [x, w.astype(u8), d.codes(u8), d.codes(u8)], window(d, 2)),
        Node("DynamicQuantizeLinear", [d.floats(m, n) + f32(d.pick(-2, 0, 2))], outputs=3),
        Node("DequantizeLinear", [b, d.scales(*each), d.codes(kind, *each)], {"axis": -1}),
        Node(
            "QuantizeLinear",
            [d.floats(m, k) * 3, d.scales(*blocks), d.codes(kind, *blocks)],
            {"block_size": size},
        ),
    )


@family
def block_product(d: Dice) -> Node:
    m, n, k, size, bits = (
        d.randint(1, 4),
        d.randint(1, 19),
        d.pick(16, 40, 96),
        d.pick(16, 32),
        d.pick(4, 4, 8),
    )
    blocks = -(-k // size)
    inputs = [
        d.floats(d.free(2), d.free(m), k),
        d.codes(np.uint8, n, blocks, size * bits // 8),
        d.scales(n, blocks) / 2 ** (bits - 4),
    ]
    inputs += [d.maybe(d.codes(np.uint8, n, -(-blocks * bits // 8))), None, d.maybe(d.floats(n))]
    return Node("com.microsoft::MatMulNBits", inputs, {"K": k, "N": n, "bits": bits, "block_size": size})
