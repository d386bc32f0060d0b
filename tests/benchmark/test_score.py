import json
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import torch
from scipy.spatial.transform import Rotation

from phspd.benchmark.result import read_result
from phspd.benchmark.scoring.score import score_submission
from phspd.benchmark.submission import Header, Mesh, Prediction, Submission, read_mesh
from phspd.benchmark.submission_writer import SubmissionWriter
from phspd.benchmark.tasks import GIRTHS, METRICS
from phspd.body.loading import load_body
from phspd.errors import PhspdError
from phspd.geometry.mesh import unit
from phspd.storage.images import write_image
from phspd.storage.normal_maps import encode_normals, read_normal_map
from tests.benchmark.micro import micro_dataset
from tests.benchmark.submissions import scored_frames, true_table, write_by_hand, write_truth

STORED = Path(__file__).parents[1] / "stored"


def score(submission, **options):
    return score_submission(micro_dataset(), submission, **options)


def test_the_truth_scores_zero_from_either_camera(tmp_path):
    views = "polarization", "color"
    results = [score(write_truth(tmp_path / view, tuple(METRICS), view)) for view in views]
    for result in results:
        for name in ("mae_deg", "mpjpe_mm", "vertex_mm", "rest_vertex_mm"):
            assert result.metrics[name] < 0.01
        assert result.metrics["girth_rmse_cm"] < 2
        assert result.messages == []
    assert results[0].metrics["p2s_mm"] == pytest.approx(results[1].metrics["p2s_mm"], rel=1e-3)
    assert results[0].tasks["pose"].data == results[1].tasks["pose"].data


def test_a_submission_by_hand_with_breakdowns_and_worst_cases(cli, tmp_path):
    table = true_table()
    table["joints"][..., 0] += np.arange(12)[:, None] / 100
    shuffled = {name: values[::-1] for name, values in table.items()}
    submission = write_by_hand(tmp_path / "my méthod", shuffled)
    (submission / "._all.npz").write_bytes(b"\0")
    out = tmp_path / "results" / "mine.json"
    result = json.loads(cli("score", micro_dataset(), submission, "--json", "--out", out).out)
    assert result == json.loads(out.read_bytes())
    assert result["metrics"]["mpjpe_mm"] == pytest.approx(55, abs=1e-3)
    assert result["fingerprint"] == scored_frames().fingerprint
    # The takes' means are 5, 25, ... 105, and t(5) = 2.5706.
    margin = 2.5706 * np.std(np.arange(5, 106, 20), ddof=1) / 6**0.5
    assert result["intervals"]["mpjpe_mm"] == pytest.approx([55 - margin, 55 + margin], abs=0.01)
    pose = result["tasks"]["pose"]
    assert pose["by_subject"]["v1 subject07"]["metrics"]["mpjpe_mm"] == pytest.approx(25, abs=1e-3)
    assert pose["by_group"]["free"]["metrics"]["mpjpe_mm"] == pytest.approx(65, abs=1e-3)
    assert len({case["take"] for case in pose["worst"]}) == 4
    assert "55.00  95%" in cli("score", micro_dataset(), submission, "--out", out).out
    kept = submission / "submission.json"
    assert "earlier result" in cli("score", micro_dataset(), submission, "--out", kept).err


def _changed(name, change):
    return lambda table: table | {name: change(table[name])}


def _last_is(value):
    return _changed("joints", lambda j: np.concatenate([j[:-1], j[-1:] * 0 + np.float64(value)]))


@pytest.mark.parametrize(
    ("damage", "header", "cause"),
    [
        (lambda t: {k: v[1:] for k, v in t.items()}, {}, "lacks 1 of the 12"),
        (lambda t: {k: v[:0] for k, v in t.items()}, {}, "lacks 12 of the 12"),
        (lambda t: {k: np.r_[v, v[:1]] for k, v in t.items()}, {}, "more than once"),
        (_last_is(np.nan), {}, "frame 1 of 'v2_subject07_take000'"),
        (_last_is(1e200), {}, "not finite"),
        (_changed("joints", lambda j: j[:, :17]), {}, "not (12, 24, 3)"),
        (_changed("joints", lambda j: j.astype(object)), {}, "plain arrays"),
        (_changed("take", lambda t: np.arange(12)), {}, "'take' must be"),
        (lambda t: t | {"betas": np.zeros((12, 10))}, {"body_model": "smpl:1"}, "body model"),
        (lambda t: t | {"betas": np.zeros((12, 10))}, {}, "body model"),
        (dict, {"tasks": ["shape"]}, "has no 'betas'"),
        (dict, {"tasks": ["normals"]}, "000000.normals.png"),
        (dict, {"tasks": ["surface"]}, "000000.mesh.npz"),
        (dict, {"tasks": ["poses"]}, "poses"),
        (dict, {"veiw": "color"}, "veiw"),
        (dict, {"version": 2}, "Upgrade"),
        (dict, {"dataset": "abc"}, "predicts the dataset abc"),
        (dict, {"trained_on": ["v1 subject04"]}, "trained or validated on v1 subject04"),
    ],
)
def test_what_could_please_by_accident_is_refused(cli, tmp_path, damage, header, cause):
    submission = write_by_hand(tmp_path / "s", damage(true_table()), **header)
    outcome = cli("score", micro_dataset(), submission)
    assert outcome.code == 1
    assert cause in outcome.err


