"""`graft conform` passes correct devices, and points at the fault of a broken one."""

import json
import re
import shlex

import pytest

from scaffolds import new_plugin


@pytest.fixture
def conform(cli):
    def run(device, *arguments, status=0):
        result = cli("conform", "--json", "--device", device, *arguments, status=status)
        report = json.loads(result.stdout)
        for kind in ("passed", "failed", "unsupported"):
            assert report[kind] == len(cases(report, kind))
        return report

    return run


def cases(report, result):
    return {case["name"]: case for case in report["cases"] if case["result"] == result}


def test_a_correct_library_passes_and_learns_what_to_do_next(conform, faulty):
    report = conform(faulty)
    ops = {name.split("/")[1] for name in cases(report, "passed") if name.startswith("library/")}
    assert ops == {"add", "neg", "gather.rows", "kernel-streams", "kernel-threads", "kernel-leak"}
    refused = cases(report, "unsupported")
    assert [name for name in refused if not name.startswith(("library/", "collectives/"))] == [
        "memory/dlpack"
    ]
    assert refused["library/add/f16/varying/hard"]["detail"] == "add: no such kernel"

    gaps = {gap["op"]: gap for gap in report["next"]}
    assert set(list(gaps)[:2]) == {"conv", "matmul"}
    assert gaps["conv"]["cnn"] > 0.5 and gaps["conv"]["transformer"] == 0
    assert gaps["relu"]["parts"] == ["less", "select"]
    assert list(gaps)[-1] == "gather" and gaps["gather"]["types"] == ["f16"]


ADD = "library/add/f32/varying/"


@pytest.mark.parametrize(
    ("fault", "among", "failed", "words"),
    [
        ("wrong_kernel", ADD, ADD + "ordinary", r"1 of the 2309 elements .* worst is at \[100\]"),
        ("inexact", ADD, ADD + "ordinary", "rounding allows"),
        ("skipped_tail", ADD, ADD + "ordinary", r"(?s)at \[2308\].*never have been written"),
        ("flush", ADD, ADD + "hard", r"ref: +\S+e-(3[89]|4\d).*\n +device: +-?0$"),
        ("unsigned_zero", "neg/f32", "library/neg/f32/varying/hard", r"ref: +-0\n +device: +0$"),
        ("overrun", ADD, ADD + "ordinary", r"past the end of output 0 \(f32\[2309\]\), by 4 bytes"),
        ("scratch_overrun", ADD, ADD + "ordinary", "past the end of the scratch memory, by 1"),
        ("changed_input", ADD, ADD + "ordinary", "changed input 1"),
        ("failed_compilation", ADD, ADD + "ordinary", "(?s)`prepare` failed.*has no adder"),
        ("leaked_workspace", ADD, ADD + "ordinary", "each launch leaks about 48 bytes"),
        ("silent_index", "rows/f32", "library/gather.rows/f32/varying/bad-index", r"\[0,0,0\]"),
        ("no_negative_index", "rows/f32", "library/gather.rows/f32/varying/hard", r"\] = -\d"),
        ("ignored_event", "streams/", "streams/stream-waits", "ignored the event"),
        ("hasty_poll", "streams/host", "streams/host-polls", "`has_passed` said yes"),
        ("hasty_wait", "streams/host-waits", "streams/host-waits", "`wait` with a null stream"),
        ("ignored_stream", "kernel-", "library/kernel-streams", "before its inputs were there"),
        ("misaligned_pin", "pinned", "streams/pinned-memory", "not aligned to 64"),
        ("leak", "memory/", "memory/leak", "`free` of 100 bytes leaks about 100 bytes of device"),
        ("uncounted_leak", "memory/leak", "memory/leak", "of the process's heap"),
        ("leaked_event", "streams/leak", "streams/leak", "two events leaks"),
        ("leaked_kernel", "kernel-", "library/kernel-leak", "`prepare` and `release` leaks"),
        ("leaked_device", "memory/", "memory/opened-twice", "`open` and `close` leaks"),
        ("overlap", "memory/o", "memory/overlap", "allocations overlap"),
        ("ignored_offset", "memory/", "memory/offsets", "to the offset 64"),
        ("wrong_status", "memory/o", "memory/out-of-memory", "not as GRAFT_OUT_OF_MEMORY"),
    ],
)
def test_the_report_points_at_the_fault(conform, faulty, fault, among, failed, words):
    report = conform(faulty, "--set", f"faulty.fault={fault}", "--filter", among, status=1)
    name, case = next(iter(cases(report, "failed").items()))
    assert name == failed
    assert re.search(words, case["detail"].split("\nit printed:")[0])
    assert not case["saturates"]


