"""torch.compile against eager PyTorch. It runs only in the full tests, which install PyTorch."""

import copy

import fusecl
import pytest
from support import runner

if not runner.FULL:
    pytest.skip("needs PyTorch: ./dev test --full", allow_module_level=True)

import fusecl.torch
import torch
import torch.ao.quantization.fx._decomposed
from torch import nn
from torch.nn import functional as F

if "fusecl" not in torch.compiler.list_backends():  # as installing the package does
    torch._dynamo.register_backend(fusecl.torch.backend, name="fusecl")
DEVICE = fusecl.Device(cache=False)


@pytest.fixture(autouse=True)
def fresh():
    torch.compiler.reset()
    torch.manual_seed(0)
    with torch.no_grad():
        yield


def compiled(model, dynamic=None, **options):
    report = fusecl.torch.Report()
    options |= {"report": report, "device": DEVICE}
    return torch.compile(model, backend="fusecl", dynamic=dynamic, options=options), report


def same(got, want, tolerance=1e-4):
    torch.testing.assert_close(got, want, rtol=tolerance, atol=tolerance, equal_nan=True)


def check(model, *inputs, subgraphs=1, breaks=(), tolerance=1e-4, **options):
    """The results, and the inputs afterwards, are eager PyTorch's."""
    ours, report = compiled(model, **options)
    copies = copy.deepcopy(inputs)
    same(ours(*copies), model(*inputs), tolerance)
    same(copies, inputs)
    assert ([entry.op for entry in report.breaks], len(report.subgraphs)) == (list(breaks), subgraphs), report
    return ours, report


