"""Tables of plain text, and their Markdown and LaTeX."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from unicodedata import normalize

import numpy as np

from phspd.benchmark.leaderboard.ranking import Board
from phspd.storage.summary import describe_ranges, frame_ranges
from phspd.text import markdown_text, printable

READING_NOTE = (
    "Only results from the same frames of the same dataset are ranked together, by the first "
    "metric. Its 95% interval treats takes, or for girths subjects, as the independent units. "
    '"Beats" lists the ranks that are significantly worse in a paired test over those units, at '
    "5% after Holm's correction for all pairs in the table."
)
_GREEK = "αβγδεζηθικλμνξπρστυφχψωΓΔΘΛΞΠΣΦΨΩ"
_GREEK_NAMES = (
    "alpha beta gamma delta epsilon zeta eta theta iota kappa lambda mu nu xi pi rho sigma tau "
    "upsilon phi chi psi omega Gamma Delta Theta Lambda Xi Pi Sigma Phi Psi Omega"
)
_LATEX = {
    **{character: f"\\{character}" for character in "&%$#_{}"},
    **{character: f"{{{character}}}" for character in "[]*"},
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
    "°": r"$^\circ$",
    "×": r"$\times$",
    "±": r"$\pm$",
    # pdfLaTeX stops at a Greek letter, and methods are often named with one.
    **{letter: f"$\\{name}$" for letter, name in zip(_GREEK, _GREEK_NAMES.split(), strict=True)},
}


@dataclass(frozen=True)
class Table:
    title: str
    note: str
    header: Sequence[str]
    rows: Sequence[Sequence[str]]
    text_columns: int
    """The first so many hold words, and the others numbers."""
    best: set[tuple[int, int]] = field(default_factory=set)
    """The rows and columns to be shown in bold."""


def board_table(board: Board) -> Table:
    titles = [metric.title for metric in board.metrics.values()]
    header = ["Rank", "Method", "Input", "Beats", titles[0], "95% interval", *titles[1:]]
    rows = []
    for entry in board.entries:
        first, *others = (m.text(entry.result.metrics[n]) for n, m in board.metrics.items())
        ends = entry.result.intervals[board.ranked_by]
        span = "-" if ends is None else " to ".join(map(board.metrics[board.ranked_by].text, ends))
        words = str(entry.rank), entry.label, entry.inputs, _runs(entry.beats)
        rows.append([*words, first, span, *others])
    best = set()
    for metric in board.metrics.values() if len(rows) > 1 else ():
        column = header.index(metric.title)
        winner = (max if metric.share else min)((row[column] for row in rows), key=float)
        best |= {(place, column) for place, row in enumerate(rows) if row[column] == winner}
    return Table(board.title, board.data, header, rows, 4, best)


def markdown_table(table: Table) -> str:
    rule = ["---" if column < table.text_columns else "---:" for column in range(len(table.header))]
    header, *rows = styled_cells(table, markdown_text, "**{}**")
    lines = [f"| {' | '.join(cells)} |" for cells in (header, rule, *rows)]
    return "\n".join(
        [f"### {markdown_text(table.title)}", "", markdown_text(table.note), "", *lines]
    )


def latex_table(table: Table) -> str:
    """It needs the booktabs and adjustbox packages."""
    header, *rows = (" & ".join(c) + r" \\" for c in styled_cells(table, _latex, r"\textbf{{{}}}"))
    columns = "l" * table.text_columns + "r" * (len(table.header) - table.text_columns)
    lines = [
        r"\begin{table*}",
        r"\centering",
        rf"\caption{{{_latex(table.title)}. {_latex(table.note)}}}",
        r"\begin{adjustbox}{max width=\linewidth}",
        rf"\begin{{tabular}}{{{columns}}}",
        *(r"\toprule", header, r"\midrule", *rows, r"\bottomrule"),
        *(r"\end{tabular}", r"\end{adjustbox}", r"\end{table*}"),
    ]
    return "\n".join(lines)


def styled_cells(table: Table, escape: Callable[[str], str], bold: str) -> list[list[str]]:
    """The header and then the rows."""
    return [
        [
            bold.format(escape(cell)) if (place, column) in table.best else escape(cell)
            for column, cell in enumerate(row)
        ]
        for place, row in enumerate([table.header, *table.rows], start=-1)
    ]


def _runs(ranks: list[int]) -> str:
    return describe_ranges(frame_ranges(np.array(ranks)), limit=len(ranks)) if ranks else "-"


def _latex(text: str) -> str:
    return "".join(
        _LATEX.get(character, character) for character in printable(normalize("NFC", text))
    )
