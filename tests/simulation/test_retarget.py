import re

import numpy as np
import pytest
from scipy.spatial.transform import Rotation

from phspd.body.loading import load_body
from phspd.body.skeleton import JOINT_NAMES, PARENTS
from phspd.errors import PhspdError
from phspd.geometry.mesh import unit
from phspd.simulation.actions import generate_motion
from phspd.simulation.bvh import read_bvh
from phspd.simulation.retarget import joint_positions, load_motion

Y_UP_TO_Z_UP = Rotation.from_euler("x", 90, degrees=True)


@pytest.fixture(scope="module")
def rest():
    return load_body().joint_template.double().numpy()


@pytest.fixture(scope="module")
def kick(rest):
    return generate_motion("kicking", 1, rest).at(np.arange(25) / 25)


def bvh_text(rest, pose, transl, order="ZXY", axes=None):
    """SMPL's skeleton in centimetres."""
    axes = axes or Rotation.identity()
    written = []

    def block(joint):
        written.append(joint)
        offset = axes.apply(rest[joint] - rest[PARENTS[joint]]) * 100 if joint else np.zeros(3)
        head = "JOINT" if joint else "ROOT"
        channels = "3" if joint else "6 Xposition Yposition Zposition"
        channels += "".join(f" {axis}rotation" for axis in order)
        inner = "".join(block(j) for j, parent in enumerate(PARENTS) if parent == joint)
        inner = inner or "End Site\n{\nOFFSET 0 1 0\n}\n"
        fields = "OFFSET {:.4f} {:.4f} {:.4f}\n".format(*offset) + f"CHANNELS {channels}\n"
        return f"{head} {JOINT_NAMES[joint]}\n{{\n{fields}{inner}}}\n"

    hierarchy = block(0)
    turns = Rotation.from_rotvec(axes.apply(pose[:, written].reshape(-1, 3)))
    angles = turns.as_euler(order, degrees=True).reshape(len(pose), -1)
    rows = np.hstack([axes.apply(transl + rest[0]) * 100, angles])
    lines = "".join(" ".join(f"{value:.4f}" for value in row) + "\n" for row in rows)
    return f"HIERARCHY\n{hierarchy}MOTION\nFrames: {len(rows)}\nFrame Time: 0.04\n{lines}"


def assert_same_movement(motion, rest, pose, transl, metres):
    assert motion.duration == pytest.approx((len(pose) - 1) / 25)
    difference = joint_positions(rest, motion.pose, motion.transl) - joint_positions(
        rest, pose, transl
    )
    assert np.abs(difference - difference.mean(axis=(0, 1)) * [1, 0, 1]).max() < metres


SAVED_AS = {
    "clean": lambda text: text,
    "Windows": lambda text: "\ufeff" + text.replace("\n", "\r\n"),
    "old Mac": lambda text: text.replace("\n", "\r"),
    "tabs": lambda text: text.replace(" ", "\t ").replace("\n", " \n\n"),
    "upper case": str.upper,
    "decimal commas": lambda text: text.replace(".", ","),
    "braces in line": lambda text: text.replace("\n{", " {"),
    "name space": lambda text: re.sub(r"(ROOT|JOINT) ", r"\1 mixamorig:", text),
}


@pytest.mark.parametrize("form", SAVED_AS)
def test_bvh_comes_back_however_it_was_saved(tmp_path, rest, kick, form):
    path = tmp_path / "coup de pié.BVH"
    path.write_bytes(SAVED_AS[form](bvh_text(rest, *kick)).encode())
    assert_same_movement(load_motion(path, rest), rest, *kick, metres=0.01)


@pytest.mark.parametrize("options", [{"order": "XZY"}, {"axes": Y_UP_TO_Z_UP}])
def test_bvh_in_other_axes(tmp_path, rest, kick, options):
    (path := tmp_path / "a.bvh").write_text(bvh_text(rest, *kick, **options))
    assert_same_movement(load_motion(path, rest), rest, *kick, metres=0.01)


