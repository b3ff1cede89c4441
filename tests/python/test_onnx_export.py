"""A provider with GRAFT_WANTS_ONNX gets valid models, which compute what its regions do.

The device here is ONNX Runtime, behind a plugin that calls back into the test.
"""

import ctypes
import re
import subprocess

import numpy as np
import onnx
import onnxruntime
import pytest

import graft
from helpers import ROOT, assert_close, normal, onnx_bytes
from onnx_models import IMAGE, assert_same, case, floats, model_of, run
from small_zoo import SMALL_ZOO, assert_matches_onnxruntime, cnn, encoder

DTYPES = [np.dtype(code) for code in ["?", "i1", "i2", "i4", "i8", "u1", "u2", "u4", "u8", "f2"]]
DTYPES += [None, np.dtype("f4"), np.dtype("f8")]
"""By `graft_dtype`."""


class Array(ctypes.Structure):
    _fields_ = (
        ("data", ctypes.c_void_p),
        ("dtype", ctypes.c_int64),
        ("rank", ctypes.c_int64),
        ("shape", ctypes.POINTER(ctypes.c_int64)),
    )

    def view(self):
        dtype, shape = DTYPES[self.dtype], self.shape[: self.rank]
        size = int(np.prod(shape)) * dtype.itemsize
        memory = (ctypes.c_char * size).from_address(self.data) if size else bytearray()
        return np.frombuffer(memory, dtype).reshape(shape)


class Device:
    """`models` has those that it was given since its last session was opened."""

    def __init__(self, folder, habits):
        self.path = folder / "libgraft_onnx.so"
        scaffold = ROOT / "src" / "cli" / "scaffold"
        sources = [scaffold / "device.c", ROOT / "tests" / "plugins" / "onnx_graph.c"]
        flags = [f"-I{scaffold}", f"-I{ROOT}/include/graft", f"-DHABITS=({habits})"]
        flags += ["-shared", "-fPIC", "-fvisibility=hidden"]
        subprocess.check_call(["cc", *flags, *sources, "-o", self.path])
        self.models, self.runtimes, self.errors = [], [], []
        size, number = ctypes.c_size_t, ctypes.c_ssize_t
        self.callbacks = {
            "compile_model": ctypes.CFUNCTYPE(number, ctypes.c_void_p, size)(self.compile),
            "run_model": ctypes.CFUNCTYPE(ctypes.c_int, number, size, ctypes.POINTER(Array))(
                self.run
            ),
        }
        library = ctypes.CDLL(str(self.path))
        for name, callback in self.callbacks.items():
            ctypes.c_void_p.in_dll(library, name).value = ctypes.cast(
                callback, ctypes.c_void_p
            ).value

    def session(self, model, **options):
        self.models, self.runtimes, self.errors = [], [], []
        return graft.Session(model, device=self.path, threads=1, **options)

    def ops(self):
        return {node.op_type for model in self.models for node in model.graph.node}

    def compile(self, address, count):
        try:
            data = ctypes.string_at(address, count)
            onnx.checker.check_model(data, full_check=True)
            self.models.append(onnx.load_from_string(data))
            options = onnxruntime.SessionOptions()
            options.intra_op_num_threads = 1
            options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
            self.runtimes.append(onnxruntime.InferenceSession(data, options))
            return len(self.runtimes)
        except Exception as error:
            self.errors.append(error)
            return 0

    def run(self, number, count, arrays):
        try:
            runtime, views = self.runtimes[number - 1], [x.view() for x in arrays[:count]]
            names = [port.name for port in runtime.get_inputs()]
            results = runtime.run(None, dict(zip(names, views, strict=False)))
            for view, result in zip(views[len(names) :], results, strict=True):
                assert (view.dtype, view.shape) == (result.dtype, result.shape)
                view[...] = result
            return 1
        except Exception as error:
            self.errors.append(error)
            return 0


HABITS = {
    "plain": "0",
    "owning": "GRAFT_OWNS_WEIGHTS",
    "static": "GRAFT_OWNS_WEIGHTS | GRAFT_STATIC_SHAPES",
}


