"""A board as a PDF at true size."""

from pathlib import Path

import numpy as np

from phspd.errors import PhspdError
from phspd.files import atomic_path
from phspd.geometry.board import Board

POINTS_PER_M = 72 / 0.0254
PAPERS_M = {
    "A4": (0.210, 0.297),
    "Letter": (0.2159, 0.2794),
    "A3": (0.297, 0.420),
    "Tabloid": (0.2794, 0.4318),
    "A2": (0.420, 0.594),
    "A1": (0.594, 0.841),
    "A0": (0.841, 1.189),
}
MARGIN_M = 0.012
"""The least paper around the pattern: printers leave an edge, and the caption goes there."""
MAX_PAGE_M = 5.08
"""The largest page that PDF readers accept."""


def write_board_pdf(
    path: Path, board: Board, paper: str | None = None, inverted: bool = False
) -> str:
    """Write one page, by default the smallest A size that fits, and return the page's name."""
    name, page = _choose_page(board, paper)
    (width, height), side = board.size, board.square
    ink, ground = (1, 0) if inverted else (0, 1)
    border = min(side / 2, (page - board.size).min() / 2 - 0.009)
    drawing = [
        # From here on, coordinates are the board's own: metres from its centre, y down.
        f"q {POINTS_PER_M} 0 0 {-POINTS_PER_M} {_numbers(*page * POINTS_PER_M / 2)} cm",
        f"{ground} g {_numbers(*-board.size / 2 - border, *board.size + 2 * border)} re f {ink} g",
        *(f"{_numbers(left, top, size, size)} re" for left, top, size in board.black_cells()),
        "f Q",
        f"0 g BT /F1 7 Tf {_numbers(MARGIN_M * POINTS_PER_M, MARGIN_M / 2 * POINTS_PER_M)} Td",
        f"({board}   Print at 100%: the pattern is {1000 * width:g} x {1000 * height:g} mm) Tj ET",
    ]
    content = "\n".join(drawing)
    objects = [
        "<< /Type /Catalog /Pages 2 0 R /ViewerPreferences << /PrintScaling /None >> >>",
        "<< /Type /Pages /Kids [3 0 R] /Count 1 >>",
        f"<< /Type /Page /Parent 2 0 R /MediaBox [0 0 {_numbers(*page * POINTS_PER_M)}] "
        "/Contents 4 0 R /Resources << /Font << /F1 5 0 R >> >> >>",
        f"<< /Length {len(content)} >>\nstream\n{content}\nendstream",
        "<< /Type /Font /Subtype /Type1 /BaseFont /Helvetica >>",
    ]
    with atomic_path(path) as partial:
        partial.write_bytes(_document(objects).encode("ascii"))
    return name


def _choose_page(board: Board, paper: str | None) -> tuple[str, np.ndarray]:
    names = [n for n in PAPERS_M if (n.lower() == paper.lower() if paper else n.startswith("A"))]
    if not names:
        raise PhspdError(f"There is no paper '{paper}'. Choose from: {', '.join(PAPERS_M)}.")
    for name in names:
        page = np.array(PAPERS_M[name][:: -1 if board.columns > board.rows else 1])
        if (board.size + 2 * MARGIN_M <= page).all():
            return name, page
    page = board.size + 2 * max(board.square / 2, MARGIN_M)
    if paper or page.max() > MAX_PAGE_M:
        raise PhspdError(
            f"The board is {1000 * board.size[0]:g} x {1000 * board.size[1]:g} mm, which does not "
            f"fit on {paper or 'any page'} with its margins. Use smaller squares or larger paper."
        )
    return f"{1000 * page[0]:.0f} x {1000 * page[1]:.0f} mm", page


def _numbers(*values: float) -> str:
    return " ".join(f"{value:.7f}" for value in values)


def _document(objects: list[str]) -> str:
    text, table = "%PDF-1.6\n", "0000000000 65535 f \n"
    for number, body in enumerate(objects, start=1):
        table += f"{len(text):010} 00000 n \n"
        text += f"{number} 0 obj\n{body}\nendobj\n"
    count = len(objects) + 1
    trailer = f"trailer\n<< /Size {count} /Root 1 0 R >>\nstartxref\n{len(text)}\n%%EOF\n"
    return f"{text}xref\n0 {count}\n{table}{trailer}"
