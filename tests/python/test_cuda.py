"""The cuda device, against a double of NVIDIA's libraries; and its kernels under the real NVRTC.

The double has to be on the library path from the start, so each test runs in a new process.
"""

import json
import os
import subprocess
from collections import Counter
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import graft
import nvrtc
from cases import ZOO
from gpus import check_small_model, check_zoo_model, conformance, tokens_from
from helpers import CLASSIFIER, ROOT, assert_close, classify, normal, onnx_bytes
from jobs import on_ranks
from language_models import write_llama
from small_zoo import cnn, encoder

needs_toolkit = pytest.mark.skipif(not nvrtc.TOOLKIT.exists(), reason="there is no CUDA toolkit")
GENERATED = {"device": "cuda", "provider": "generated"}


class Double:
    def __init__(self, folder):
        self.folder = folder
        self.variables = {
            "LD_LIBRARY_PATH": str(ROOT / "build/lib/nvidia"),
            "PYTHONPATH": f"{ROOT}/bench:{ROOT}/examples",
            "DOUBLE_CALLS": str(folder / "calls"),
            "DOUBLE_SOURCES": str(folder),
            "GRAFT_CACHE_DIR": str(folder / "cache"),
        }
        self.environment = os.environ | self.variables

    def __call__(self, function, *arguments):
        (result,) = on_ranks(1, function, *arguments, **self.variables)
        return result

    def calls(self):
        return Counter((self.folder / "calls").read_text().splitlines())

    def check_kernels(self):
        """Gives their PTX. Those with tiles, of products and attention, must not spill."""

        def check(job):
            path, architecture = job
            ptx, spilled = nvrtc.compiled(source := path.read_text(), architecture)
            assert spilled == 0 or "EACH_TOTAL" not in source, path
            return ptx

        jobs = [(path, sm) for path in self.folder.glob("*.cu") for sm in (80, 90)]
        assert jobs
        with ThreadPoolExecutor(os.cpu_count()) as pool:
            return list(pool.map(check, jobs))


@pytest.fixture
def double(tmp_path):
    return Double(tmp_path)


def test_the_list_gives_the_architecture_or_what_is_missing(cli, double):
    def entry(**how):
        listing = json.loads(cli("devices", "--json", **how).stdout)
        return next(device for device in listing if device["name"] == "cuda")

    assert "sm_80" in entry(env=double.environment)["description"]
    if not os.path.exists("/proc/driver/nvidia"):
        assert "there is no NVIDIA driver" in entry()["problem"]


@pytest.mark.parametrize("part", ["memory/", "streams/", "cublas/matmul/", "collectives/"])
def test_the_host_side_conforms(double, part):
    cases = conformance("cuda", "--filter", part, env=double.environment)
    assert len(cases["passed"]) >= 9
    assert [name for name in cases["unsupported"] if "/f32" in name or name.count("/") == 1] == []


@pytest.mark.parametrize("graphs", ["on", "off"])
def test_launches_that_repeat_are_replayed(double, graphs):
    options = {"device": "cuda", "provider": "library", "cuda.graphs": graphs}
    report = double(check_small_model, encoder, options)
    assert {step["provider"] for step in report["steps"]} == {"generated", "cublas"}
    assert (double.calls()["cuGraphLaunch"] > 0) == (graphs == "on")


def providers_of_products(precision):
    session = graft.Session(CLASSIFIER, device="cuda", precision=precision)
    session.run(None, {"x": normal(5, 4)})
    return {step["provider"] for step in session.explain()["steps"] if "matmul" in step["ops"]}


def test_cublas_takes_only_the_products_of_halves(double):
    assert double(providers_of_products, "keep") == {"generated"}
    assert double(providers_of_products, "mixed_fp16") == {"cublas"}


@needs_toolkit
def test_a_model_is_compiled_without_a_driver(cli, classifier, tmp_path):
    cli("compile", classifier, "--target=cuda:sm_90", "--set=fallback=error", "-o", "out.graft")
    assert b"sm_90" in (tmp_path / "out.graft").read_bytes()


@pytest.mark.parametrize("chip", ["sm_80junk", "sm_-1", "sm_90a"])
def test_a_target_is_named_exactly(cli, classifier, double, chip):
    command = ["compile", classifier, f"--target=cuda:{chip}", "-o", "out.graft"]
    assert "named like sm_80" in cli(*command, status=2, env=double.environment).stderr


def test_a_compiled_model_runs_only_on_its_architecture(cli, classifier, double, tmp_path):
    def run(target, status):
        cli("compile", classifier, f"--target={target}", "-o", "out.graft", env=double.environment)
        np.save(tmp_path / "x.npy", normal(3, 4))
        return cli("run", "out.graft", "-ix.npy", "-oy.npy", status=status, env=double.environment)

    assert "need sm_75" in run("cuda:sm_75", 2).stderr
    run("cuda:sm_80", 0)
    assert_close(np.load(tmp_path / "y.npy"), classify(normal(3, 4)))