@pytest.mark.parametrize(
    ("fault", "words"),
    [
        ("crash", r"(?s)crashed \(Aborted\) while running the kernel.*the adder is on fire"),
        ("hang", "hung while running the kernel|did not end within the timeout of 3 s"),
    ],
)
def test_a_crash_or_hang_fails_only_its_own_case(conform, faulty, fault, words):
    options = ["--set", f"faulty.fault={fault}", "--set", "timeout=3", "--threads", 1]
    report = conform(faulty, *options, "--filter", "f32/varying/ordinary", status=1)
    ((name, case),) = cases(report, "failed").items()
    assert name == ADD + "ordinary"
    assert re.search(words, case["detail"])
    assert "library/gather.rows/f32/varying/ordinary" in cases(report, "passed")


def test_a_failure_shows_its_numbers_and_can_be_rerun(cli, faulty):
    arguments = ["--device", faulty, "--set", "faulty.fault=wrong_kernel", "--filter", "/add/"]
    text = cli("conform", *arguments, status=1).stdout
    numbers = (
        r"input 0: +\[100\] = (\S+)\s+input 1: +\[100\] = (\S+)\s+ref: +(\S+).*\s+device: +(\S+)"
    )
    a, b, expected, actual = map(float, re.search(numbers, text).groups())
    assert (expected, actual) == pytest.approx((a + b, a - b), abs=1e-6)

    program, *words = shlex.split(re.search("rerun: (.*)", text)[1])
    again = cli(*words, status=1)
    assert program == "graft" and "failed 1 of 1 cases" in again.stderr
    assert re.search(numbers, again.stdout)[0] in text


def test_saturation_is_named(cli, faulty):
    arguments = ["--device", faulty, "--set", "faulty.fault=saturate", "--filter", ADD]
    text = cli("conform", *arguments, status=1).stdout
    assert "This device saturates on overflow. In 1 of the failed cases" in text


def test_bad_usage(cli, faulty):
    assert (
        "no case for 'ref' has 'x/y'"
        in cli(*["conform", "--device", "ref", "--filter", "x/y"], status=2).stderr
    )
    assert "did you mean 'cpu'" in cli("conform", "--device", "cpv", status=2).stderr
    assert "'cpu.isa'" in cli("conform", "--set", "cpu.iza=avx2", status=2).stderr
    broken = cli("conform", "--device", faulty, "--set", "faulty.fault=crash_on_open", status=1)
    assert "crashed (Aborted) while opening the device" in broken.stderr


def test_ref_passes_and_takes_no_composite(conform):
    report = conform("ref", "--filter", "/f32/varying/")
    assert report["passed"] > 150
    assert "reference/softmax/f32/varying/ordinary" in cases(report, "unsupported")


@pytest.fixture(scope="module", params=["cpu", "simnpu", "generated", "library", "graph"])
def device(request, tmp_path_factory):
    """Each that comes with graft, and the scaffold of each kind."""
    if request.param in ("cpu", "simnpu"):
        return request.param
    return new_plugin(tmp_path_factory.mktemp(request.param) / "chip", request.param)


@pytest.mark.parametrize("among", ["memory/", "/kernel-", "/matmul.weights/f"])
def test_a_sample_of_each_device(conform, device, among):
    assert conform(device, "--filter", among)["passed"] > 0


def test_the_streams_of_simnpu(conform):
    report = conform("simnpu", "--filter", "streams")
    assert report["passed"] == len(report["cases"]) > 10


def test_a_saturating_simnpu_is_told_so(conform):
    arguments = ["--set", "simnpu.overflow=saturate", "--filter", "/mul/f16/varying/"]
    failed = cases(conform("simnpu", *arguments, status=1), "failed")
    assert all(name.endswith("/hard") and case["saturates"] for name, case in failed.items())


@pytest.mark.slow
def test_all_of_each_device(conform, device, request):
    has_few_kernels = request.node.callspec.params["device"] in ("library", "graph")
    assert conform(device)["passed"] >= (20 if has_few_kernels else 200)


@pytest.mark.slow
def test_all_of_ref(conform):
    assert conform("ref")["passed"] >= 200