@pytest.fixture(scope="module")
def devices(tmp_path_factory):
    return {name: Device(tmp_path_factory.mktemp(name), habits) for name, habits in HABITS.items()}


@pytest.fixture
def device(request, devices):
    device = devices[getattr(request, "param", "owning")]
    yield device
    assert device.errors == []


every_device = pytest.mark.parametrize("device", HABITS, indirect=True)


@every_device
@pytest.mark.parametrize("make", SMALL_ZOO)
def test_a_model_is_one_region(device, make):
    model, inputs = make()
    assert_matches_onnxruntime(device.session(model, fallback="error"), model, inputs)
    assert len(device.models) == 1


def test_composites_are_whole_and_weights_are_initializers(device):
    for make, whole in [
        (cnn, {"Conv", "Relu", "Clip", "MaxPool", "ReduceMean"}),
        (encoder, {"Softmax", "LayerNormalization", "Gather"}),
    ]:
        model, inputs = make()
        device.session(model).run(None, inputs)
        assert whole <= device.ops()
        graph = device.models[0].graph
        assert len(graph.input) == len(inputs)
        names = [x.name for x in [*graph.input, *graph.output, *graph.initializer]]
        assert all(re.fullmatch(r"[xyv]\d+", name) for name in names)


@pytest.mark.parametrize(("device", "models"), [("owning", 1), ("static", 3)], indirect=["device"])
def test_sizes_vary_unless_the_provider_is_static(device, models):
    session = device.session(encoder()[0], fallback="error")
    for size in [(2, 7), (3, 20), (4, 3), (2, 7)]:
        assert_matches_onnxruntime(session, *encoder(*size))
    assert len(device.models) == models
    axes = device.models[0].graph.input[0].type.tensor_type.shape.dim
    assert [bool(axis.dim_param) for axis in axes] == [models == 1] * 2


def test_a_size_that_no_input_shows_is_fixed_and_guarded(device):
    model = onnx_bytes(
        """g (float[a, b] x) => (float[a, b] y) {
            shape = Shape(x)
            flat = Reshape(x, all)
            least = Floor(flat)
            twice = Add(least, least)
            y = Reshape(twice, shape)
        }""",
        all=np.array([-1]),
    )
    session = device.session(model, host_ops="Floor")
    for x in (normal(2, 6), normal(3, 4), normal(2, 6, seed=1)):
        assert_close(session.run(None, {"x": x})[0], 2 * np.floor(x))
    assert sum("Add" in {node.op_type for node in m.graph.node} for m in device.models) == 2


def test_an_op_with_no_form_moves_on(device):
    x = np.arange(6)
    model = model_of("a = Add(x, x) b = BitwiseXor(a, x) y = Mul(b, b)", {"x": x})
    session = device.session(model.SerializeToString(), fallback="allow")
    assert_same(session.run(None, {"x": x}), [(2 * x ^ x) ** 2])
    assert [f["reason"] for f in session.explain()["fallbacks"]] == ["onnx: ONNX has no xor of i64"]
    assert len(device.models) == 2


HARD = floats(np.nan, np.inf, -np.inf, 3e9, -3e9, 2.0**31, 1e19, -1e19, 300.5, -7.9, -0.0, 2.5)
WHOLE = np.array([7, -7, 0, 100, -(2**31), 2**31 - 1], np.int32)
DIVISORS = np.array([[2], [-3], [0], [-1]], np.int32)
PICKS = np.random.default_rng(0).integers(-6, 6, (2, 4, 7, 3))
POOL = "kernel_shape = [3, 2], strides = [2, 2]"
UNARY = "Neg Abs Exp Erf Tanh Sin Cos Floor Ceil Round Relu Sigmoid Softplus Gelu Mish HardSwish"

