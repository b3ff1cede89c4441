"""Compares graft with its peers: outputs, latency, time to the first result and peak memory.

Exits with 1 if any engine fails on a model, or gives outputs that are wrong.
"""

import argparse
import os
import sys
from dataclasses import replace
from pathlib import Path

from cases import PEERS, SUITES, Case, find_cases
from measure import Settings, measure
from report import markdown, verdict
from results import Result, save
from worker import PEER_PACKAGES, is_installed

ROOT = Path(__file__).resolve().parents[1]


def positive(text: str) -> int:
    if int(text) < 1:
        raise ValueError(text)
    return int(text)


def assignment(text: str) -> tuple[str, str]:
    name, value = text.split("=", 1)
    return name, value


def peer_list(text: str) -> list[str]:
    if not set(text.split(",")) <= set(PEERS):
        raise argparse.ArgumentTypeError(f"'{text}' is not a list of some of {','.join(PEERS)}")
    return text.split(",")


def make_parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("names", nargs="*", metavar="NAME", help=f"cases, or suites: {', '.join(SUITES[:-1])}")
    add("--models", type=Path, default=Path("build/models"), help="has NAME.onnx and NAME.in.npz")
    add("--peers", type=peer_list, default=PEERS, help=f"some of {','.join(PEERS)} (default: all)")
    add("--threads", type=positive, default=len(os.sched_getaffinity(0)), help="for every engine")
    add("--rounds", type=positive, default=9, help="turns for each engine (default: 9)")
    add("--set", type=assignment, action="append", default=[], help="OPTION=VALUE, for graft")
    add("--no-load", action="store_true", help="skip first results and peak memory")
    add("--no-limits", action="store_true", help="skip the machine's limits")
    add("--json", type=Path, metavar="FILE", help="write the results here, after each case")
    add(
        "--peer-python",
        type=Path,
        default=ROOT / ".venv-export/bin/python",
        metavar="FILE",
        help="the Python that has OpenVINO and PyTorch",
    )
    add(
        "--inductor-cache",
        type=Path,
        default=ROOT / "build/inductor",
        metavar="DIR",
        help="keeps torch.compile's code, and the time that it first took",
    )
    return parser


def choose_cases(arguments: argparse.Namespace) -> list[Case]:
    folder, names = arguments.models, arguments.names
    cases = find_cases(folder)
    if not cases:
        raise ValueError(
            f"'{folder}' has no NAME.onnx with a NAME.in.npz; `make bench` exports some"
        )
    known = dict.fromkeys([case.suite for case in cases] + [case.name for case in cases])
    if unknown := [name for name in names if name not in known]:
        raise ValueError(f"'{folder}' has no '{unknown[0]}'; it has {', '.join(known)}")
    allowed = {*arguments.peers, "graft_fp32"}
    chosen = []
    for case in cases:
        if names and case.name not in names and case.suite not in names:
            continue
        if peers := tuple(peer for peer in case.peers if peer.removesuffix("_bf16") in allowed):
            chosen.append(replace(case, peers=peers))
        else:
            print(f"{case.name}: skipped, as --peers has none of its peers", file=sys.stderr)
    return chosen


def check_setup(cases: list[Case], arguments: argparse.Namespace) -> None:
    """Finds what would otherwise go wrong minutes into the run."""
    if arguments.json and not os.access(arguments.json.parent, os.W_OK):
        raise ValueError(f"cannot write '{arguments.json}': check that its folder exists")
    for package in {PEER_PACKAGES[p] for case in cases for p in case.peers if p in PEER_PACKAGES}:
        if not is_installed(package, arguments.peer_python):
            raise ValueError(
                f"'{arguments.peer_python}' has no {package}; `make bench` installs it, "
                "and --peers onnxruntime does without"
            )


def main() -> int:
    parser = make_parser()
    arguments = parser.parse_intermixed_args()
    try:
        cases = choose_cases(arguments)
        check_setup(cases, arguments)
    except ValueError as error:
        parser.error(str(error))
    settings = Settings(
        folder=arguments.models,
        options={"threads": str(arguments.threads)} | dict(arguments.set),
        rounds=arguments.rounds,
        peer_python=arguments.peer_python,
        inductor_cache=arguments.inductor_cache,
        startups=not arguments.no_load,
        limits=not arguments.no_limits,
    )

    results: list[Result] = []
    for case in cases:
        print(f"{case.name}: ", end="", file=sys.stderr, flush=True)
        results.append(measure(case, settings))
        print(verdict(results[-1]), file=sys.stderr)
        if arguments.json:
            save(results, arguments.json)
    if not results:
        return 1
    print(markdown(results))
    return 1 if any(result.failed or result.wrong for result in results) else 0


if __name__ == "__main__":
    sys.exit(main())
