"""TRC, as OpenSim reads it: the 24 joints as markers, y up, in metres."""

from pathlib import Path

from phspd.annotation.export.source import Source
from phspd.body.skeleton import JOINT_NAMES
from phspd.files import write_text


def write(source: Source, out: Path) -> None:
    clip, frames = source.accepted.moved(source.upright("y")), source.rows
    cells = "\t%.5f" * 3 * len(JOINT_NAMES)
    coordinates = clip.joints().reshape(len(clip.frame), -1).tolist()
    markers = {
        f: cells % tuple(row) for f, row in zip(clip.frame.tolist(), coordinates, strict=True)
    }
    empty = "\t" * 3 * len(JOINT_NAMES)
    rows = zip(frames.tolist(), source.seconds().tolist(), strict=True)
    lines = [f"{frame}\t{time:.6f}{markers.get(frame, empty)}" for frame, time in rows]
    write_text(out, "\n".join([*_header(source, out), *lines, ""]))
    source.note_gaps("have empty cells")


def _header(source: Source, out: Path) -> list[str]:
    rate, count = f"{source.rate:g}", len(source.rows)
    facts = {
        "DataRate": rate, "CameraRate": rate, "NumFrames": count, "NumMarkers": len(JOINT_NAMES),
        "Units": "m", "OrigDataRate": rate, "OrigDataStartFrame": source.rows[0],
        "OrigNumFrames": count,
    }  # fmt: skip
    numbers = range(1, len(JOINT_NAMES) + 1)
    # The name is the user's text, and spreadsheets open this format.
    name = "_".join(out.name.split()).lstrip("=+-@")
    return [
        f"PathFileType\t4\t(X/Y/Z)\t{name}",
        "\t".join(facts),
        "\t".join(map(str, facts.values())),
        "Frame#\tTime" + "".join(f"\t{joint}\t\t" for joint in JOINT_NAMES),
        "\t" + "".join(f"\t{axis}{number}" for number in numbers for axis in "XYZ"),
    ]
