"""Sound inputs for the fuzzers to start from, in the forms that tests/fuzz/readers.cpp takes."""

import io
import json
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
from onnx import numpy_helper

import graft
from akg_kernels import Kernel
from backend_suite import load_cases
from helpers import CLASSIFIER, GRAFT, ROOT, ascend_files, normal, onnx_bytes
from paddle_files import STORED
from small_zoo import SMALL_ZOO
from trainable import mlp, train

SEPARATOR = b"\n--next file--\n"
BRANCHING = onnx_bytes(
    """g (float[n] x) => (int64[1, m] y) {
        s = ReduceSum<keepdims = 0>(x)
        c = Cast<to = 9>(s)
        z = If(c) <then_branch = a () => (float[n] p) { p = Neg(x) },
                   else_branch = b () => (float[n] q) { q = Exp(x) }>
        y = NonZero(z)
    }"""
)


def contents(files):
    return [file.read_bytes() for file in files]


def onnx(_):
    yield from (make()[0] for make in SMALL_ZOO)
    for case in load_cases():
        # A translation stops at a shape or an axis that is an input.
        graph = case.model.graph
        for port, x in list(zip(graph.input, case.inputs, strict=False))[1:]:
            if not any(port.name == known.name for known in graph.initializer):
                graph.initializer.append(numpy_helper.from_array(x, port.name))
                graph.input.remove(port)
        yield case.model.SerializeToString()


def paddle(folder):
    folders = list(STORED.values())
    for version in STORED:
        if (python := ROOT / f".venv-paddle{version}/bin/python").exists():
            script, saved = ROOT / "tests/paddle/save.py", folder / str(version)
            subprocess.run([python, script, saved, "op_cases"], check=True, capture_output=True)
            folders += saved.iterdir()
    for each in folders:
        for program in [*each.glob("model.json"), *each.glob("model.pdmodel")]:
            yield SEPARATOR.join(contents([program, *each.glob("model.pdiparams")]))


def akg(_):
    k = Kernel()
    k.ReduceSum(k.Add(k.input([2, 3]), k.constant(1.0)), axis=[1], keep_dims=True)
    for file in (ROOT.parent / "shared/data/akg-info").glob("*/*.info"):
        yield json.dumps(json.loads(file.read_text()), separators=",:").encode()
    yield json.dumps(k.info()).encode()


def arrays(_):
    x = normal(2, 3)
    for array in (x, x.T, x.astype(">f8"), x > 0, x.astype(np.complex64), np.int64(3)):
        for save in (np.save, np.savez, np.savez_compressed):
            save(file := io.BytesIO(), array)
            yield file.getvalue()


def safetensors(_):
    return contents((ROOT / "tests/data/checkpoint-1").glob("*.safetensors"))


def compiled(folder):
    for model in (CLASSIFIER, BRANCHING, mlp(), *(make()[0] for make in SMALL_ZOO)):
        (folder / "m.onnx").write_bytes(model)
        command = [GRAFT, "compile", "m.onnx", "--device", "ref", "-o", "m.graft"]
        subprocess.run(command, cwd=folder, check=True, capture_output=True)
        file = (folder / "m.graft").read_bytes()
        table = int.from_bytes(file[-24:-16], "little")
        yield file[64:table] + SEPARATOR + file[table:-24]
    yield file


def checkpoint(folder):
    (folder / "m.onnx").write_bytes(mlp())
    trainer = graft.Trainer(folder / "m.onnx", device="ref")
    train(trainer, 1)
    trainer.save(folder / "whole")
    script = """import graft, trainable
t = graft.Trainer("m.onnx", device="ref", strategy=graft.Strategy(data=2, sharding=1))
trainable.train(t, 1)
t.save("sharded")"""
    here = f"import sys; sys.path.append({str(Path(__file__).parent)!r})\n"
    command = [GRAFT, "launch", "-n", "2", "--", sys.executable, "-c", here + script]
    subprocess.run(command, cwd=folder, check=True)
    for each in (folder / "whole", folder / "sharded", ROOT / "tests/data/checkpoint-1"):
        tensors = sorted(each.glob("*.safetensors"), key=lambda file: len(file.name))
        yield SEPARATOR.join(contents([each / "manifest.json", *tensors]))


def rank_table(_):
    devices = [{"device_id": str(i), "rank_id": str(i)} for i in range(2)]
    server = {"server_id": "127.0.0.1", "device": devices}
    table = {"version": "1.0", "status": "completed", "server_count": "1", "server_list": [server]}
    return [json.dumps(table).encode(), *contents(ascend_files("rank-table"))]


def options(_):
    for letter, kind in (
        (b"a", "aipp"),
        (b"d", "customize-dtypes"),
        (b"m", "mixlist"),
        (b"s", "fusion-switch"),
    ):
        yield from (letter + file for file in contents(ascend_files(kind)))
    for flags, key in (([], "default"), (["--ascend"], "maps_to")):
        for option in json.loads(subprocess.check_output([GRAFT, "options", "--json", *flags])):
            yield b"c" + json.dumps({option["name"]: option[key] and "1"}).encode()
    config = {
        "precision_ops": ["Add=deny", "/head/Gemm=fp32"],
        "preprocess": "format=nv12,size=640x480,crop=0:0:224:224,mean=124:116:104,pad=1:1:2:2",
        "dump_steps": "0,3-5",
        "memory_limit": "1.5 GiB",
        "switches": "winograd=off",
    }
    yield b"c" + json.dumps(config).encode()


READERS = {
    make.__name__: make
    for make in (onnx, paddle, akg, arrays, safetensors, compiled, checkpoint, rank_table, options)
}


def write_seeds(reader, corpus):
    with tempfile.TemporaryDirectory() as folder:
        seeds = list(READERS[reader](Path(folder)))
    corpus.mkdir(parents=True, exist_ok=True)
    for number, seed in enumerate(seeds):
        (corpus / f"seed-{number}").write_bytes(seed)
