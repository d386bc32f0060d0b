"""A whole take's normals, from files to files. A repeated run does only what is left or changed."""

from dataclasses import asdict, dataclass
from pathlib import Path

from threadpoolctl import threadpool_limits

from phspd.annotation.normals.fusion import NormalFusion, SkippedFrameError
from phspd.cores import tensor_threads
from phspd.errors import PhspdError
from phspd.progress import progress
from phspd.storage.normal_maps import FOLDERS, NormalsFolder


@dataclass(frozen=True)
class NormalsReport:
    written: list[int]
    kept: list[int]
    """Frames that an earlier run had finished."""
    skipped: dict[int, str]
    """With the reason."""
    problems: list[str]
    """One message for each damaged depth image that a written frame had to do without."""


def write_normals(
    fusion: NormalFusion,
    out: Path | str,
    frames: range | None = None,
    show_progress: bool = False,
) -> NormalsReport:
    """Write every labelled frame, or those in `frames`, on as many threads as torch has."""
    folder = NormalsFolder(Path(out))
    wanted = [f for f in fusion.labels.frame.tolist() if frames is None or f in frames]
    if not wanted:
        first, last = fusion.labels.frame[[0, -1]]
        raise PhspdError(f"The labels are for frames {first} to {last}. Ask for some of those.")
    _claim(folder, fusion)
    report = NormalsReport([], [], {}, [])

    def make(frame: int) -> None:
        try:
            inputs = fusion.inputs_hash(frame)
            if folder.is_complete(frame, inputs):
                report.kept.append(frame)
            else:
                result = fusion.frame(frame)
                folder.write(result, inputs)
                report.problems.extend(result.problems)
                report.written.append(frame)
        except SkippedFrameError as error:
            folder.write_skipped(frame, str(error))
            report.skipped[frame] = str(error)

    with (
        progress(f"Normals of {fusion.take.name}", len(wanted), show_progress) as advance,
        # Idle BLAS threads spin between the small products, which would double the cost.
        threadpool_limits(1, "blas"),
        tensor_threads() as pool,
    ):
        for _ in pool.map(make, wanted):
            advance(1)
    folder.write_tables()
    written, kept, problems = sorted(report.written), sorted(report.kept), sorted(report.problems)
    return NormalsReport(written, kept, dict(sorted(report.skipped.items())), problems)


def _claim(folder: NormalsFolder, fusion: NormalFusion) -> None:
    """A folder holds one kind of result for one take, so that no dataset mixes two unawares."""
    kind = {
        "take": fusion.take.name,
        "recipe": fusion.settings.recipe,
        "cameras": [camera.name for camera in fusion.cameras],
    }
    if (earlier := folder.description()) is not None:
        for key, value in kind.items():
            if earlier.get(key) != value:
                raise PhspdError(
                    f"{folder.path} holds normals whose {key} is {earlier.get(key)}, not {value}. "
                    "Choose another --out."
                )
    elif taken := [n for n in FOLDERS if any((folder.path / n).glob("[!.]*"))]:
        raise PhspdError(f"{folder.path / taken[0]} holds other files. Choose another --out.")
    shifts = {
        key: {name: shift.astype(float).round(5).tolist() for name, shift in by_camera.items()}
        for key, by_camera in asdict(fusion.alignment).items()
    }
    folder.describe(kind | {"neighbours": fusion.neighbours, "alignment": shifts})
