"""graft runs neural networks: `graft.Session("model.onnx").run(None, {"x": x})`."""

from graft import _native
from graft._native import Error
from graft._session import Port, Session
from graft._tensor import Tensor

__version__: str = _native.version
__all__ = ["Error", "Port", "Session", "Tensor", "__version__"]