def test_a_duplicate_in_another_table_is_found(tmp_path):
    submission = write_by_hand(tmp_path / "s", true_table())
    shutil.copy(submission / "all.npz", submission / "all copy.NPZ")
    with pytest.raises(PhspdError, match="12 duplicates"):
        score(submission)


def test_normals_are_averaged_by_image_and_holes_count_180(tmp_path):
    expected = []

    def tilt(truth, sample):
        normals, mask = truth.normals, sample.main.mask
        across = unit(np.cross(normals, [0.3, 0.9, 0.1]))
        tilted = normals * np.cos(0.2) + across * np.sin(0.2)
        tilted[:20], tilted[20:30] = np.nan, 0
        lost = mask[:30].sum() / mask.sum()
        expected.append(180 * lost + np.degrees(0.2) * (1 - lost))
        return {"normals": np.where(mask[..., None], tilted, 1)}

    result = score(write_truth(tmp_path / "s", ("normals",), change=tilt))
    assert result.metrics["mae_deg"] == pytest.approx(np.mean(expected), abs=0.01)
    assert "count as 180°" in result.messages[-1]


def test_whole_normal_maps_by_hand_must_have_the_cameras_size(tmp_path):
    submission = write_by_hand(tmp_path / "s", true_table(), tasks=["normals"])
    for row, sample in enumerate(scored_frames()):
        file = submission / "all" / f"{row:06d}.normals.png"
        write_image(file, encode_normals(sample.main.normals))
    assert score(submission).metrics["mae_deg"] < 0.01
    write_image(file, np.ones((128, 128, 3), np.uint16))
    with pytest.raises(PhspdError, match="128x128 pixels, and the camera's is 64x64"):
        score(submission)


def _mesh(change):
    def of(_, sample):
        faces = scored_frames().take_arrays(sample.take.name)["clothed_faces"]
        return {"mesh": Mesh(change(sample.array("clothed")), faces[::4])}

    return of


@pytest.mark.parametrize(
    ("task", "mistake", "cause"),
    [
        ("normals", lambda p, _: {"normals": -p.normals}, "into the body"),
        ("normals", lambda p, _: {"normals": p.normals * [1, -1, -1]}, "(x, -y, -z)"),
        ("normals", lambda p, _: {"normals": p.normals * [1, -1, 1]}, "(x, -y, z)"),
        ("pose", lambda p, _: {"pose": np.degrees(p.pose)}, "degrees"),
        ("girths", lambda _, s: {"girths": _scaled(s.take.details["girths"], 100)}, "centimetres"),
        ("surface", _mesh(lambda v: v * [1000, -1000, -1000]), "millimetres"),
        ("surface", _mesh(lambda v: v * [1, -1, -1]), "(x, -y, -z)"),
    ],
)
def test_a_mistake_is_scored_as_it_is_and_named(tmp_path, task, mistake, cause):
    result = score(write_truth(tmp_path / "s", (task,), change=mistake))
    assert cause in result.messages[0]
    assert next(iter(result.metrics.values())) > 30


@pytest.mark.parametrize("task", ["pose", "shape", "girths", "surface"])
def test_a_wild_frame_is_never_dropped(cli, tmp_path, task):
    def wild(truth, sample):
        return {"betas": truth.betas * 1e8} if sample.take.name.startswith("v2_subject07") else {}

    submission = write_truth(tmp_path / "s", (task,), change=wild)
    scored = json.loads(cli("score", micro_dataset(), submission, "--json").out)["tasks"][task]
    assert scored["frames"] == 12
    assert scored["worst"][0]["take"].startswith("v2_subject07")


