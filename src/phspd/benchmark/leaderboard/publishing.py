"""From a folder of results to the leaderboard's files."""

from collections.abc import Iterator, Sequence
from pathlib import Path

from phspd.benchmark.leaderboard import tables
from phspd.benchmark.leaderboard.page import GENERATOR, leaderboard_page
from phspd.benchmark.leaderboard.ranking import Board, rank_results
from phspd.benchmark.leaderboard.reported import REPORTED, REPORTED_NOTE, REPORTED_TITLE
from phspd.benchmark.result import MAX_RESULT_BYTES, Result, read_result
from phspd.benchmark.tasks import METRICS
from phspd.errors import PhspdError
from phspd.files import read_json, read_text, write_text
from phspd.storage.frame_files import files_with_suffix, visible_names
from phspd.storage.tables import write_table

PAGE, MARKDOWN, LATEX = "index.html", "leaderboard.md", "leaderboard.tex"
CSV, REPORTED_CSV = "leaderboard.csv", "reported.csv"
MAX_RESULTS = 500
_METRIC_NAMES = [name for metrics in METRICS.values() for name in metrics]
_CSV_HEADER = (
    "task", "dataset", "fingerprint", "part", "frames", "data", "rank", "method", "input",
    "beats", "ranked_by", "low", "high", *_METRIC_NAMES,
)  # fmt: skip


def read_results(paths: Sequence[Path]) -> dict[str, Result]:
    """Result files, and those in folders and their subfolders, by a short name for each."""
    found = {file.resolve(): file for path in paths for file in _result_files(path)}
    if not 0 < len(found) <= MAX_RESULTS:
        raise PhspdError(
            f"{', '.join(map(str, paths))} holds {len(found)} results, and a leaderboard needs 1 "
            f"to {MAX_RESULTS}. Write each with `phspd score ... --out results/NAME.json`."
        )
    stems = [file.stem for file in found]
    names = [f.stem if stems.count(f.stem) == 1 else f"{f.parent.name}/{f.stem}" for f in found]
    if len(set(names)) < len(names):
        names = [f"{name} {number}" for number, name in enumerate(names, start=1)]
    return dict(zip(names, map(read_result, found.values()), strict=True))


def write_leaderboard(results: Sequence[Path], out: Path) -> list[Board]:
    """It replaces an earlier leaderboard in `out`, and no other file."""
    boards = rank_results(read_results(results))
    taken = [name for name in (PAGE, MARKDOWN, LATEX, CSV, REPORTED_CSV) if (out / name).exists()]
    if taken and not (PAGE in taken and GENERATOR in read_text(out / PAGE)):
        raise PhspdError(
            f"{out / taken[0]} is not part of a leaderboard, and will not be overwritten. "
            "Give another folder."
        )
    ours = [tables.board_table(board) for board in boards]
    write_text(out / PAGE, leaderboard_page(boards))
    markdown = [
        *("# Leaderboard", "## Results", tables.READING_NOTE, *map(tables.markdown_table, ours)),
        *(f"## {REPORTED_TITLE}", REPORTED_NOTE, *map(tables.markdown_table, REPORTED)),
    ]
    write_text(out / MARKDOWN, "\n\n".join(markdown) + "\n")
    latex = [
        f"% Needs \\usepackage{{booktabs,adjustbox}}.\n% {tables.READING_NOTE}",
        *map(tables.latex_table, ours),
        f"% {REPORTED_TITLE}. {REPORTED_NOTE}",
        *map(tables.latex_table, REPORTED),
    ]
    write_text(out / LATEX, "\n\n".join(latex) + "\n")
    write_table(out / CSV, _CSV_HEADER, (row for board in boards for row in _csv_rows(board)))
    header = "table", "method", "input", "column", "reported_by_its_authors"
    write_table(out / REPORTED_CSV, header, _reported_rows())
    return boards


def _result_files(path: Path) -> list[Path]:
    if not path.is_dir():
        return [path]
    folders = [path, *(path / name for name in sorted(visible_names(path)))]
    files = [file for folder in folders for file in files_with_suffix(folder, ".json")]
    return [file for file in files if _means_to_be_a_result(read_json(file, MAX_RESULT_BYTES))]


def _means_to_be_a_result(content: object) -> bool:
    """Runs and submissions may lie among results. A damaged result is refused, never skipped."""
    return isinstance(content, dict) and {"method", "fingerprint"} <= content.keys()


def _csv_rows(board: Board) -> Iterator[list[object]]:
    for entry in board.entries:
        result, scored = entry.result, entry.scored
        data = result.dataset, result.fingerprint, result.part, scored.frames, scored.data
        place = entry.rank, entry.label, entry.inputs, " ".join(map(str, entry.beats))
        ends = result.intervals[board.ranked_by] or ("", "")
        values = [result.metrics[n] if n in board.metrics else "" for n in _METRIC_NAMES]
        yield [board.task, *data, *place, board.ranked_by, *ends, *values]


def _reported_rows() -> Iterator[list[object]]:
    for table in REPORTED:
        words = table.text_columns
        for row in table.rows:
            for column, value in zip(table.header[words:], row[words:], strict=True):
                if value != "-":
                    yield [table.title, row[0], "".join(row[1:words]), column, value]