def unit(inputs, outputs, size, stride=1):
    norm = nn.BatchNorm2d(outputs)
    for statistic in (norm.weight, norm.bias, norm.running_mean, norm.running_var):
        statistic.uniform_(0.5, 1.5)
    return nn.Sequential(nn.Conv2d(inputs, outputs, size, stride, size // 2, bias=False), norm)


class Residual(nn.Module):
    def __init__(self, inputs, outputs):
        super().__init__()
        stride = outputs // inputs
        self.main = nn.Sequential(unit(inputs, outputs, 3, stride), nn.ReLU(True), unit(outputs, outputs, 3))
        self.shortcut = unit(inputs, outputs, 1, stride) if stride > 1 else nn.Identity()

    def forward(self, x):
        y = self.main(x)
        y += self.shortcut(x)
        return y.relu_()


class BertLayer(nn.Module):
    def __init__(self, width=128, heads=4):
        super().__init__()
        self.heads, self.projections = heads, nn.ModuleList(nn.Linear(width, width) for _ in range(4))
        self.norms = nn.ModuleList(nn.LayerNorm(width, 1e-12) for _ in range(2))
        self.dense = nn.Sequential(
            nn.Linear(width, 4 * width), nn.GELU(), nn.Linear(4 * width, width), nn.Dropout()
        )

    def forward(self, x, mask):
        q, k, v = (
            project(x).unflatten(-1, (self.heads, -1)).transpose(1, 2) for project in self.projections[:3]
        )
        context = F.scaled_dot_product_attention(q, k, v, mask[:, None, None]).transpose(1, 2).flatten(2)
        x = self.norms[0](x + self.projections[3](context))
        return self.norms[1](x + self.dense(x))


def tokens(batch, length):
    return torch.randn(batch, length, 128), torch.arange(length) < torch.randint(1, length, (batch, 1))


def test_resnet18():
    widths = [64, 64, 64, 128, 128, 256, 256, 512, 512]
    stem, head = (
        [unit(3, 64, 7, 2), nn.ReLU(True), nn.MaxPool2d(3, 2, 1)],
        [nn.AdaptiveAvgPool2d(1), nn.Flatten()],
    )
    model = nn.Sequential(*stem, *map(Residual, widths, widths[1:]), *head, nn.Linear(512, 1000))
    check(model.eval(), torch.randn(2, 3, 64, 64))


def test_a_bert_layer_is_compiled_once_for_every_length():
    model = BertLayer().eval()
    ours, report = check(model, *tokens(2, 17), dynamic=True)
    for inputs in (tokens(3, 40), tokens(2, 9)):
        same(ours(*inputs), model(*inputs))
    assert (report.graphs, report.breaks) == (1, [])


@pytest.mark.parametrize("norm_first", [False, True])
def test_the_transformers_of_torch_nn(norm_first):
    layer = nn.TransformerEncoderLayer(128, 4, 64, batch_first=True, norm_first=norm_first).eval()
    x, mask = tokens(2, 17)
    check(lambda x, mask: (layer(x, src_key_padding_mask=~mask), layer.self_attn(x, x, x)), x, mask)


def test_an_unsupported_operator_in_the_middle():
    first, second = nn.Linear(8, 8), nn.Linear(8, 4)
    model = lambda x: second(torch.lgamma(first(x).abs() + 1) + x).relu()  # noqa: E731
    _, report = check(model, torch.randn(5, 8), subgraphs=2, breaks=["aten.lgamma.default"])
    assert "subgraphs in fusecl: 2" in str(report) and "(lgamma): the operator is not supported" in str(
        report
    )


def test_a_lone_operator_is_lowered_unless_groups_must_be_larger():
    inputs = torch.randn(5, 8), torch.randn(4, 8), torch.randn(4)
    check(lambda *x: F.linear(*x), *inputs)
    _, report = check(
        lambda *x: F.linear(*x), *inputs, min_group_size=2, subgraphs=0, breaks=["aten.addmm.default"]
    )
    assert "min_group_size is 2" in str(report)


def test_writes_in_place_and_aliases():
    def model(x, y):
        before, row = x + 1, x[1]
        x.mul_(2)
        doubled = y * 2
        doubled.t()[0] += row[:3]
        doubled[:, 1:3] = 7
        return before, row + before[0], doubled, doubled[1], y[2]

    ours, _ = check(model, torch.randn(3, 4), torch.randn(3, 4))
    x, y = torch.randn(3, 4), torch.randn(3, 4)
    _, _, doubled, its_row, input_row = ours(x, y)
    its_row.fill_(1), input_row.fill_(2)
    assert (doubled[1] == 1).all() and (y[2] == 2).all()
    twin = x.clone()
    same(ours(x, x)[:3], model(twin, twin)[:3])


def test_results_have_the_strides_that_later_views_rely_on():
    model = lambda x: (x + 1).as_strided((4, 3), (3, 1)).sin()  # noqa: E731
    check(model, torch.randn(2, 3, 2).permute(2, 0, 1), subgraphs=2, breaks=["aten.as_strided.default"])


def test_random_draws_keep_their_order():
    def model(x):
        return torch.rand_like(x + 1) * 2, torch.rand(4) * 2

    x = torch.zeros(4)
    torch.manual_seed(1)
    got = compiled(model)[0](x)
    torch.manual_seed(1)
    same(got, model(x))


@pytest.mark.parametrize("check_weights", [True, False])
def test_weights_that_change_are_followed(check_weights):
    model, x = nn.Linear(8, 4), torch.randn(5, 8)
    ours, _ = check(model, x, check_weights=check_weights)
    for _ in range(3):
        (model.weight.data if check_weights else model.weight).mul_(-2)
        same(ours(x), model(x))


def test_a_buffer_that_each_call_writes():
    class Total(nn.Module):
        def __init__(self):
            super().__init__()
            self.total = nn.Buffer(torch.zeros(3))

        def forward(self, x):
            return self.total.add_(x) * 2

    ours, _ = compiled(Total())
    assert [ours(torch.ones(3))[0].item() for _ in range(5)] == [2, 4, 6, 8, 10]


def test_gradients_are_left_to_pytorch():
    model, x = nn.Linear(8, 4), torch.randn(5, 8)
    with torch.enable_grad():
        ours, report = check(model, x, subgraphs=0, breaks=["the whole graph"])
        ours(x).sum().backward()
    same(model.bias.grad, torch.full([4], 5.0))
    same(ours(x), model(x))
    assert len(report.subgraphs) == 1


def test_a_break_of_torchdynamo_is_reported():
    def model(x):
        y = x + 1
        return y * 2 if y.sum() > 0 else y

    check(model, torch.ones(3), subgraphs=2, breaks=["TorchDynamo"])


def test_what_the_library_refuses_runs_in_pytorch(monkeypatch):
    monkeypatch.setitem(fusecl.torch._operators.FORMULAS, "sin", lambda g, x: g.Frob(x))
    _, report = check(lambda x: x.sin() + 1, torch.ones(3), breaks=["a subgraph"])
    assert "Frob" in str(report)


class QuantisedLinear(nn.Module):
    """As PyTorch 2's quantisers leave it."""

    def __init__(self, inputs, outputs):
        super().__init__()
        self.codes = nn.Buffer(torch.randint(-127, 128, (outputs, inputs), dtype=torch.int8))
        self.scales = nn.Buffer(torch.rand(outputs) / 500)

    def forward(self, x):
        ops, activations = torch.ops.quantized_decomposed, (0.05, 3, -128, 127, torch.int8)
        x = ops.dequantize_per_tensor(ops.quantize_per_tensor(x, *activations), *activations)
        weight = ops.dequantize_per_channel(self.codes, self.scales, None, 0, -127, 127, torch.int8)
        return F.linear(x, weight) + torch._weight_int8pack_mm(x, self.codes, self.scales)


def test_a_quantised_model():
    check(nn.Sequential(QuantisedLinear(64, 32), nn.ReLU(), QuantisedLinear(32, 16)), 4 * torch.randn(5, 64))


def elementwise(x, n):
    names = (
        "abs acos acosh asin asinh atan atanh ceil cos cosh erf exp floor log neg reciprocal relu round rsqrt"
    )
    results = [
        getattr(torch, name)(x) for name in f"{names} sigmoid sin sinh sqrt tan tanh isnan isinf".split()
    ]
    results += [f(x) for f in (F.silu, F.elu, F.selu, F.leaky_relu, F.hardswish, F.relu6)]
    return results + [
        F.gelu(x.clamp(max=9), approximate="tanh"),
        x.clamp(-0.5),
        x.clamp(max=n),
        torch.maximum(x, n),
        x**3,
        2**x,
        torch.sub(x, n, alpha=3),
    ]


def mixed_types(x, n):
    flags, small = n > 0, n.to(torch.uint8)
    return [
        n / 3, n // 3, n % 3, n.div(3, rounding_mode="trunc"), n * 0.5, n == 2.5, n != x, ~flags, ~n, n & 6,
        flags + (x > 0), flags ^ True, small * 100, small.sum(), flags.any(1), n.logical_or(x), n.sqrt(),
        torch.where(flags, n, 0.5), x.half() * 1.001 > 0.1, (x.bfloat16() + 1).float(), x.double() / 3,
    ]  # fmt: skip


def moves(x, n):
    at = n.abs() % 3
    y = x + 1
    return [
        y[1:, ::2] * 2, y[-1, -2] * 2, y.flip(0, 2), y.repeat(2, 1, 1, 2),
        torch.cat([y, n, torch.ones(0)], 1), torch.stack(y.chunk(2, 1)), F.pad(y, (1, -1, 2, 0), value=3),
        y.gather(1, at), y[:, at[0, 0]], y[at[0], :, at[1]], y[:, at[0], at[1, 0]],
        y.index_select(2, at[0, 0]), F.embedding(at, y[0]), y.tril(), torch.arange(y.shape[2]) * 0.5 + y,
        torch.full_like(y, 2) + y.shape[0],
    ]  # fmt: skip


def reductions(x, n):
    x = x.nan_to_num(0, 9, -9)
    return [
        x.sum(), x.mean((0, 2), True), x.amax(1), x.min(), x.argmax(), x.argmin(-1), x.cumsum(1), x.std(1),
        x.var(correction=0), F.normalize(x), x.softmax(0), x.log_softmax(-1), F.layer_norm(x, x.shape[1:]),
        F.group_norm(x, 2, x[0, :, 0], x[1, :, 0]), F.rms_norm(x, x.shape[2:]), n.sum(0),
    ]  # fmt: skip


def windows(x, n):
    x, w = x.nan_to_num(0, 9, -9), n[:, :3, :3].float()
    return [
        F.max_pool2d(x, 2, ceil_mode=True), F.avg_pool2d(x, 3, 2, 1, True),
        F.avg_pool2d(x, 3, 1, 1, False, False), F.conv2d(x, w[:, None], padding=2, dilation=2, groups=3),
        F.conv1d(x[:, :3], w, w[0, 0], stride=2),
        F.conv_transpose1d(x[:, :3], w, stride=2, output_padding=1), x @ x.mT,
        F.interpolate(x[None], scale_factor=2), F.interpolate(x[None], size=(7, 9), mode="bilinear"),
    ]  # fmt: skip


@pytest.mark.parametrize("family", [elementwise, mixed_types, moves, reductions, windows])
def test_operators(family):
    x = 2 * torch.randn(3, 4, 5)
    x[0, 0, :3] = torch.tensor([torch.nan, torch.inf, -torch.inf])
    check(family, x, torch.randint(-9, 9, x.shape))


@pytest.mark.parametrize("family", [moves, reductions])
def test_operators_with_sizes_that_change(family):
    ours, report = compiled(family, dynamic=True)
    for shape in [(3, 4, 5), (7, 6, 8)]:
        x, n = torch.randn(shape), torch.randint(-9, 9, shape)
        same(ours(x, n), family(x, n))
    assert not report.breaks, report
