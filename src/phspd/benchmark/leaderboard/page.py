"""The leaderboard as one static page, with no scripts and nothing to fetch."""

from base64 import b64encode
from collections.abc import Sequence
from html import escape
from importlib.resources import files

from phspd.benchmark.leaderboard.plot import interval_plot
from phspd.benchmark.leaderboard.ranking import Board, Entry
from phspd.benchmark.leaderboard.reported import REPORTED, REPORTED_NOTE, REPORTED_TITLE
from phspd.benchmark.leaderboard.tables import READING_NOTE, Table, board_table, styled_cells
from phspd.benchmark.result import Breakdown
from phspd.benchmark.scoring.pictures import WORST_ANGLE_DEG

GENERATOR = '<meta name="generator" content="phspd leaderboard">'
_POLICY = "default-src 'none'; img-src data:; style-src 'unsafe-inline'"
_MAP_KEY = f"The truth, the prediction and their angle, from violet at 0° to {WORST_ANGLE_DEG}°."
_BODY_KEY = "The truth in grey and the aligned prediction in orange, from the camera and the side."


def leaderboard_page(boards: Sequence[Board]) -> str:
    links = [f'<a href="#board{n}">{escape(board.title)}</a>' for n, board in enumerate(boards)]
    links.append(f'<a href="#reported">{REPORTED_TITLE}</a>')
    style = (files(__package__) / "page.css").read_text(encoding="utf-8")
    parts = [
        '<!doctype html><html lang="en"><head><meta charset="utf-8">',
        GENERATOR,
        '<meta name="viewport" content="width=device-width, initial-scale=1">',
        f'<meta http-equiv="Content-Security-Policy" content="{_POLICY}">',
        f"<title>Leaderboard</title><style>{style}</style></head><body>",
        f"<h1>Leaderboard</h1><p>{escape(READING_NOTE)}</p>",
        f"<ul>{''.join(f'<li>{link}</li>' for link in links)}</ul>",
        *(f'<section id="board{n}">{_board(board)}</section>' for n, board in enumerate(boards)),
        f'<section class="reported" id="reported"><h2>{REPORTED_TITLE}</h2>',
        f"<p>{escape(REPORTED_NOTE)}</p>",
        *map(_titled, REPORTED),
        "</section></body></html>\n",
    ]
    return "\n".join(parts)


def _board(board: Board) -> str:
    subjects = _breakdown(board, "subject", [entry.scored.by_subject for entry in board.entries])
    groups = _breakdown(board, "group", [entry.scored.by_group for entry in board.entries])
    notes = [f"{e.label}: {message}" for e in board.entries for message in e.result.messages]
    key = {"normals": _MAP_KEY, "girths": ""}.get(board.task, _BODY_KEY)
    cases = "".join(_worst_cases(board, entry) for entry in board.entries)
    return "\n".join(
        [
            f"<h2>{escape(board.title)}</h2><p>{escape(board.data)}</p>",
            _table(board_table(board)),
            interval_plot(board),
            _folded("By subject and action group", subjects + groups),
            _folded("Worst cases", f"<p>{key}</p>{cases}"),
            _folded("Notes from scoring", "".join(f"<p>{escape(note)}</p>" for note in notes)),
        ]
    )


def _breakdown(board: Board, kind: str, parts: list[dict[str, Breakdown]]) -> str:
    name, metric = board.ranked_by, board.metrics[board.ranked_by]
    if len(keys := sorted(parts[0])) < 2:
        return ""
    rows = [
        [entry.label, *(metric.text(part[k].metrics[name]) if k in part else "-" for k in keys)]
        for entry, part in zip(board.entries, parts, strict=True)
    ]
    return _titled(Table(f"{metric.title} by {kind}", "", ["Method", *keys], rows, 1))


def _worst_cases(board: Board, entry: Entry) -> str:
    metric, figures = board.metrics[board.ranked_by], []
    for case in entry.scored.worst:
        caption = escape(f"{case.take}, frame {case.frame}: {metric.text(case.value)}")
        source = f"data:image/png;base64,{b64encode(case.picture).decode()}"
        image = f'<img src="{source}" alt="{caption}">' if case.picture else ""
        figures.append(f"<figure>{image}<figcaption>{caption}</figcaption></figure>")
    return f'<h3>{escape(entry.label)}</h3><div class="cases">{"".join(figures)}</div>'


def _folded(summary: str, content: str) -> str:
    return content and f"<details><summary>{summary}</summary>{content}</details>"


def _titled(table: Table) -> str:
    return f"<h3>{escape(table.title)}</h3>{_table(table)}"


def _table(table: Table) -> str:
    lines = []
    for place, cells in enumerate(styled_cells(table, escape, "<b>{}</b>")):
        tag = "td" if place else "th"
        kinds = ["words" if n < table.text_columns else "number" for n in range(len(cells))]
        row = (f'<{tag} class="{k}">{cell}</{tag}>' for k, cell in zip(kinds, cells, strict=True))
        lines.append(f"<tr>{''.join(row)}</tr>")
    return f'<div class="scroll"><table>{"".join(lines)}</table></div>'
