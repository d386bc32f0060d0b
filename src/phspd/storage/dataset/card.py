"""The data card: what a dataset holds, for the people who download it."""

import re
from collections import defaultdict
from collections.abc import Sequence

from phspd.storage.dataset.records import Manifest, Pack
from phspd.text import markdown_text

SUBJECT_COLUMNS = ("Subject", "Gender", "Takes", "Raw", "Annotated", "Discarded")

_READING = """\
`index.parquet` has a row for each frame. Each take's `frames.tar` is a WebDataset shard of PNG or
JPEG images, `.npy` arrays and one JSON record a frame; nothing is pickled. Labels and points are
in metres in the frame of the first camera, which is the polarization camera where there is one:
x right, y down, z forward. Normals point out of the body.

```python
from phspd.storage.dataset.reader import Dataset

sample = Dataset(".")[0]
sample.main.image, sample.main.normals, sample.label.joints
```

Check a copy with `phspd dataset verify .` or `sha256sum --check SHA256SUMS`. A folder called
`work` is no part of the dataset: it holds paths and unpublished labels, so leave it out of copies.\
"""


def subject_table(packs: Sequence[Pack]) -> list[tuple[str, ...]]:
    """A row for each subject and one for them all, under `SUBJECT_COLUMNS`."""
    subjects = defaultdict(list)
    for pack in packs:
        subjects[pack.info.source, pack.info.subject].append(pack)
    rows = [
        (" ".join(filter(None, subject)), takes[0].info.gender, *_counts(takes))
        for subject, takes in sorted(subjects.items())
    ]
    return [*rows, ("Total", "", *_counts(packs))]


def data_card(manifest: Manifest) -> str:
    about, takes = manifest.about, manifest.takes
    size = sum(file.size for pack in takes for file in pack.files.values())
    blurred = sum(pack.info.faces_blurred for pack in takes)
    facts = {
        "Revision": f"{manifest.revision}, of {manifest.date}",
        "Fingerprint": manifest.fingerprint,
        "Creator": about.creator,
        "Licence": about.license,
        "Home": about.url,
        "Citation": about.citation,
        "Size": f"{size / 1e9:,.3f} GB",
        "Faces": f"blurred in {blurred} of {len(takes)} takes" if blurred else "not blurred",
        "Bodies": ", ".join(sorted({pack.info.body_model for pack in takes} - {""})),
        "Made with": f"{manifest.made_with}, format {manifest.version}",
    }
    settings = [(name, str(value)) for name, value in manifest.settings.items()]
    sections = [
        f"# {markdown_text(about.name)}",
        markdown_text(about.description),
        markdown_text(about.labels),
        "\n".join(f"- **{name}:** {_fact(text)}" for name, text in facts.items() if text),
        "## Subjects",
        "Raw frames were recorded, and annotated ones are in the dataset.",
        _table(SUBJECT_COLUMNS, subject_table(takes)),
        "## Settings",
        _table(("Setting", "Value"), settings),
        "## Reading it",
        _READING,
    ]
    return "\n\n".join(sections) + "\n"


def _fact(text: str) -> str:
    """A fact that is an address and nothing else is a link."""
    return f"<{text}>" if re.fullmatch(r"https?://[\w./%?=&#~+:-]+", text) else markdown_text(text)


def _counts(packs: Sequence[Pack]) -> tuple[str, ...]:
    packed = sum(pack.frames for pack in packs)
    if any(pack.info.raw_frames is None for pack in packs):
        return str(len(packs)), "unknown", f"{packed:,}", "unknown"
    raw = sum(pack.info.raw_frames or 0 for pack in packs)
    return str(len(packs)), f"{raw:,}", f"{packed:,}", f"{raw - packed:,}"


def _table(header: Sequence[str], rows: Sequence[Sequence[str]]) -> str:
    lines = [
        header,
        ["---"] * len(header),
        *([markdown_text(cell) for cell in row] for row in rows),
    ]
    return "\n".join(f"| {' | '.join(line)} |" for line in lines)
