"""`graft.onnx_backend`, and the onnx package's backend suite on the cpu device."""

import os
import re
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import onnx
import pytest

import graft
import op_page
from backend_suite import Verdict, judge, load_cases
from graft import onnx_backend
from helpers import CLASSIFIER, ROOT, assert_close, classify, normal
from onnx_models import run_onnxruntime

CASE_COUNT = 2143


def run_graft(model, inputs):
    # The cache outlives the run, as the suite needs a few thousand kernels.
    options = {"threads": 1, "fallback": "error", "cache_dir": ROOT / "build/test-cache"}
    return onnx_backend.run_model(model, inputs, **options)


def run_other(model, inputs):
    weights = {weight.name for weight in model.graph.initializer}
    names = [port.name for port in model.graph.input if port.name not in weights]
    return run_onnxruntime(model, dict(zip(names, inputs, strict=True)))


def inverse_fourier(_, inputs):
    y = np.fft.ifft(inputs[0].astype(np.float64) @ [1, 1j], axis=1)
    return [np.stack([y.real, y.imag], -1).astype(np.float32)]


DISPUTED = {
    # Unlike the other cases, it divides by taps that overhang the padding.
    "test_averagepool_3d_dilations_large_count_include_pad_is_1_ceil_mode_is_True": run_other,
    # They expect the rounding errors of a transform in f32, where the true value is 0.
    "test_dft_inverse": inverse_fourier,
    "test_dft_inverse_opset19": inverse_fourier,
}
"""Cases whose own results are in doubt, each with the oracle that we must match instead."""


@pytest.fixture(scope="module")
def cases():
    return list(load_cases())


@pytest.fixture(scope="module")
def results(cases):
    with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
        return list(pool.map(lambda case: judge(case, run_graft, graft.Error), cases))


def those(verdict, cases, results):
    return [(c, r) for c, r in zip(cases, results, strict=True) if r.verdict is verdict]


def test_nearly_all_cases_pass(cases, results):
    assert len(cases) == CASE_COUNT
    assert len(those(Verdict.PASSED, cases, results)) >= 0.97 * CASE_COUNT


def test_no_fewer_pass_than_on_onnxruntime(cases, results):
    theirs = [judge(case, run_other, Exception) for case in cases]
    passed = [len(those(Verdict.PASSED, cases, each)) for each in (results, theirs)]
    print(f"of {len(cases)} cases, graft passes {passed[0]} and ONNX Runtime {passed[1]}")
    assert passed[0] >= passed[1] > CASE_COUNT / 2


def is_excused(case, outputs):
    if case.name in DISPUTED:
        return case.accepts(outputs, DISPUTED[case.name](case.model, case.inputs))
    # These expect NumPy's random numbers. Other tests check our distributions.
    forms = [[(y.dtype, y.shape) for y in side] for side in (outputs, case.outputs)]
    return re.match("test_(bernoulli|training_dropout)", case.name) and forms[0] == forms[1]


def test_none_is_wrong(cases, results):
    differing = those(Verdict.DIFFERS, cases, results)
    assert [case.name for case, result in differing if not is_excused(case, result.outputs)] == []


def test_a_refusal_names_each_missing_op(cases, results):
    known = set(op_page.translated_ops())
    for case, result in those(Verdict.REFUSED, cases, results):
        missing = case.ops - known
        assert missing, (case.name, result.message)
        assert all(f"{op}: node" in result.message for op in missing), result.message


def test_the_page_of_ops_is_current(cases, results):
    # A draw may match by luck, which must not change the page.
    for case, result in zip(cases, results, strict=True):
        if case.name.startswith("test_bernoulli"):
            result.verdict = Verdict.DIFFERS
    page = op_page.rendered(cases, results)
    if os.environ.get("GRAFT_TEST_UPDATE"):
        op_page.PAGE.write_text(page)
    assert op_page.PAGE.read_text() == page, "run this test again with GRAFT_TEST_UPDATE=1"


def test_inputs_go_by_name_or_in_order():
    prepared = onnx_backend.prepare(onnx.load_from_string(CLASSIFIER), "ref")
    x = normal(2, 4)
    for inputs in [x, [x], {"x": x}]:
        assert_close(prepared.run(inputs)["logits"], classify(x))
    with pytest.raises(graft.Error, match="takes 1 inputs, but gets 2"):
        prepared.run([x, x])


def test_one_node():
    node = onnx.helper.make_node("Clip", ["x"], ["y"], max=0.5)
    (y,) = onnx_backend.run_node(node, [normal(5)], opset_version=6)
    assert_close(y, np.minimum(normal(5), 0.5))


def test_devices():
    assert onnx_backend.supports_device("CPU")
    assert not onnx_backend.supports_device("ABACUS")
