"""Stand-ins write each program's files from the truth, in that program's own conventions."""

import json
import pickle
import shutil
from pathlib import Path

import numpy as np
import pytest
import torch
from scipy.spatial.transform import Rotation

from phspd.baselines.official import import_results, write_inputs
from phspd.benchmark.submission import Submission, read_mesh
from phspd.benchmark.views import label_in_view
from phspd.body.loading import OPEN_BODY_PATH, load_body
from phspd.errors import PhspdError
from phspd.storage.dataset.reader import Dataset
from phspd.storage.images import read_image
from tests.benchmark.micro import micro_dataset

STORED = Path(__file__).parents[1] / "stored" / "official_v1"


def write_obj(path, vertices, faces):
    path.parent.mkdir(parents=True, exist_ok=True)
    lines = [f"v {x} {y} {z} 0.5 0.5 0.5" for x, y, z in vertices]
    path.write_text("\n".join(lines + [f"f {a} {b} {c}" for a, b, c in np.add(faces, 1)]))


def write_result(tool, folder, name, points, width, faces):
    """`points` are metres about the middle of a crop `width` metres wide, seen along z."""
    x, y, z = points.T
    if tool == "depthhuman":
        grid = np.c_[1 + 2 * y / width, 1 + 2 * x / width, z]
        write_obj(folder / f"{name}_0_detail_depth.obj", [*grid, (0, 0, 0.6)], faces[:, ::-1])
    elif tool == "hmd":
        write_obj(folder / name / "0000_mesh_v.obj", np.c_[x, y, z + 1000 * width / 448], faces)
    elif tool == "pamir":
        scale = 512 / width / (5000 / 10)
        write_obj(folder / "results" / f"{name}.obj", scale * np.c_[x, -y, -z], faces)
        stored = pickle.dumps({"body_scale": np.array([scale, -scale, -scale])})
        (folder / "results" / f"{name}_smplparams.pkl").write_bytes(stored)
    else:
        file = f"result_{name}.obj" if tool == "pifu" else f"recon/result_{name}_512.obj"
        write_obj(folder / file, 2 / width * np.c_[x, -y, -z], faces)


def crop_frames(inputs):
    """Each image's name and sample, and where a camera that faced the crop would put the pelvis."""
    frames = Dataset(micro_dataset())
    for number, crop in enumerate(json.loads((inputs / "official.json").read_text())["crops"]):
        sample = frames.find(crop["take"], crop["frame"])
        label, ray = label_in_view(sample, "color"), np.array([*crop["middle"], 1])
        turn = Rotation.align_vectors([0, 0, 1], ray)[0]
        depth = label.joints[0, 2]
        yield f"{number:06d}", label, turn, ray * depth, crop["span"] * depth


@pytest.mark.parametrize(
    ("tool", "files", "pixels"),
    [
        ("depthhuman", ["000000_depth.npy", "000000_img_resize.jpg"], 256),
        ("hmd", ["000000.png"], 224),
        ("pifu", ["000000_mask.png", "000000.png"], 512),
        ("pifuhd", ["000000_rect.txt", "000000.png"], 1024),
        ("pamir", ["000000_mask.png", "000000.png"], 512),
    ],
)
def test_meshes_come_back_to_the_colour_camera(tool, files, pixels, tmp_path):
    inputs, faces = tmp_path / "in", np.arange(24).reshape(8, 3)
    assert write_inputs(tool, micro_dataset(), inputs, part="validation") == 6
    assert {path.name for path in inputs.glob("000000*")} == set(files)
    assert read_image(inputs / files[-1]).shape == (pixels, pixels, 3)
    frames = list(crop_frames(inputs))
    for name, label, turn, middle, width in frames:
        write_result(tool, tmp_path / "run", name, turn.apply(label.joints - middle), width, faces)
    import_results(inputs, tmp_path / "run", tmp_path / "out")

    submission = Submission(tmp_path / "out")
    assert ("mask" in submission.header.given) == (tool in ("depthhuman", "pifu", "pamir"))
    for row, (_, label, _, _, width) in enumerate(frames):
        vertices, found_faces = read_mesh(submission.mesh_file(row))
        assert np.array_equal(found_faces, faces)
        if tool in ("hmd", "pamir"):
            assert np.allclose(vertices - vertices[0], label.joints - label.joints[0], atol=1e-4)
        if tool == "depthhuman":
            assert np.allclose(
                vertices[:, :2] / vertices[:, 2:],
                label.joints[:, :2] / label.joints[:, 2:],
                atol=0.02,
            )
        elif tool != "hmd":
            assert np.allclose(
                vertices * (1 if tool == "pamir" else width / 2), label.joints, atol=1e-4
            )