def test_an_added_t_pose_is_skipped_but_a_held_one_is_not(tmp_path, rest, kick):
    pose, transl = kick
    added = np.concatenate([0 * pose[:1], pose]), np.concatenate([transl[:1], transl])
    (path := tmp_path / "a.bvh").write_text(bvh_text(rest, *added))
    assert_same_movement(load_motion(path, rest), rest, *kick, metres=0.01)
    path.write_text(bvh_text(rest, 0 * pose, 0 * transl))
    assert len(load_motion(path, rest).pose) == len(pose)


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda text: text[:-200], "25 frames need"),
        (lambda text: text[:500], "no MOTION"),
        (lambda text: "", "no MOTION"),
        (lambda text: text.replace("Time: 0.04", "Time: 0"), "Frame Time"),
        (lambda text: text.rsplit(" ", 1)[0] + " nan", "not finite"),
        (lambda text: text.replace("OFFSET", "OFSET", 1), "pelvis has no OFFSET"),
        (lambda text: text.replace("left_knee", "bone7"), "Rename that joint to 'left_knee'"),
        (lambda text: re.sub(r"OFFSET .*", "OFFSET 0 0 0", text), "T-pose"),
    ],
)
def test_a_damaged_bvh_is_named_with_its_fault(tmp_path, rest, kick, damage, message):
    (path := tmp_path / "bad.bvh").write_text(damage(bvh_text(rest, *kick)))
    with pytest.raises(PhspdError, match=rf"bad\.bvh.*{message}"):
        load_motion(path, rest)


@pytest.mark.parametrize(("rate", "width"), [("mocap_framerate", 156), ("mocap_frame_rate", 165)])
def test_amass_is_turned_upright_and_centred(tmp_path, rest, kick, rate, width):
    pose, transl = kick
    poses = np.full((len(pose), width), 0.3)
    poses[:, :66] = pose[:, :22].reshape(-1, 66)
    poses[:, :3] = (Y_UP_TO_Z_UP * Rotation.from_rotvec(pose[:, 0])).as_rotvec()
    trans = Y_UP_TO_Z_UP.apply(transl) + np.array([4, -3, 0.2])
    np.savez(tmp_path / "a.npz", poses=poses, trans=trans, **{rate: 25.0})
    motion = load_motion(tmp_path / "a.npz", rest)
    assert_same_movement(motion, rest, *kick, metres=0.005)
    assert np.abs(motion.transl[:, ::2]).max() < 0.15
    assert load_motion(tmp_path / "a.npz", rest, seconds=0.4).duration == pytest.approx(0.4)


def test_other_files_are_refused(tmp_path, rest):
    np.savez(tmp_path / "shape.npz", betas=np.zeros(16))
    np.savez(tmp_path / "pickled.npz", poses=np.array([{}]), trans=0, mocap_framerate=30)
    (tmp_path / "text.npz").write_text("hello")
    for name in ("shape.npz", "pickled.npz", "text.npz", "absent.npz", "absent.bvh", "clip.fbx"):
        with pytest.raises(PhspdError, match=re.escape(name)):
            load_motion(tmp_path / name, rest)


@pytest.mark.parametrize(
    ("clip", "arm"),
    [
        ("02_04", ("LeftArm", "LeftForeArm", "LeftHand")),
        ("07_12", ("LeftArm", "LeftForeArm", "LeftHand")),
        ("13_32", ("lShldr", "lForeArm", "lHand")),
    ],
)
def test_cmu_clips_keep_their_limbs_directions_on_proper_hinges(data, rest, clip, arm):
    source = read_bvh(data / "motion" / f"{clip}.bvh")
    motion = load_motion(data / "motion" / f"{clip}.bvh", rest)
    joints = joint_positions(rest, motion.pose, motion.transl)
    theirs = source.joints[-len(joints) :, [source.names.index(name) for name in arm]]
    ours = joints[:, [16, 18, 20]]
    assert unit(np.diff(ours, axis=1)) == pytest.approx(unit(np.diff(theirs, axis=1)), abs=1e-3)
    assert 1 <= len(source.joints) - len(joints) <= 2
    assert np.linalg.norm(np.diff(joints, axis=0), axis=-1).max() * motion.fps < 9
    assert np.abs(motion.pose[:, [4, 5], 1:]).max() < 0.1
    assert np.abs(motion.pose[:, [18, 19], ::2]).max() < 0.1
    assert 0.02 < joints[:, [10, 11], 1].min() < 0.05
