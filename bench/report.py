"""Prints the tables for the results of one or more runs, and can plot them."""

import argparse
from pathlib import Path

from machine import Machine
from plot import svg
from results import LABELS, Result, by_suite, load, mean_ratio

Row = dict[str, str]


def verdict(result: Result) -> str:
    parts = [f"{LABELS[engine]} FAILED" for engine in result.failed]
    parts += [f"{LABELS[engine]} is WRONG" for engine in result.wrong]
    if result.fastest_peer:
        parts.append(f"{result.speed_ratio:.2f} times the speed of {LABELS[result.fastest_peer]}")
    return "; ".join(parts)


def markdown(results: list[Result]) -> str:
    limits = best_limits(results)
    parts = [conditions(results)]
    for suite, group in by_suite(results).items():
        engines = [e for e in LABELS if any(e in (*r.timings, *r.failed) for r in group)]
        rows = [latency_row(result, engines, limits) for result in group]
        if len(group) > 1:
            rows.append({"model": "geometric mean", "speed ratio": ratio(mean_ratio(group))})
        parts += [f"### {suite}", table(rows)]
    if startups := [startup_row(result) for result in results if result.startups]:
        parts += ["### start-up", table(startups)]
    parts += [
        f"Threads: {machine.threads}. FMA peak {machine.flops_per_second / 1e9:.0f} GFLOP/s, "
        f"memory reads {machine.bytes_per_second / 1e9:.1f} GB/s."
        for machine in limits.values()
    ]
    return "\n\n".join(parts)


def conditions(results: list[Result]) -> str:
    versions = dict.fromkeys(
        f"{'PyTorch' if e in ('eager', 'compile') else LABELS[e].split()[0]} {timing.version}"
        for result in results
        for e, timing in result.timings.items()
    )
    threads = sorted({int(result.options["threads"]) for result in results}, reverse=True)
    return f"{results[0].cpu}, threads: {' or '.join(map(str, threads))}. {', '.join(versions)}"


def best_limits(results: list[Result]) -> dict[int, Machine]:
    """For each count of threads, the most that any run measured. Noise only lowers a limit."""
    best: dict[int, Machine] = {}
    for new in (result.machine for result in results if result.machine):
        old = best.get(new.threads, new)
        flops = max(old.flops_per_second, new.flops_per_second)
        bandwidth = max(old.bytes_per_second, new.bytes_per_second)
        best[new.threads] = Machine(new.cpu, new.threads, flops, bandwidth)
    return best


def ratio(value: float | None) -> str:
    return f"{value:.2f}" if value else "none"


def three_digits(value: float) -> str:
    return f"{value:.{0 if value >= 100 else 1 if value >= 10 else 2}f}"


def latency_row(result: Result, engines: list[str], limits: dict[int, Machine]) -> Row:
    unit, scale = ("µs", 1e6) if result.suite == "call" else ("ms", 1e3)
    row = {"model": result.name}
    for engine in engines:
        cell = "FAILED" if engine in result.failed else ""
        if timing := result.timings.get(engine):
            cell = three_digits(timing.seconds * scale) + " WRONG" * (engine in result.wrong)
        row[LABELS[engine] + f", {unit}" * (engine == engines[0])] = cell
    row["speed ratio"] = ratio(result.speed_ratio)
    errors = {e: timing.error for e, timing in result.timings.items() if timing.error is not None}
    is_lossy = result.suite in ("quantised", "bf16")
    digits = ".1e" if is_lossy else ".0e"
    if "graft" in errors:
        row["error"] = format(errors.pop("graft"), digits)
    if errors:
        row["peers' error"] = format(max(errors.values()), digits)
    if is_lossy and result.timings:
        row["bound"] = format(result.error_bound, digits)
    if result.machine and result.work:
        least = limits[result.machine.threads].least_seconds(result.work)
        row["GFLOP"] = f"{result.work.flops / 1e9:.2f}"
        row["weights, MB"] = f"{result.work.weight_bytes / 1e6:.0f}"
        row["share of limit"] = f"{least / result.timings['graft'].seconds:.0%}"
    return row


def startup_row(result: Result) -> Row:
    cold, warm, rival = (result.startups[k] for k in ("graft_cold", "graft_warm", "onnxruntime"))
    compiled = result.startups.get("compile_cold")
    return {
        "model": result.name,
        "first result: cold, s": f"{cold.seconds:.2f}",
        "torch.compile, s": f"{compiled.seconds:.1f}" if compiled else "",
        "share of that": f"{cold.seconds / compiled.seconds:.0%}" if compiled else "",
        "warm, s": f"{warm.seconds:.2f}",
        "ORT, s": f"{rival.seconds:.2f}",
        "peak memory, MB": f"{max(cold.peak_bytes, warm.peak_bytes) / 1e6:.0f}",
        "ORT, MB": f"{rival.peak_bytes / 1e6:.0f}",
    }


def table(rows: list[Row]) -> str:
    """Columns with nothing in them are left out."""
    headings = dict.fromkeys(heading for row in [max(rows, key=len), *rows] for heading in row)
    columns = []
    for index, heading in enumerate(h for h in headings if any(row.get(h) for row in rows)):
        cells = [heading, *(row.get(heading, "") for row in rows)]
        width = max(map(len, cells))
        cells = [cell.rjust(width) if index else cell.ljust(width) for cell in cells]
        columns.append([cells[0], "-" * (width - 1) + (":" if index else "-"), *cells[1:]])
    return "\n".join(f"| {' | '.join(line)} |" for line in zip(*columns, strict=True))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("files", nargs="+", type=Path, help="from compare.py --json; a case's last result counts")
    add("--plot", type=Path, metavar="FILE", help="write the speed ratios here, as SVG")
    arguments = parser.parse_args()
    try:
        results = load(arguments.files)
        if arguments.plot:
            arguments.plot.write_text(svg(results))
    except (OSError, ValueError) as error:
        parser.error(str(error))
    print(markdown(results))


if __name__ == "__main__":
    main()