def test_the_crop_is_where_the_record_says(tmp_path):
    write_inputs("pifu", micro_dataset(), tmp_path, part="validation")
    for name, label, _, middle, width in crop_frames(tmp_path):
        plane = label.joints[:, :2] / label.joints[:, 2:]
        columns, rows = (
            (255.5 + 512 * (plane * middle[2] - middle[:2]) / width).round().astype(int).T
        )
        mask = read_image(tmp_path / f"{name}_mask.png") > 0
        assert mask[rows, columns].mean() > 0.85
        assert max(mask.any(0).sum(), mask.any(1).sum()) == pytest.approx(512 / 1.15, abs=12)


@pytest.mark.parametrize("tool", ["hmr", "spin"])
def test_parameters_score_as_the_truth(tool, cli, tmp_path):
    inputs, body = tmp_path / "in", load_body()
    assert (
        cli(
            "official",
            "inputs",
            tool.upper(),
            micro_dataset(),
            "--out",
            inputs,
            "--part",
            "validation",
        ).code
        == 0
    )
    for name, label, turn, middle, width in crop_frames(inputs):
        pose, betas = label.pose.copy(), label.betas[:10]
        pose[0] = (turn * Rotation.from_rotvec(pose[0])).as_rotvec()
        shift = (
            turn.apply(label.joints[0] - middle) - body.rest_joints(torch.tensor(betas))[0].numpy()
        )
        camera, matrices = [2 / width, *shift[:2]], Rotation.from_rotvec(pose).as_matrix()
        spin = {"camera": [camera], "pose": matrices[None], "betas": betas[None]}
        np.savez(
            inputs / f"{name}.npz",
            **spin if tool == "spin" else {"theta": np.r_[camera, pose.ravel(), betas]},
        )
    command = "official", "import", inputs, inputs, "--out", tmp_path / "out"
    assert "neutral SMPL" in cli(*command).err
    assert cli(*command, "--body", OPEN_BODY_PATH).code == 0
    scored = cli(
        "score",
        micro_dataset(),
        tmp_path / "out",
        "--part",
        "validation",
        "--tasks",
        "pose",
        "--json",
    )
    metrics = json.loads(scored.out)["metrics"]
    assert metrics["pel_mpjpe_mm"] < 10 and metrics["mpjpe_mm"] < 100


def test_the_stored_record_takes_results_as_people_leave_them(tmp_path):
    write_obj(tmp_path / "a run" / "Result_0.OBJ", np.eye(3), [[0, 1, 2]])
    (tmp_path / "a run" / "._result_000000.obj").write_bytes(b"\0\5")
    assert import_results(STORED, tmp_path, tmp_path / "out") == 1
    vertices, _ = read_mesh(Submission(tmp_path / "out").mesh_file(0))
    assert np.allclose(vertices, [[1, 0, 4], [0, -1, 4], [0, 0, 3]])


def test_missing_doubled_and_broken_results_are_refused(tmp_path):
    def refused(message, inputs=STORED):
        with pytest.raises(PhspdError, match=message):
            import_results(inputs, tmp_path / "run", tmp_path / "out")

    refused(r"1 of 1 images, such as result_000000\.obj")
    refused("phspd official inputs", tmp_path)
    write_obj(tmp_path / "run" / "result_000000.obj", np.eye(3), [[0, 1, 5]])
    refused("not a mesh")
    write_obj(tmp_path / "run" / "old" / "result_000000.obj", np.eye(3), [[0, 1, 2]])
    refused("the same image")
    newer = shutil.copytree(STORED, tmp_path / "newer") / "official.json"
    newer.write_text(json.dumps(json.loads(newer.read_text()) | {"version": 2}))
    refused("Upgrade", newer.parent)
    with pytest.raises(PhspdError, match="will not be overwritten"):
        write_inputs("pifu", micro_dataset(), tmp_path)


def test_interrupted_work_goes_on_but_changed_results_are_not_taken_for_done(tmp_path):
    inputs, run, out = tmp_path / "in", tmp_path / "run", tmp_path / "out"
    write_inputs("hmd", micro_dataset(), inputs, part="validation")
    kept, lost = (inputs / "000000.png").stat().st_mtime_ns, (inputs / "000004.png").read_bytes()
    (inputs / "000004.png").unlink()
    write_inputs("hmd", micro_dataset(), inputs, part="validation")
    assert (inputs / "000000.png").stat().st_mtime_ns == kept
    assert (inputs / "000004.png").read_bytes() == lost

    for number in range(6):
        write_obj(run / f"{number:04d}_mesh.obj", np.eye(3), [[0, 1, 2]])
    import_results(inputs, run, out)
    (out / "table0000.npz").unlink()
    import_results(inputs, run, out)
    assert len(Submission(out).index) == 6
    write_obj(run / "0002_mesh.obj", 12 * np.eye(3), [[0, 1, 2]])
    with pytest.raises(PhspdError, match="will not be overwritten"):
        import_results(inputs, run, out)
