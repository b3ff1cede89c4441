"""graft runs and trains neural networks: `graft.Session("model.onnx").run(None, {"x": x})`."""

from graft import _native, distributed, ops, optim
from graft._custom import CustomOp, register_op
from graft._eager.control import cond, while_loop
from graft._eager.gradients import grad, value_and_grad
from graft._eager.jit import jit
from graft._eager.tensor import Tensor, from_dlpack, tensor
from graft._generator import Generator
from graft._life_cycle import finalize, finalize_async, initialize, initialize_async
from graft._native import Error
from graft._session import Port, Session
from graft._strategy import Strategy
from graft._trainer import Trainer

__version__: str = _native.version
__all__ = [
    "CustomOp",
    "Error",
    "Generator",
    "Port",
    "Session",
    "Strategy",
    "Tensor",
    "Trainer",
    "__version__",
    "cond",
    "distributed",
    "finalize",
    "finalize_async",
    "from_dlpack",
    "grad",
    "initialize",
    "initialize_async",
    "jit",
    "ops",
    "optim",
    "register_op",
    "tensor",
    "value_and_grad",
    "while_loop",
]
