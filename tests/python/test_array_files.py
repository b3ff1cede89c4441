"""The command reads .npy and .npz files however NumPy writes them, and refuses broken ones."""

import io
import zipfile

import ml_dtypes
import numpy as np
import pytest

from helpers import ONNX_TYPES, identity_graph, normal

X = normal(2, 3, 5)


def npy(array, version=None):
    file = io.BytesIO()
    np.lib.format.write_array(file, array, version)
    return file.getvalue()


def npz(array, save=np.savez):
    file = io.BytesIO()
    save(file, x=array)
    return file.getvalue()


def zipped(members):
    file = io.BytesIO()
    with zipfile.ZipFile(file, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in members.items():
            with archive.open(name, "w", force_zip64=True) as member:
                member.write(content)
    return file.getvalue()


def with_header(header, elements=b""):
    return b"\x93NUMPY\x01\x00" + len(header).to_bytes(2, "little") + header.encode() + elements


def with_shape(shape, elements=b""):
    return with_header(f"{{'descr': '<f4', 'fortran_order': False, 'shape': {shape}}}", elements)


GOOD = {
    "version 1": (npy(X, (1, 0)), X),
    "version 2": (npy(X, (2, 0)), X),
    "version 3": (npy(X, (3, 0)), X),
    "python 2": (with_shape("(2L, 3L, 5L)", X.tobytes()), X),
    "big-endian": (npy(X.astype(">f4")), X),
    "fortran": (npy(np.asfortranarray(X)), X),
    "fortran, big-endian": (npz(np.asfortranarray(X.astype(">f4"))), X),
    "compressed": (npz(X, np.savez_compressed), X),
    "zip64, by hand": (zipped({"__MACOSX/._x.npy": b"?", "x.npy": npy(X)}), X),
    "scalar": (npz(X[0, 0, 0]), X[0, 0, 0]),
    "vector": (npz(X[0, 0]), X[0, 0]),
    "empty": (npz(X[:, :0]), X[:, :0]),
    **{name: (npz((X * X).astype(name)), (X * X).astype(name)) for name in ONNX_TYPES},
}

BAD = {
    "no bytes": (b"", "not a NumPy array"),
    "text": (b"1,2,3\n4,5,6\n", "not a NumPy array"),
    "objects": (npy(np.array([{}])), "Python objects"),
    "strings": (npy(np.array(["a"])), "<U1"),
    "complex": (npz(np.array([1j])), "<c16"),
    "records": (npy(np.zeros(2, "f4,i4")), "named fields"),
    "future version": (b"\x93NUMPY\x04\x00" + npy(X)[8:], "versions 1 to 3"),
    "cut in the header": (npy(X)[:40], "truncated"),
    "cut in the elements": (npy(X)[:-1], "truncated"),
    "two arrays": (npy(X) + npy(X), "too long"),
    "missing key": (with_header("{'descr': '<f4'}"), "header is damaged"),
    "unclosed string": (with_header("{'descr"), "header is damaged"),
    "huge header": (b"\x93NUMPY\x02\x00\xff\xff\xff\xff", "header is damaged"),
    "negative size": (with_shape("(-1,)"), "negative"),
    "absurd size": (with_shape(f"({10**13},)"), "truncated"),
    "absurd size, zipped": (zipped({"x.npy": with_shape(f"({10**13},)")}), "truncated"),
    "overflowing sizes": (with_shape(f"({2**40}, {2**40})"), "too large"),
    "cut archive": (npz(X)[:-30], "truncated"),
    "flipped bit": (npz(X).replace(X.tobytes(), (-X).tobytes()), "CRC"),
    "unnamed array": (zipped({"arr_0.npy": npy(X)}), "no input 'arr_0'"),
}


@pytest.mark.parametrize("case", GOOD)
def test_round_trip(cli, write_model, tmp_path, case):
    content, expected = GOOD[case]
    (tmp_path / "array").write_bytes(content)
    model = write_model(identity_graph(ONNX_TYPES[expected.dtype.name], expected.ndim))
    cli("run", model, "--device", "ref", "-i", "array", "-o", "out.npz")
    np.testing.assert_array_equal(np.load(tmp_path / "out.npz")["y"], expected, strict=True)


def test_bfloat16_is_read_from_ml_dtypes_and_written_as_float32(cli, write_model, tmp_path):
    x = X.astype(ml_dtypes.bfloat16)
    np.save(tmp_path / "x.npy", x)
    cli("run", write_model(identity_graph("bfloat16", 3)), "-i", "x.npy", "-o", "y.npy")
    np.testing.assert_array_equal(np.load(tmp_path / "y.npy"), x.astype(np.float32), strict=True)


def test_pipes(cli, write_model):
    model = write_model(identity_graph("float", 3))
    result = cli("run", model, "-i", "/dev/stdin", "-o", "/dev/stdout", input=npz(X), errors=None)
    np.testing.assert_array_equal(np.load(io.BytesIO(result.stdout))["y"], X)


@pytest.mark.parametrize("case", BAD)
def test_refused(cli, write_model, tmp_path, case):
    content, cause = BAD[case]
    (tmp_path / "given").write_bytes(content)
    said = cli("run", write_model(identity_graph("float", 3)), "-i", "given", status=2).stderr
    assert "given" in said and cause in said, said
