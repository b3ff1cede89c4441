"""Fills in the tables of docs/ops.md, from the sources and the backend suite's results."""

import re
import textwrap
from collections import Counter, defaultdict

import onnx

from backend_suite import Verdict
from helpers import ROOT

PAGE = ROOT / "docs/ops.md"
FLEX = "ai.onnx.preview.FlexAttention"


def translated_ops():
    tables = [
        source.read_text().partition("Translator table[]")[2].partition("\n};")[0]
        for source in (ROOT / "src/import/onnx/ops").glob("*.cpp")
    ]
    return sorted(op for table in tables for op in re.findall(r'^    \{"([\w.]+)",', table, re.M))


def engine_ops():
    """By kind. A pointwise row, a reduction and a pool have no kind in their definition."""
    sources = "".join(source.read_text() for source in (ROOT / "src/ops").glob("*.cpp"))
    kinds = defaultdict(list)
    implied = {"pointwise": "elementwise", "reduction": "reduce", "pool": "composite"}
    definition = (
        r'define(?:_(pointwise|reduction|pool))?(?:<[\w:]+>)?\(\s*"(\w+)"(?:,\s+[\w:]*?(\w+)[,)])?'
    )
    for table, name, kind in re.findall(definition, sources):
        kinds[implied.get(table, kind)].append(name)
    return kinds


def table(*rows):
    lines = ["| " + " | ".join(map(str, row)) + " |" for row in rows]
    return "\n".join([lines[0], "|---" * len(rows[0]) + "|", *lines[1:]])


def listed(names):
    return ", ".join(f"`{name}`" for name in sorted(names))


def paragraph(names):
    return textwrap.fill(listed(names), 100)


def totals(results):
    counts = Counter(result.verdict for result in results)
    rows = [(verdict.value, counts[verdict]) for verdict in Verdict]
    return table(("on `cpu`", "cases"), *rows, ("all", len(results)))


def standard(ops, cases, results):
    tried = Counter(op for case in cases for op in case.ops)
    passed = Counter(
        op
        for case, result in zip(cases, results, strict=True)
        for op in case.ops
        if result.verdict is Verdict.PASSED
    )
    return table(
        ("op", "cases that use it", "passed"), *((op, tried[op], passed[op]) for op in ops)
    )


def rendered(cases, results):
    ours = set(translated_ops())
    schemas = {schema.name for schema in onnx.defs.get_all_schemas() if not schema.domain}
    parts = {
        "totals": totals(results),
        "missing": paragraph(schemas - ours),
        "microsoft": paragraph(op.rpartition(".")[2] for op in ours - schemas - {FLEX}),
        "engine": table(
            ("kind", "ops"), *((k, listed(v)) for k, v in sorted(engine_ops().items()))
        ),
        "standard": standard([*sorted(ours & schemas), FLEX], cases, results),
    }
    return filled(PAGE, parts)


def filled(page, parts):
    """The page, with each part between `<!-- NAME -->` and `<!-- end -->` written anew."""
    return re.sub(
        r"(<!-- (\w+) -->\n).*?(<!-- end -->)",
        lambda found: f"{found[1]}{parts[found[2]]}\n{found[3]}",
        page.read_text(),
        flags=re.S,
    )