CASES = [
    *(case(f"y = {op}(x)") for op in UNARY.split()),
    case("a = Abs(x) y = Sqrt(a) y1 = Log(a) y2 = Pow(a, x)"),
    *(case(f"y = {op}(x, w)", w=normal(7, 1)) for op in ["Sub", "Div", "Max", "Min", "PRelu"]),
    case("y = Mod<fmod = 1>(x, w)", w=normal(6)),
    case("y = Div(x, w) y1 = Mod(x, w) y2 = Mod<fmod = 1>(x, w)", WHOLE, w=DIVISORS),
    *(case(f"y = Cast<to = {to}>(x)", HARD) for to in [2, 3, 4, 5, 6, 7, 9, 10, 11]),
    *(case(f"y = Cast<to = {to}>(x)", HARD.astype(np.float64)) for to in [1, 6, 7]),
    case("y = Cast<to = 3>(x) y1 = Cast<to = 1>(x) y2 = Cast<to = 9>(x)", WHOLE),
    case("y = IsNaN(x) y1 = IsInf(x) y2 = Relu(x) y3 = Sign(x)", HARD),
    case(
        "a = Less(x, w) b = GreaterOrEqual(x, v) y = Or(a, b) y1 = And(a, b) y2 = Where(y1, a, y)",
        w=normal(6),
        v=normal(7, 1),
    ),
    case("y = Clip(x, low, high)", low=np.float32(-0.5), high=np.float32(1)),
    case("y = Transpose<perm = [2, 0, 3, 1]>(x)"),
    case("y = Reshape(x, s) y1 = Flatten<axis = 2>(x)", s=[0, -1, 6]),
    case("y = Expand(x, s)", normal(3, 1), s=[2, 1, 4]),
    case("y = Tile(x, s)", s=[1, 2, 1, 3]),
    case("y = Slice(x, s, e, a, t)", s=[1, -2], e=[100, 0], a=[2, 3], t=[2, -2]),
    case("y = Slice(x, s, e, a, t)", s=[-1], e=[-100], a=[2], t=[-1]),
    case("y = Slice(x, s, e, a, t)", s=[-1], e=[-100], a=[2], t=[-3]),
    case("y = Concat<axis = 1>(x, x, x)"),
    case("y = Pad(x, p, v)", p=[0, 1, 2, -1, 1, 0, 0, 3], v=np.float32(4)),
    case('y = Pad<mode = "reflect">(x, p)', p=[0, 0, 2, 1, 0, 0, 1, 3]),
    case("y = DepthToSpace<blocksize = 2>(x)"),
    case("y = Trilu(x)"),
    case("s = Shape(x) c = Cast<to = 1>(s) r = ReduceSum(c) y = Mul(x, r)"),
    case("y = Gather<axis = 2>(x, i)", i=np.array([[0, -1], [3, 3]], np.int32)),
    case("y = GatherElements<axis = 3>(x, i)", i=PICKS),
    case("y = GatherND(x, i)", i=[[1, 2], [0, 3]]),
    case(
        'y = ScatterElements<axis = 3, reduction = "add">(x, i, u)', i=PICKS, u=normal(*PICKS.shape)
    ),
    case("y = ScatterND(x, i, u)", i=[[1, 2], [0, 3]], u=normal(2, 7, 6)),
    case("y = CumSum<reverse = 1>(x, a)", a=2),
    case("y, y1 = TopK<axis = 2>(x, k) y2, y3 = TopK<largest = 0>(x, k)", k=[3]),
    case("y = ArgMax<axis = 1>(x)"),
    *(
        case(f"y = Reduce{op}<keepdims = 0>(x, a)", a=[1, 3])
        for op in ["Sum", "Prod", "Max", "Min", "Mean", "L2", "LogSumExp"]
    ),
    case("y = MatMul(x, w)", w=normal(4, 6, 5)),
    case("y = MatMulInteger(x, w)", (IMAGE * 30).astype(np.int8), w=np.eye(6, 3, 1, np.int8)),
    case(
        "y = Conv<group = 2, strides = [2, 1], dilations = [1, 2], pads = [1, 0, 2, 3]>(x, w)",
        w=normal(6, 2, 3, 2),
    ),
    case('y = Conv<auto_pad = "SAME_UPPER", strides = [2, 3]>(x, w)', w=normal(3, 4, 3, 3)),
    case(
        "y = ConvTranspose<strides = [2, 3], pads = [1, 0, 1, 0], output_padding = [1, 2]>(x, w)",
        w=normal(4, 3, 3, 2),
    ),
    case("y = Softmax<axis = 1>(x) y1 = LogSoftmax(x)"),
    case("y = LayerNormalization<axis = 2>(x, w)", w=normal(7, 6)),
    case("y = RMSNormalization(x, w)", opset=23, w=normal(6)),
    case("y = InstanceNormalization(x, w, w)", w=normal(4)),
    case("y = BatchNormalization(x, w, w, w, v)", w=normal(4), v=floats(1, 2, 3, 4)),
    case(f"y = MaxPool<{POOL}, pads = [1, 0, 1, 1], dilations = [1, 2]>(x)"),
    case(f"y = MaxPool<{POOL}, ceil_mode = 1, pads = [1, 1, 0, 0]>(x)"),
    case(f'y = MaxPool<{POOL}, auto_pad = "SAME_LOWER">(x)'),
    case(f"y = AveragePool<{POOL}, dilations = [2, 1]>(x)"),
    *(
        case(f"y = AveragePool<{POOL}, pads = [1, 1, 0, 0], {how}>(x)")
        for how in [
            "ceil_mode = 1",
            "count_include_pad = 1",
            "ceil_mode = 1, count_include_pad = 1",
        ]
    ),
    case('y = Resize<mode = "linear">(x, , s)', s=floats(1, 1, 2, 1.5)),
    case("y = Attention<is_causal = 1>(x, x, x)", opset=23),
    case(
        "y, y1 = GRU<hidden_size = 2>(x, w, r)",
        normal(3, 2, 4),
        w=normal(1, 6, 4),
        r=normal(1, 6, 2),
    ),
]


