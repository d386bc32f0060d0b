"""A board's ranked metric with its intervals, as inline SVG."""

import math
from html import escape

from phspd.benchmark.leaderboard.ranking import Board

_WIDTH, _LEFT, _RIGHT, _ROW, _AXIS = 760, 220, 60, 26, 44
_LONGEST_LABEL = 30


def interval_plot(board: Board) -> str:
    name, metric = board.ranked_by, board.metrics[board.ranked_by]
    values = [entry.result.metrics[name] for entry in board.entries]
    spans = [e.result.intervals[name] or (v, v) for e, v in zip(board.entries, values, strict=True)]
    ticks, bottom = _ticks(max(high for _, high in spans)), _ROW * len(values) + 6

    def x(value: float) -> float:
        return round(_LEFT + (_WIDTH - _LEFT - _RIGHT) * value / ticks[-1], 1)

    parts = [
        f'<path class="grid" d="M{x(tick)} 0V{bottom}"/>'
        f'<text class="tick" x="{x(tick)}" y="{bottom + 15}">{tick:g}</text>'
        for tick in ticks
    ]
    for row, (entry, value, span) in enumerate(zip(board.entries, values, spans, strict=True)):
        y, (low, high), label = _ROW * row + 16, span, entry.label
        short = label if len(label) <= _LONGEST_LABEL else f"{label[: _LONGEST_LABEL - 1]}…"
        parts.append(
            f"<g><title>{escape(label)}: {metric.text(low)} to {metric.text(high)}</title>"
            f'<text class="name" x="{_LEFT - 12}" y="{y + 4}">{escape(short)}</text>'
            f'<path class="span" d="M{x(low)} {y}H{x(high)}"/>'
            f'<circle cx="{x(value)}" cy="{y}" r="4.5"/>'
            f'<text x="{x(high) + 10}" y="{y + 4}">{metric.text(value)}</text></g>'
        )
    caption = escape(f"{metric.title}, with 95% intervals; lower is better")
    parts.append(f'<text class="tick" x="{x(ticks[-1] / 2)}" y="{bottom + 34}">{caption}</text>')
    size = f'viewBox="0 0 {_WIDTH} {bottom + _AXIS}" width="{_WIDTH}"'
    return f'<svg {size} role="img" aria-label="{caption}">{"".join(parts)}</svg>'


def _ticks(most: float) -> list[float]:
    """Round numbers from zero to just beyond `most`."""
    most = max(most, 0.01)
    power = 10 ** math.floor(math.log10(most / 5))
    step = next(power * factor for factor in (1, 2, 5, 10) if most / (power * factor) <= 6)
    return [step * count for count in range(math.ceil(most / step) + 1)]
