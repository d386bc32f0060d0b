import re
import sys
from pathlib import Path
from typing import ClassVar

import numpy as np
import pytest

from phspd.benchmark.method import Method, Prediction
from phspd.benchmark.predicting import image_groups, predict_dataset
from phspd.benchmark.registry import find_method, method_names
from phspd.benchmark.runs import open_run, train_method
from phspd.benchmark.scoring.score import score_submission
from phspd.benchmark.splits import subject_name
from phspd.errors import PhspdError
from tests.benchmark.micro import micro_dataset
from tests.benchmark.submissions import scored_frames

ROOT = Path(__file__).parents[2]


class Facing(Method):
    """Needs no training, and can be made to fail."""

    tasks = ("normals",)
    batch_size = 5
    defaults: ClassVar = {"group": 1}
    calls: ClassVar = []
    fail_at = None

    def __init__(self, run):
        super().__init__(run)
        self.group_size = run.options["group"]

    def predict(self, observations):
        if len(self.calls) == self.fail_at:
            raise KeyboardInterrupt
        self.calls.append(observations)
        return [Prediction(np.tile([0, 0, -1], (64, 64, 1))) for _ in observations]


@pytest.fixture
def install(tmp_path, monkeypatch):
    """Install entry points as pip would, in a folder that is on the path."""
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setattr(Facing, "calls", [])

    def add(package, *entries):
        (info := tmp_path / f"{package}-1.dist-info").mkdir()
        (info / "METADATA").write_text(f"Metadata-Version: 2.1\nName: {package}\nVersion: 1\n")
        (info / "entry_points.txt").write_text("\n".join(["[phspd.methods]", *entries]))

    add("facing", f"facing = {__name__}:Facing")
    yield add
    sys.modules.pop("nearest_image", None)


def test_the_documented_method_runs_from_training_to_a_score(install, tmp_path):
    manual = (ROOT / "docs" / "benchmark.md").read_text(encoding="utf-8")
    source, entry = re.search(
        r"## Your own method.*?```python\n(.*?)```.*?```toml\n.*?\n(.*?)\n```", manual, re.DOTALL
    ).groups()
    assert len(source.splitlines()) <= 30
    (tmp_path / "nearest_image.py").write_text(source)
    install("outside", entry.replace('"', ""))
    assert "nearest-image" in method_names()
    assert "nearest_image" not in sys.modules

    data, run = micro_dataset(), tmp_path / "run"
    train_method("nearest-image", data, run, options={"side": "12"})
    errors = {}
    for part in ("train", "test"):
        predict_dataset(run, data, tmp_path / part, part=part)
        result = score_submission(data, tmp_path / part, part=part)
        errors[part] = result.metrics["mpjpe_mm"]
    assert errors["train"] == 0
    assert 50 < errors["test"] < 1500
    assert (result.method, result.given) == ("nearest-image", ("mask",))


def test_the_constant_is_the_mean_of_the_training_part_and_never_meets_the_test(tmp_path):
    data, run = micro_dataset(), tmp_path / "run"
    train_method("constant", data, run)
    _, record = open_run(run)
    tested = {subject_name(sample.take) for sample in scored_frames()}
    assert len(record.subjects) == 21
    assert not tested & set(record.subjects)
    predict_dataset(run, data, tmp_path / "s")
    result = score_submission(data, tmp_path / "s")
    assert 30 < result.metrics["mae_deg"] < 55
    assert result.messages == []

    rows = [f"{name},test" for name in (*record.subjects, *tested)]
    (split := tmp_path / "leaky.csv").write_text("\n".join(["subject,part", *rows]))
    with pytest.raises(PhspdError, match="trained or validated on"):
        score_submission(data, tmp_path / "s", split=split)
    with pytest.raises(PhspdError, match="differs in seed"):
        train_method("constant", data, run, seed=1)
    (run / "mean.npz").write_bytes((run / "mean.npz").read_bytes() + b" ")
    with pytest.raises(PhspdError, match="other files or predictions"):
        predict_dataset(run, data, tmp_path / "s")


def test_prediction_needs_no_run_hides_the_truth_and_resumes(install, tmp_path, monkeypatch):
    monkeypatch.setattr(Facing, "fail_at", 1)
    with pytest.raises(KeyboardInterrupt):
        predict_dataset(Path("facing"), micro_dataset(), tmp_path / "s")
    with pytest.raises(PhspdError, match="lacks 7 of the 12"):
        score_submission(micro_dataset(), tmp_path / "s")
    monkeypatch.setattr(Facing, "fail_at", None)
    predict_dataset(Path("facing"), micro_dataset(), tmp_path / "s")
    assert [len(call) for call in Facing.calls] == [5, 5, 2]
    seen = Facing.calls[0][0]
    assert (seen.mask, seen.box, seen.joints2d) == (None, None, None)
    angles = [np.degrees(np.arccos(-s.main.normals[s.main.mask, 2])) for s in scored_frames()]
    result = score_submission(micro_dataset(), tmp_path / "s")
    assert result.metrics["mae_deg"] == pytest.approx(np.mean([a.mean() for a in angles]), abs=0.01)


def test_groups_stay_within_a_take_and_cover_every_frame(install, tmp_path):
    assert image_groups(scored_frames(), 3)[:2] == [[0, 1, 0], [2, 3, 2]]
    predict_dataset(Path("facing"), micro_dataset(), tmp_path / "s", options={"group": "3"})
    assert [len(call) for call in Facing.calls] == [3] * 6
    assert score_submission(micro_dataset(), tmp_path / "s").group_size == 3


def test_bad_names_entries_options_and_folders_are_explained(install, tmp_path):
    install("broken", "absent = no_such_module:A", "odd = os:getcwd", "constant = other:Constant")
    causes = {"x": "choose from", "absent": "cannot be loaded", "odd": "not a", "constant": "Both"}
    for name, cause in causes.items():
        with pytest.raises(PhspdError, match=cause):
            find_method(name)
    for options, cause in (({"size": 1}, "It has: group"), ({"group": "many"}, "like 1")):
        with pytest.raises(PhspdError, match=cause):
            open_run(Path("facing"), options)
    with pytest.raises(PhspdError, match="not a run"):
        train_method("facing", micro_dataset(), tmp_path)


def test_a_run_of_the_first_release_still_opens():
    method, record = open_run(ROOT / "tests" / "stored" / "run_v1")
    assert (type(method).__name__, len(record.subjects)) == ("Constant", 21)
