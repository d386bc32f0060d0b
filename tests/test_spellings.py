"""Files as other tools and systems write them give the clean result, or a message that says why."""

import json
import unicodedata
from pathlib import Path

import pytest

from phspd.acquisition.config import read_config
from phspd.errors import PhspdError
from phspd.storage.decisions import read_decisions
from phspd.storage.opening import open_take
from phspd.storage.rig_file import read_rig, rig_to_json
from tests.storage.takes import rig_content, save_json, save_take

STORED = Path(__file__).parent / "stored"


def test_folders_from_a_mac_match_names_that_were_typed(tmp_path):
    take = save_take(tmp_path / unicodedata.normalize("NFD", "Zoë"))
    save_take(tmp_path / "other")
    (take / "k_depth").rename(take / unicodedata.normalize("NFD", "Caméra"))
    content = rig_content()
    content["cameras"] = [content["cameras"][0] | {"name": "caméra", "device": "côté"}]
    save_json(take / "rig.json", content)
    opened = open_take(tmp_path, "zoë", devices=[unicodedata.normalize("NFD", "CÔTÉ")])
    assert opened.read(opened.rig["caméra"], 2)[0, 0] == 1002


def test_a_rigs_fields_may_be_in_any_letter_case(tmp_path):
    clean = rig_content()
    clean["cameras"][0]["distortion"] = [0.1, 0, 0, 0, 0]
    cameras = [{k.swapcase(): v for k, v in c.items()} | {"note": 1} for c in clean["cameras"]]
    typed = {"Version": "1", "FPS": "10", "Cameras": cameras}
    first, second = (read_rig(save_json(tmp_path / "r.json", each)) for each in (clean, typed))
    assert rig_to_json(first) == rig_to_json(second)


@pytest.mark.parametrize("no", [False, 0, "false", "False"])
def test_placeholder_poses_stay_so(tmp_path, no):
    path = save_json(tmp_path / "r.json", rig_content() | {"calibrated": no})
    assert not read_rig(path).calibrated


@pytest.mark.parametrize(
    ("field", "spelling"),
    [
        ("distortion", "distortions"),
        ("distortion", "distCoeffs"),
        ("depth_unit", "depth_scale"),
        ("depth_unit", "depthUnit"),
        ("fps", "frame_rate"),
    ],
)
def test_a_misspelt_field_does_not_become_its_default(tmp_path, field, spelling):
    (tmp_path / "r.json").write_text(json.dumps(rig_content()).replace(field, spelling))
    with pytest.raises(PhspdError, match=f"has '{spelling.lower()}' but no '{field}'"):
        read_rig(tmp_path / "r.json")


def test_a_take_described_by_pandas(cli, tmp_path):
    row = {"subject": 7.0, "group": 2.0, "notes": float("nan"), "height": 1.75}
    save_json(save_take(tmp_path) / "take.json", row)
    metadata = json.loads(cli("info", tmp_path, "--json").out)["metadata"]
    assert repr(metadata) == repr({"subject": "7", "group": 2, "height": 1.75})


def test_decisions_written_by_a_script(tmp_path):
    ranges = [
        {"start": 3.0, "stop": "7", "accepted": 0, "by": "a script"},
        {"start": 10, "stop": 11, "accepted": "true"},
    ]
    save_json(tmp_path / "decisions.json", {"version": 1.0, "ranges": ranges})
    assert read_decisions(tmp_path) == read_decisions(STORED / "decisions_v1")


def test_quoted_numbers_in_a_configuration(tmp_path):
    text = (STORED / "config_v1.toml").read_text().replace("= 15", '= "25"').replace("8", '"8"')
    (tmp_path / "rig.toml").write_text(text)
    config = read_config(tmp_path / "rig.toml")
    assert (config.fps, config.devices["polar"].exposure_ms) == (25, 8)


def test_an_error_that_quotes_a_file_cannot_steer_the_terminal(cli, tmp_path):
    save_json(save_take(tmp_path) / "take.json", {"status": "\x1b]0;title\x07"})
    assert "has status ' ]0;title '" in cli("info", tmp_path).err
