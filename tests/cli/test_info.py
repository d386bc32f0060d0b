import json

import pytest

from tests.storage.takes import save_json, save_take


def test_json_counts_each_cameras_frames(cli, tmp_path):
    take = save_take(tmp_path / "t", frames=[0, 1, 2, 5])
    for name in ("000001.png", "000002.png"):
        (take / "k_color" / name).unlink()
    summary = json.loads(cli("info", take, "--json").out)
    counts = [(c["name"], c["kind"], c["frames"], c["missing"]) for c in summary["cameras"]]
    assert counts == [
        ("k_depth", "depth", 4, 0),
        ("k_color", "color", 2, 2),
        ("polar", "polarization", 4, 0),
    ]
    assert (summary["frames"], summary["gaps"], summary["seconds"]) == (4, [[3, 5]], 0.6)
    assert summary["cameras"][1]["missing_frames"] == [[1, 3]]


def test_the_report_shows_a_real_take(cli, data):
    out = cli("info", data / "studio-take").out
    assert "studio-take: 30 frames (0 to 29), 2.0 s at 15 fps, calibrated" in out
    assert "28 (1-14, 16-29)" in out
    assert out.count("30 BODY_25") == 3


def test_a_folder_of_takes_is_listed_and_notes_stay_text(cli, tmp_path):
    save_take(tmp_path / "a")
    save_json(save_take(tmp_path / "b") / "take.json", {"notes": "[red]\x1b[2Jhi"})
    assert json.loads(cli("info", tmp_path, "--json").out) == {"takes": ["a", "b"]}
    assert "notes: [red] [2Jhi" in cli("info", tmp_path, "--take", "b").out


@pytest.mark.parametrize(("name", "cause"), [("absent", "There is no"), ("", "not a take")])
def test_something_else_is_refused(cli, tmp_path, name, cause):
    outcome = cli("info", tmp_path / name)
    assert outcome.code == 1
    assert cause in outcome.err
