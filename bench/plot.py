"""The speed ratios as an SVG chart: bars from 1, on a scale where half is as far as double."""

import math
from html import escape

from results import LABELS, Result, by_suite, mean_ratio

WIDTH, ROW = 720, 17
LEFT, RIGHT = 215, 555
"""The ends of the scale. Names go before it, and peers after."""

# The page's theme is unknown. These have a contrast of 4 or more on both white and near black.
INK, WIN, LOSS = "#777e87", "#2f7fd6", "#d2560f"

TICKS = (1 / 16, 0.125, 0.25, 0.5, 0.67, 0.8, 1, 1.25, 1.5, 2, 4, 8, 16)
NEAREST_TICKS = 28


class Scale:
    def __init__(self, ratios: list[float]) -> None:
        self.low, self.high = min(0.8, *ratios), max(1.25, *ratios)

    def x(self, ratio: float) -> int:
        share = math.log(ratio / self.low) / math.log(self.high / self.low)
        return round(LEFT + (RIGHT - LEFT) * share)

    def ticks(self) -> list[float]:
        """From 1 outwards, each that has room for its label."""
        kept: list[float] = []
        for tick in sorted(TICKS, key=lambda tick: abs(math.log(tick))):
            has_room = all(abs(self.x(tick) - self.x(other)) >= NEAREST_TICKS for other in kept)
            if has_room and self.low <= tick <= self.high:
                kept.append(tick)
        return kept


def text(x: int, y: int, words: str, style: str = "") -> str:
    return f'<text x="{x}" y="{y}"{f" class={style!r}" if style else ""}>{escape(words)}</text>'


def bar(result: Result, scale: Scale, y: int) -> list[str]:
    faults = [f"{LABELS[engine]} failed" for engine in result.failed]
    faults += [f"{LABELS[engine]} wrong" for engine in result.wrong]
    peer = LABELS[result.fastest_peer] if result.fastest_peer else ""
    parts = [
        text(12, y, result.name),
        text(WIDTH - 4, y, ", ".join(faults) or peer, "end loss" if faults else "end"),
    ]
    if ratio := result.speed_ratio:
        start, end = sorted([scale.x(1), scale.x(ratio)])
        kind = "win" if ratio >= 1 else "loss"
        parts += [
            f'<rect x="{start}" y="{y - 10}" width="{end - start}" height="12" class="{kind}"/>',
            text(end + 4, y, f"{ratio:.2f}", kind)
            if ratio >= 1
            else text(start - 4, y, f"{ratio:.2f}", f"{kind} end"),
        ]
    return parts


def svg(results: list[Result]) -> str:
    scale = Scale([result.speed_ratio or 1 for result in results])
    parts = [
        text(scale.x(1) - 6, 14, "← slower", "loss end bold"),
        text(scale.x(1) + 6, 14, "graft is faster →", "win bold"),
        text(WIDTH - 4, 14, "fastest peer", "end bold"),
    ]
    y = 14
    for suite, group in by_suite(results).items():
        y += ROW + 6
        mean = mean_ratio(group) if len(group) > 1 else None
        parts.append(text(4, y, f"{suite}: geometric mean {mean:.2f}" if mean else suite, "bold"))
        for result in group:
            y += ROW
            parts += bar(result, scale, y)
    grid = []
    for tick in scale.ticks():
        x, opacity = scale.x(tick), 1 if tick == 1 else 0.25
        grid.append(f'<path d="M{x} 22V{y + 8}" stroke="{INK}" opacity="{opacity}"/>')
        grid.append(text(x, y + 22, f"{tick:.3g}", "middle"))
    caption = f"The fastest peer's time over graft's. {results[0].cpu}"
    parts.append(text(WIDTH // 2, y + 42, caption, "middle"))
    body = "\n".join(grid + parts)
    return f"""\
<svg xmlns="http://www.w3.org/2000/svg" width="{WIDTH}" viewBox="0 0 {WIDTH} {y + 50}" \
font-family="sans-serif" font-size="12" fill="{INK}">
<title>{escape(caption)}</title>
<style>
.win {{fill: {WIN}}} .loss {{fill: {LOSS}}} .bold {{font-weight: bold}}
.end {{text-anchor: end}} .middle {{text-anchor: middle}}
</style>
{body}
</svg>
"""