def fallbacks_with(option):
    x = normal(5, 4)
    session = graft.Session(
        CLASSIFIER, fallback="allow", **GENERATED, **{"cuda.compiler_option": option}
    )
    assert_close(session.run(None, {"x": x})[0], classify(x))
    return [fallback["reason"] for fallback in session.explain()["fallbacks"]]


def test_a_build_error_shows_the_log_and_falls_back(double):
    reasons = double(fallbacks_with, "-Dgk_least=no_such+name")
    assert reasons and all("NVRTC failed" in r and "no_such" in r for r in reasons)


def through_dlpack():
    x = graft.tensor(normal(3, 5), device="cuda")
    assert x.__dlpack_device__() == (2, 0)
    return (graft.from_dlpack(x, "cuda") * 2).numpy()


def test_tensors_cross_by_dlpack(double):
    np.testing.assert_array_equal(double(through_dlpack), normal(3, 5) * 2)


def sum_of_ranks():
    rank = graft.distributed.rank()
    x = graft.tensor(normal(7, seed=rank), device=f"cuda:{rank}")
    return graft.distributed.all_reduce(x).numpy()


@pytest.mark.parametrize("carrier", ["nccl", "host"])
def test_collectives_go_where_they_are_told(double, carrier):
    for total in on_ranks(2, sum_of_ranks, GRAFT_CUDA_COLLECTIVES=carrier, **double.variables):
        assert_close(total, normal(7, seed=0) + normal(7, seed=1))
    assert (double.calls()["ncclSend"] > 0) == (carrier == "nccl")


@needs_toolkit
def test_the_prototypes_are_those_of_the_toolkit(tmp_path):
    (tmp_path / "check.cpp").write_text(
        """
        #include <cublasLt.h>
        #include <cuda.h>
        #include <nccl.h>
        #include <nvrtc.h>
        #include <type_traits>
        #include "api.h"
        using graft::cuda::Address, graft::cuda::Handle, graft::cuda::UniqueId;

        template <class A, class B> constexpr bool alike() {
          using Pointee = std::remove_pointer_t<A>;
          if constexpr (!std::is_pointer_v<A> || !std::is_pointer_v<B>)
            return sizeof(A) == sizeof(B) && std::is_pointer_v<A> == std::is_pointer_v<B>;
          else if constexpr (std::is_void_v<Pointee>) return true;
          else return alike<Pointee, std::remove_pointer_t<B>>();
        }
        template <class R, class... A, class... B> constexpr bool same(int (*)(A...), R (*)(B...)) {
          return sizeof(R) == sizeof(int) && (alike<A, B>() && ...);
        }
        #define CALL(name, ...) static_assert(same((int (*)(__VA_ARGS__)) nullptr, &::name), #name);
        GRAFT_DRIVER_CALLS(CALL) GRAFT_NVRTC_CALLS(CALL)
        GRAFT_CUBLAS_CALLS(CALL) GRAFT_NCCL_CALLS(CALL)
        #define CONSTANT(name, value) static_assert(::name == value, #name);
        GRAFT_CONSTANTS(CONSTANT)
        """
    )
    folders = [f"-I{nvrtc.TOOLKIT}/include", f"-I{ROOT}/devices/cuda"]
    subprocess.check_call(["c++", "-std=c++20", "-fsyntax-only", *folders, tmp_path / "check.cpp"])


@needs_toolkit
def test_a_small_model_compiles_to_vector_loads(double):
    double(check_small_model, cnn, GENERATED)
    assert any("ld.global.nc.v4" in ptx and "st.global.v4" in ptx for ptx in double.check_kernels())


def transpose_nothing():
    model = onnx_bytes(
        """wide (uint8[n,4,800000000] x) => (uint8[n,800000000,4] y) {
            y = Transpose<perm = [0, 2, 1]>(x)
        }"""
    )
    graft.Session(model, **GENERATED).run(None, {"x": np.zeros((0, 4, 800_000_000), np.uint8)})


@needs_toolkit
def test_a_lane_may_lie_over_two_gigabytes_away(double):
    double(transpose_nothing)
    assert all("2400000000" in ptx for ptx in double.check_kernels())


@pytest.mark.slow
def test_it_generates_the_tokens_of_the_cpu(double):
    folder = write_llama(double.folder / "llama")
    assert double(tokens_from, folder, {"device": "cuda"}) == tokens_from(folder, {})


@pytest.mark.slow
@needs_toolkit
def test_all_of_conform(double):
    assert len(conformance("cuda", env=double.environment)["passed"]) > 500
    double.check_kernels()


@pytest.mark.slow
@needs_toolkit
@pytest.mark.parametrize("name", ZOO)
def test_benchmark_model(double, name):
    double(check_zoo_model, name, GENERATED)
    double.check_kernels()
