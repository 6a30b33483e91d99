"""PyTorch's decompositions into core ATen, and two for the fused operators of torch.nn's transformers."""

import functools
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional

PADDING_MASK = 1


def attention(
    query: Tensor, key: Tensor, value: Tensor, width: int, heads: int, in_weight: Tensor, in_bias: Tensor,
    out_weight: Tensor, out_bias: Tensor, mask: Tensor | None = None, need_weights: bool = True,
    average: bool = True, mask_type: int | None = None,
) -> tuple[Tensor, Tensor]:  # fmt: skip
    projections = map(functional.linear, (query, key, value), in_weight.chunk(3), in_bias.chunk(3))
    q, k, v = (x.unflatten(-1, (heads, width // heads)).transpose(1, 2) for x in projections)
    scores = q * (width // heads) ** -0.5 @ k.transpose(2, 3)
    if mask is not None:
        scores = scores.masked_fill(
            (mask[:, None, None] if mask_type == PADDING_MASK else mask).bool(), -torch.inf
        )
    weights = scores.softmax(-1)
    result = functional.linear((weights @ v).transpose(1, 2).flatten(2), out_weight, out_bias)
    return result, weights.mean(1) if average else weights


def encoder_layer(x: Tensor, width: int, heads: int, *rest: Any) -> Tensor:
    projections, (gelu, norm_first, epsilon), norms, linears = rest[:4], rest[4:7], rest[7:11], rest[11:15]
    mask, mask_type = (*rest[15:], None, None)[:2]

    def attend(x: Tensor) -> Tensor:
        arguments: list[Any] = [x, x, x, width, heads, *projections, mask, False, False, mask_type]
        return attention(*arguments)[0]

    def feed_forward(x: Tensor) -> Tensor:
        hidden = functional.linear(x, *linears[:2])
        return functional.linear(functional.gelu(hidden) if gelu else hidden.relu(), *linears[2:])

    for block, affine in ((attend, norms[:2]), (feed_forward, norms[2:])):
        if norm_first:
            x = x + block(functional.layer_norm(x, [width], *affine, epsilon))
        else:
            x = functional.layer_norm(x + block(x), [width], *affine, epsilon)
    return x.contiguous()


@functools.cache
def decompositions() -> dict[Any, Callable[..., Any]]:
    return dict(torch.export.default_decompositions()) | {
        torch.ops.aten._native_multi_head_attention.default: attention,
        torch.ops.aten._transformer_encoder_layer_fwd.default: encoder_layer,
    }
