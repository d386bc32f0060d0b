import json
from dataclasses import replace

from phspd.simulation.rigs import studio_rig
from phspd.simulation.settings import StudioSettings
from phspd.simulation.studio import simulate
from phspd.storage.opening import open_take
from tests.simulation.small_rigs import shrunk


def test_a_simulated_take_is_recorded_and_annotated_from_depth(tmp_path, cli):
    rig = studio_rig("v1")
    cameras = [camera if camera.kind == "depth" else shrunk(camera, 8) for camera in rig.cameras]
    rig = replace(rig, cameras=tuple(cameras), fps=5.0)
    clip, take, labels = (tmp_path / name for name in ("clip", "take", "labels"))
    sensors = ("depth", "color", "polarization")
    simulate(clip, StudioSettings(rig, action="waving", frames=2, in_step=True, sensors=sensors))

    assert cli("record", "--simulate", clip, "--seconds", 0.8, "--out", take).code == 0
    assert sorted(path.name for path in tmp_path.iterdir()) == ["clip", "take"]
    recorded, source = open_take(take), open_take(clip)
    for camera in recorded.rig.of_kind("depth"):
        originals = {source.read(camera, frame).tobytes() for frame in (0, 1)}
        assert {recorded.read(camera, f).tobytes() for f in recorded.frames_of(camera)} == originals

    assert cli("annotate", take, "--out", labels).code == 0
    scores = json.loads(cli("compare", take / "truth.npz", labels / "labels.npz", "--json").out)
    assert scores["mpjpe_mm"] < 50
