"""An oversized file is refused by name, without being loaded."""

import gzip
import io
import struct
import tracemalloc
import zipfile

import numpy as np
import pytest

from phspd.acquisition.config import read_config
from phspd.annotation.building.subjects import read_subjects
from phspd.benchmark.leaderboard.publishing import read_results
from phspd.benchmark.result import read_result
from phspd.benchmark.submission import Submission
from phspd.errors import PhspdError
from phspd.simulation.amass import read_amass
from phspd.simulation.bvh import read_bvh
from phspd.storage.dataset import encoding
from phspd.storage.dataset.reader import Dataset
from phspd.storage.frame_files import read_timestamps
from phspd.storage.images import read_image
from phspd.storage.labels import read_labels
from phspd.storage.openpose import read_openpose
from phspd.storage.rig_file import read_rig
from tests.storage.dataset.made_up import made_up_frame, write_dataset

MEMORY_CAP_BYTES = 16 << 20


def vast_array():
    """The start of an .npy file of 400 GB."""
    header = {"descr": "<f4", "fortran_order": False, "shape": (10**11,)}
    np.lib.format.write_array_header_1_0(content := io.BytesIO(), header)
    return content.getvalue()


def long_file(path):
    with path.open("wb") as file:
        file.truncate(300 << 20)


def longer_than_its_kind(path):
    with path.open("wb") as file:
        file.truncate(40 << 20)


def vast_archive(path):
    with zipfile.ZipFile(path, "w") as archive:
        archive.writestr("pose.npy", vast_array())
        archive.writestr("poses.npy", vast_array())


def packed_zeros(path):
    """300 MB in under 2 MB, in arrays that are each small enough."""
    header = {"descr": "<f4", "fortran_order": False, "shape": (25 << 20,)}
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive:
        for name in ("pose", "joints", "transl"):
            with archive.open(f"{name}.npy", "w") as member:
                np.lib.format.write_array_header_1_0(member, header)
                member.write(bytes(100 << 20))


def many_rows(path):
    path.write_text("frame,time\n" + "0,0\n" * 2_000_000)


def many_joints(path):
    root = "ROOT a { OFFSET 0 0 0 CHANNELS 1 Xrotation\n" + "JOINT b\n{ OFFSET 0 1 0 }\n" * 900
    path.write_text(root + "}\nMOTION Frames: 500000 Frame Time: 0.01\n" + "0\n" * 500_000)


def vast_image(path):
    path.write_bytes(b"\x89PNG\r\n\x1a\n" + struct.pack(">I4sIIB8x", 13, b"IHDR", 50000, 50000, 16))


def assert_refused_unread(name, read):
    tracemalloc.start()
    try:
        with pytest.raises(PhspdError, match=rf"{name}.* over "):
            read()
        assert tracemalloc.get_traced_memory()[1] < MEMORY_CAP_BYTES
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize(
    ("name", "write", "read"),
    [
        ("rig.json", long_file, read_rig),
        ("rig.toml", long_file, read_config),
        ("subjects.csv", long_file, read_subjects),
        ("0_keypoints.json", long_file, read_openpose),
        ("dance.bvh", long_file, read_bvh),
        ("result.json", longer_than_its_kind, read_result),
        ("other.json", longer_than_its_kind, lambda path: read_results([path.parent])),
        ("labels.npz", vast_archive, read_labels),
        ("amass.npz", vast_archive, read_amass),
        ("packed.npz", packed_zeros, read_labels),
        ("timestamps.csv", many_rows, read_timestamps),
        ("crowd.bvh", many_joints, read_bvh),
        ("submission.json", longer_than_its_kind, Submission),
        ("0.png", vast_image, read_image),
    ],
)
def test_a_file(name, write, read, tmp_path):
    write(tmp_path / name)
    assert_refused_unread(name, lambda: read(tmp_path / name))
    (tmp_path / name).unlink()


@pytest.mark.parametrize(("suffix", "pack"), [("npy", bytes), ("npy.gz", gzip.compress)])
def test_an_array_in_a_dataset(suffix, pack, tmp_path, monkeypatch):
    monkeypatch.setattr(
        encoding, "_encode_array", lambda name, _: {f"{name}.{suffix}": pack(vast_array())}
    )
    write_dataset(tmp_path, {("a", "s1"): [made_up_frame(0)]})
    sample = Dataset(tmp_path)[0]
    assert_refused_unread("frames.tar", lambda: sample.points)
