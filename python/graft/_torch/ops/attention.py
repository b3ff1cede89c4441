"""Attention and its gradient, and the fused layers of `torch.nn`."""

import math
from typing import Any

from graft import _ir as ir
from graft._ir import Value
from graft._torch.table import Call, Unsupported, op


class Heads:
    """The operands of `attention`, with the heads that share their keys on an axis of their own."""

    def __init__(
        self, q: Value, k: Value, v: Value, is_causal: bool, mask: Value | None, scale: float | None
    ) -> None:
        self.groups = k.shape[1]
        self.is_shared = q.shape[1] != self.groups
        self.is_decoding = self.is_shared and not is_causal and q.shape[2] == 1
        bias, keep = ir.convert(0, q.dtype), ir.convert(1, "bool")
        if mask is not None:
            mask = ir.reshape(mask, [1] * (4 - mask.rank) + mask.shape)
            mask = self.split(mask) if mask.shape[1] != 1 else self.split(mask, 1)
            bias, keep = (bias, mask) if mask.dtype == "bool" else (mask, keep)
        if is_causal:
            keep = keep & (ir.iota(k.shape[2]) <= ir.unsqueeze(ir.iota(q.shape[2]), [1]))
        self.operands = [*map(self.split, (q, k, v)), bias, keep]
        self.how = {
            "scale": 1 / math.sqrt(int(q.shape[3])) if scale is None else scale,
            "fill": -math.inf,
            "zero_nan": int(mask is not None),
        }

    def split(self, x: Value, groups: int | None = None) -> Value:
        groups = groups or self.groups
        batch, heads, *rest = x.shape
        return ir.reshape(x, [batch, groups, heads // groups, *rest]) if self.is_shared else x

    def scores(self) -> Value:
        q, k, _, bias, keep = self.operands
        products = ir.widened(ir.matmul(q, ir.swap_axes(k, -1, -2))) * self.how["scale"]
        return ir.select(keep, products, -math.inf) + ir.widened(bias)

    def attend(self) -> Value:
        if not self.is_decoding:
            return ir.one("attention", *self.operands, **self.how)
        # The heads that share keys then take the place of queries, and read the keys once.
        q, k, v, *masks = self.operands
        q, bias, keep = (ir.swap_axes(x, 2, 3) if x.rank else x for x in (q, *masks))
        return ir.swap_axes(ir.one("attention", q, k, v, bias, keep, **self.how), 2, 3)


@op("_scaled_dot_product_flash_attention_for_cpu")
def attention(_: Call, q: Value, k: Value, v: Value, _no_dropout: float, *how: Any) -> list[Value]:
    heads = Heads(q, k, v, *how)
    scores = heads.scores()
    peak = ir.native.reduce("reduce_max", scores, [-1])
    log_sum = ir.each("log", ir.total(ir.each("exp", scores - peak), [-1])) + peak
    return [
        ir.reshape(heads.attend(), [*q.shape[:3], v.shape[3]]),
        ir.reshape(ir.select(ir.equal(peak, -math.inf), 0, log_sum), q.shape[:3]),
    ]


@op("_scaled_dot_product_flash_attention_for_cpu_backward")
def attention_backward(
    _: Call, dy: Value, q: Value, k: Value, v: Value, y: Value, _log_sum: Value, *rest: Any
) -> list[Value]:
    heads = Heads(q, k, v, *rest[1:])
    asked, keys, values, *masks = heads.operands
    stretched = [ir.broadcast(x, asked.shape[:-2] + x.shape[-2:]) for x in (keys, values)]
    operands = [asked, *stretched, *masks, heads.split(y), heads.split(dy)]
    dq, *shared = ir.native.apply("attention_gradient", operands, **heads.how)
    dk, dv = (ir.total(ir.widened(x), [2]) if heads.is_shared else x for x in shared)
    return [ir.reshape(dq, q.shape), ir.reshape(dk, k.shape), ir.reshape(dv, v.shape)]


def _linear(x: Value, w: Value, bias: Value) -> Value:
    return ir.matmul(x, ir.swap_axes(w, 0, 1)) + bias


@op("_native_multi_head_attention")
def multi_head_attention(
    _: Call,
    q: Value,
    k: Value,
    v: Value,
    width: int,
    count: int,
    w_in: Value,
    bias_in: Value,
    w_out: Value,
    bias_out: Value,
    mask: Value | None,
    wants_weights: bool,
    averages: bool,
    mask_kind: int | None,
) -> list[Value | None]:
    def project(i: int, x: Value) -> Value:
        y = _linear(x, *(ir.cut(each, 0, i * width, width) for each in (w_in, bias_in)))
        return ir.swap_axes(ir.reshape(y, [*x.shape[:2], count, width // count]), 1, 2)

    if q.rank != 3:
        raise Unsupported("its sequences are nested")
    if mask is not None:
        is_padding = mask_kind == 1 and mask.rank == 2
        mask = ~ir.convert(ir.unsqueeze(mask, [1, 2]) if is_padding else mask, "bool")
    heads = Heads(project(0, q), project(1, k), project(2, v), False, mask, None)
    heads.how["zero_nan"] = 0
    y = _linear(ir.reshape(ir.swap_axes(heads.attend(), 1, 2), q.shape), w_out, bias_out)
    weights = ir.one("softmax", heads.scores(), axis=3)
    if averages:
        weights = ir.squeeze(ir.mean(weights, [1]), [1])
    return [y, weights if wants_weights else None]


@op("_transformer_encoder_layer_fwd")
def encoder_layer(c: Call, x: Value, width: int, count: int, *rest: Any) -> Value:
    w_in, bias_in, w_out, bias_out, uses_gelu, norms_first, epsilon = rest[:7]
    scale1, bias1, scale2, bias2, w_up, bias_up, w_down, bias_down, mask, mask_kind = rest[7:]

    def attend(x: Value) -> Any:
        weights = (w_in, bias_in, w_out, bias_out)
        return multi_head_attention(
            c, x, x, x, width, count, *weights, mask, False, False, mask_kind
        )[0]

    def feed(x: Value) -> Value:
        x = _linear(x, w_up, bias_up)
        x = ir.each("gelu", x, approximate=0) if uses_gelu else ir.each("relu", x)
        return _linear(x, w_down, bias_down)

    def norm(x: Value, scale: Value, bias: Value) -> Value:
        return ir.one("layer_norm", x, scale, bias, axis=2, epsilon=epsilon)

    for block, *affine in ((attend, scale1, bias1), (feed, scale2, bias2)):
        x = x + block(norm(x, *affine)) if norms_first else norm(x + block(x), *affine)
    return x