@pytest.mark.parametrize(("body", "x", "opset", "weights"), CASES)
@pytest.mark.parametrize(
    ("device", "symbolic"), [("static", False), ("plain", True)], indirect=["device"]
)
def test_an_op_matches_the_reference(device, symbolic, body, x, opset, weights):
    model = model_of(body, {"x": x}, opset, symbolic, **weights)
    session = device.session(model.SerializeToString(), fallback="error")
    assert_same(session.run(None, {"x": x}), run(model, {"x": x}))
    assert device.models


@pytest.mark.parametrize("dtype", [dtype for dtype in DTYPES[1:] if dtype is not None])
def test_every_type_is_valid_or_refused(device, dtype):
    """ONNX Runtime has no kernels for some of what the checker passes."""
    x = np.arange(1, 19).reshape(1, 2, 3, 3).astype(dtype)
    unary = ["Neg", "Abs", "Relu", "ReduceSum", "ReduceProd", "ReduceMax", "ArgMax", "Transpose"]
    binary = ["Add", "Div", "Max", "Pow", "Less", "Equal", "MatMul"]
    for body in [f"y = {op}(x)" for op in unary] + [f"y = {op}(x, x)" for op in binary]:
        session = device.session(model_of(body, {"x": x}).SerializeToString(), fallback="error")
        try:
            session.run(None, {"x": x})
        except graft.Error as error:
            assert "ONNX has no" in str(error) or device.errors
        assert [error for error in device.errors if "NOT_IMPLEMENTED" not in str(error)] == []
    device.errors.clear()


@pytest.mark.slow
def test_weights_past_two_gigabytes_make_several_models(device, tmp_path):
    side = 14000
    model = model_of(
        "a = MatMul(x, w0) b = MatMul(a, w1) y = MatMul(b, w2)", {"x": normal(1, side)}
    )
    for i in range(3):
        np.lib.format.open_memmap(tmp_path / f"w{i}", "w+", np.float32, (side, side))[0, 0] = i + 2
        weight = model.graph.initializer.add(name=f"w{i}", dims=[side, side], data_type=1)
        weight.data_location = weight.EXTERNAL
        weight.external_data.add(key="location", value=f"w{i}")
        weight.external_data.add(key="offset", value="128")
    (tmp_path / "large.onnx").write_bytes(model.SerializeToString())
    session = device.session(tmp_path / "large.onnx", fallback="error")
    (y,) = session.run(None, {"x": np.ones((1, side), np.float32)})
    assert (y[0, 0], y.sum(), len(device.models)) == (24, 24, 2)