def _scaled(girths, factor):
    return {name: factor * metres for name, metres in girths.items()}


def test_girth_rmse_pools_squares(tmp_path):
    def wrong(_, sample):
        girths = sample.take.details["girths"]
        return {"girths": girths | {"waist": girths["waist"] + (0.03, -0.04)[sample.frame]}}

    metrics = score(write_truth(tmp_path / "s", ("girths",), change=wrong)).metrics
    assert metrics["waist_rmse_cm"] == pytest.approx(12.5**0.5)
    assert metrics["girth_rmse_cm"] == pytest.approx((12.5 / len(GIRTHS)) ** 0.5)


def test_vertex_errors_of_a_shift_a_turn_and_another_shape(tmp_path):
    shift = write_truth(tmp_path / "a", ("shape",), change=lambda p, _: {"transl": p.transl + 0.1})
    metrics = score(shift).metrics
    assert metrics["vertex_mm"] == pytest.approx(100 * 3**0.5, abs=0.01)
    assert metrics["pel_vertex_mm"] < 0.01
    body, expected = load_body(), []

    def shorter(truth, _):
        turned = (Rotation.from_rotvec(truth.pose) * Rotation.from_rotvec([0, 0, 0.1])).as_rotvec()
        changed = {"betas": truth.betas[:10], "pose": turned.astype(np.float32)}
        one, other = (
            body(*(torch.from_numpy(p[name]) for name in ("betas", "pose", "transl"))).vertices
            for p in (vars(truth), vars(truth) | changed)
        )
        expected.append(1000 * float((one - other).norm(dim=-1).mean()))
        return changed

    metrics = score(write_truth(tmp_path / "b", ("shape",), change=shorter)).metrics
    assert metrics["vertex_mm"] == pytest.approx(np.mean(expected), abs=0.01)
    assert 1 < metrics["rest_vertex_mm"] < 10


def test_unused_vertices_are_dropped_and_bad_faces_refused(tmp_path):
    vertices = np.array([[np.nan] * 3, [0, 0, 0], [1, 0, 0], [0, 1, 0]])
    np.savez(file := tmp_path / "m.npz", vertices=vertices, faces=[[3, 1, 2]])
    assert read_mesh(file).faces.tolist() == [[2, 0, 1]]
    for faces, cause in (([[2, 3, 4]], "from 0"), ([[0, 1, 2]], "not finite")):
        np.savez(file, vertices=vertices, faces=faces)
        with pytest.raises(PhspdError, match=cause):
            read_mesh(file)


def test_the_writer_refuses_duplicates_bad_shapes_and_other_peoples_files(tmp_path):
    header = Header(method="m", tasks=("pose",))
    with SubmissionWriter(tmp_path, header) as writer:
        writer.add("t", 0, Prediction(joints=np.zeros((24, 3))))
        with pytest.raises(PhspdError, match="twice"):
            writer.add("t", 0, Prediction(joints=np.zeros((24, 3))))
        with pytest.raises(PhspdError, match="frame 1 of 't'"):
            writer.add("t", 1, Prediction(joints=np.zeros((3, 24))))
    with pytest.raises(PhspdError, match="will not be overwritten"):
        SubmissionWriter(tmp_path, header)
    assert SubmissionWriter(tmp_path, header, resume=True).done == {("t", 0)}


def test_scoring_joints_imports_neither_torch_nor_a_trainer(tmp_path):
    submission = write_by_hand(tmp_path / "s", true_table())
    code = (
        "import sys, pathlib; from phspd.benchmark.scoring.score import score_submission;"
        "score_submission(*map(pathlib.Path, sys.argv[1:]));"
        "assert not {'torch', 'lightning', 'numba'} & set(sys.modules)"
    )
    subprocess.run([sys.executable, "-c", code, micro_dataset(), submission], check=True)


def test_files_of_the_first_release_still_open():
    submission = Submission(STORED / "submission_v1")
    assert submission.index.values.tolist() == [["a take", 3]]
    assert submission.columns["joints"][0, 1].tolist() == [3, 4, 5]
    assert submission.columns["normals_window"].tolist() == [[1, 2, 4, 3]]
    normals = read_normal_map(submission.normals_file(0))
    assert normals[0, 0] == pytest.approx([0, 0, -1], abs=1e-4)
    assert read_mesh(submission.mesh_file(0)).faces.tolist() == [[0, 1, 2]]
    assert read_result(STORED / "result_v1.json").metrics["mpjpe_mm"] == pytest.approx(50, abs=0.01)
