"""How PyTorch is to trace for us: what it decomposes, and what it saves for the backward pass."""

from functools import cache
from typing import Any

import torch
from torch._decomp import core_aten_decompositions, get_decompositions
from torch._functorch.partitioners import min_cut_rematerialization_partition
from torch.fx import GraphModule

import graft._torch.ops  # noqa: F401
from graft._torch.table import find_translator
from graft._torch.translate import objection

aten = torch.ops.aten

_ALSO_DECOMPOSED = """
    _adaptive_avg_pool2d _batch_norm_no_update _batch_norm_with_update_functional _fused_rms_norm
    _fused_rms_norm_backward _log_softmax_backward_data _softmax_backward_data
    _weight_norm_interface bucketize diagonal_scatter exponential normal
    adaptive_max_pool2d addmv batch_norm_backward col2im embedding_dense_backward grid_sampler_2d
    im2col index_add index_copy logsumexp lstm gru rnn_tanh rnn_relu native_batch_norm
    nll_loss_backward nll_loss_forward nll_loss2d_backward nll_loss2d_forward reflection_pad1d
    reflection_pad2d reflection_pad3d reflection_pad1d_backward reflection_pad2d_backward
    replication_pad1d replication_pad2d replication_pad3d upsample_bicubic2d upsample_bilinear2d
    upsample_linear1d upsample_nearest1d upsample_nearest2d upsample_nearest3d upsample_trilinear3d
    _upsample_nearest_exact1d _upsample_nearest_exact2d _upsample_nearest_exact3d
"""


@cache
def decompositions() -> dict[Any, Any]:
    """Down to Core ATen and a little further, except that what we translate stays whole."""
    more = get_decompositions([getattr(aten, name) for name in _ALSO_DECOMPOSED.split()])
    every = {**core_aten_decompositions(), **more}
    return {op: function for op, function in every.items() if find_translator(op) is None}


_UNREAD = {
    aten._scaled_dot_product_flash_attention_for_cpu_backward.default: 5,
    aten.max_pool2d_with_indices_backward.default: 7,
    aten.max_pool3d_with_indices_backward.default: 7,
}
"""The arguments that our gradients do without."""


def partition(joint: GraphModule, inputs: Any, **how: Any) -> Any:
    """Cuts the joint graph where the least has to be saved."""
    for node in joint.graph.nodes:
        if node.target in _UNREAD and objection(node) is None:
            node.update_arg(_UNREAD[node.target], node.args[1])
    return min_cut_rematerialization_partition(joint, inputs, **how)
