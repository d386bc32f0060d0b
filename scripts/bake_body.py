"""Bake the open body from the `anny` package, as an ordinary SMPL .npz.

    pip install anny==0.6.2
    python scripts/bake_body.py

Labels name their body by its hash, so baking a different one cuts every stored label loose.
"""

import re
from collections.abc import Iterator

import anny
import numpy as np
import torch
from anny.face_segmentation import get_face_segmentation_mask
from scipy.sparse import coo_array, csr_array, eye_array, vstack
from scipy.sparse.csgraph import connected_components
from scipy.spatial.transform import Rotation
from thin_mesh import thin_mesh

from phspd.body.loading import OPEN_BODY_PATH
from phspd.body.skeleton import JOINT_NAMES, LIMB_JOINTS, PARENTS
from phspd.geometry.mesh import mesh_edges, unit, vertex_areas

PEOPLE, HELD_OUT, COMPONENTS, VERTICES = 1200, 100, 32, 5200
SMPL_PELVIS = np.array([0.0, -0.223, 0.028])
R_SMPL_ANNY = np.array([[1.0, 0, 0], [0, 0, 1], [0, -1, 0]])
COLLAR_LIFT = np.radians(8)

# For each SMPL joint: the bones whose heads average to it, and the bones whose skin it takes.
JOINTS = {
    "pelvis": ("root", "root|pelvis|spine05"),
    "spine1": ("spine0[34]", "spine0[34]"),
    "spine2": ("spine02", "spine02"),
    "spine3": ("spine01", "spine01"),
    "neck": ("neck01", "neck0[12]"),
    "head": ("neck03", "neck03|head|eye"),
    "hip": ("upperleg01", "upperleg"),
    "knee": ("lowerleg01", "lowerleg"),
    "ankle": ("foot", "foot"),
    "foot": (r"toe\d-1", "toe"),
    "collar": ("clavicle|shoulder01", "clavicle|shoulder01"),
    "shoulder": ("upperarm01", "upperarm"),
    "elbow": ("lowerarm01", "lowerarm"),
    "wrist": ("wrist", "wrist|metacarpal|finger1"),
    "hand": ("finger[2-5]-1", "finger[2-5]"),
}
INTERIOR = ["mouth_cavity", "tongue"] + [
    f"eye_{part}.{side}" for part in ("cavity", "front", "back") for side in "LR"
]
# Patterns of anny's local changes: (spread, share that follows the person's fat).
LOCAL_CHANGES = {
    r"measure-(waist|hips)-circ": (0.25, 0.3),
    r"measure-(thigh|upperarm|calf|knee)-circ|(upper|lower)(arm|leg)-fat": (0.14, 0.14),
    r"measure-(bust|underbust|neck)-circ|torso-scale-(depth|horiz)": (0.16, 0.17),
    r"hip-scale-(depth|horiz)|buttocks-volume|head-fat": (0.16, 0.12),
    r"stomach-pregnant": (0.1, 0.15),
    r"measure-(shoulder-dist|frontchest|napetowaist|waisttohip|neck-height)": (0.22, 0),
    r"measure-(upper|lower)(arm-length|leg-height)": (0.18, 0),
    r"muscle|vshape|-tone|valgus|breast-(dist|trans)": (0.16, 0),
    r"head-scale|(hand|foot)-scale-incr|(neck|head)-trans-forward": (0.16, 0),
}


def bones_matching(labels: list[str], column: int) -> np.ndarray:
    """(24, bones) of 0 and 1, by the patterns in one column of `JOINTS`."""
    rows = []
    for name in JOINT_NAMES:
        side, _, part = name.rpartition("_")
        suffix = {"left": ".L", "right": ".R", "": ""}[side]
        pattern = JOINTS[part][column]
        rows.append([bool(re.match(pattern, bone)) and bone.endswith(suffix) for bone in labels])
    return np.array(rows, float)


def sample_adults(model: anny.Anny, count: int) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """Vertices and bone heads, in anny's rest pose and SMPL's axes."""
    rng = np.random.default_rng(0)
    for _ in range(count // 50):
        female, fat = rng.beta(0.25, 0.25, 50), rng.normal(0.15, 1, 50)
        stature = rng.normal(1.77 - 0.13 * female, 0.085)
        ancestry = rng.dirichlet([0.6] * 3, 50).T
        phenotypes = {
            "gender": female,
            "age": rng.uniform(0.63, 1, 50),
            "height": (stature - 1.35 + 0.135 * female) / 1.09,  # anny's scale, measured
            "weight": 0.5 + 0.22 * fat + rng.normal(0, 0.12, 50),
            "muscle": rng.beta(2, 2, 50),
            "proportions": rng.beta(2, 2, 50),
            "cupsize": rng.normal(0.5 + 0.06 * fat, 0.16),
            "firmness": rng.beta(3, 3, 50),
            **dict(zip(("african", "asian", "caucasian"), ancestry, strict=True)),
        }
        draws: dict[str, np.ndarray] = {}
        changes = {}
        for label in model.local_change_labels:
            for pattern, (spread, with_fat) in LOCAL_CHANGES.items():
                if re.search(pattern, label):
                    # The thin cannot lose as much as the heavy can gain.
                    draw = rng.normal(with_fat * np.maximum(fat, 0.4 * fat), spread)
                    changes[label] = torch.tensor(
                        draws.setdefault(re.sub("^[lr]-", "", label), draw)
                    )
        rest = model(
            phenotype_kwargs={k: torch.tensor(v.clip(0, 1)) for k, v in phenotypes.items()},
            local_changes_kwargs=changes,
        )
        for vertices, heads in zip(rest["rest_vertices"], rest["rest_bone_heads"], strict=True):
            to_smpl = R_SMPL_ANNY.T * rng.normal(1, 0.02)
            yield vertices.numpy() @ to_smpl, heads.numpy() @ to_smpl


def outer_surface(model: anny.Anny) -> tuple[csr_array, np.ndarray]:
    """A light closed skin: the matrix that makes its vertices from anny's, and its faces."""
    template = model(phenotype_kwargs={"age": 0.75})["rest_vertices"][0].numpy()
    faces = model.faces.numpy()[~get_face_segmentation_mask(model, INTERIOR).numpy()]
    _, face_edges = mesh_edges(faces)
    on_rim = np.bincount(face_edges.ravel())[face_edges] == 1
    start, end = faces[on_rim], np.roll(faces, -1, axis=1)[on_rim]
    rims = coo_array((np.ones(len(start)), (start, end)), shape=(len(template),) * 2)
    hole = np.unique(connected_components(rims)[1][start], return_inverse=True)[1]
    centres = coo_array(
        (1 / np.bincount(hole)[hole], (hole, start)), (hole.max() + 1, len(template))
    )
    capped = vstack([eye_array(len(template)), centres]).tocsr()
    faces = np.r_[faces, np.c_[end, start, len(template) + hole]]
    index, faces = thin_mesh(capped @ template, faces, VERTICES)
    return capped[index], faces


def skin_weights(model: anny.Anny, from_anny: csr_array) -> np.ndarray:
    by_joint = bones_matching(model.bone_labels, 1).T[model.vertex_bone_indices.numpy()]
    weights = from_anny @ np.einsum("vk,vkj->vj", model.vertex_bone_weights.numpy(), by_joint)
    # Like SMPL and glTF, at most four joints move a vertex.
    np.put_along_axis(weights, np.argsort(weights, axis=1)[:, :-4], 0, axis=1)
    return weights / weights.sum(1, keepdims=True)


def to_t_pose(
    vertices: np.ndarray, joints: np.ndarray, knuckles: np.ndarray, weights: np.ndarray
) -> np.ndarray:
    """Vertices then joints in SMPL's rest pose. `knuckles` runs from little to index finger."""

    def aim(along: np.ndarray, across: np.ndarray, side: int) -> np.ndarray:
        targets = [[side, 0, 0], [0, 0, 1]]
        turn = Rotation.align_vectors(targets, unit(np.stack([along, across])), [np.inf, 1])
        return turn[0].as_matrix()

    turns = np.tile(np.eye(3), (24, 1, 1))
    for right, side in enumerate((1, -1)):
        hip, knee, ankle, collar, shoulder, elbow, wrist, hand = (
            joint + right for joint in (1, 4, 7, 13, 16, 18, 20, 22)
        )
        leg = joints[ankle] - joints[hip]
        turns[[hip, knee]] = Rotation.from_euler("z", np.arctan(leg[0] / leg[1])).as_matrix()
        turns[collar] = Rotation.from_euler("z", side * COLLAR_LIFT).as_matrix()
        upper, fore = joints[elbow] - joints[shoulder], joints[wrist] - joints[elbow]
        turns[shoulder] = aim(upper, fore, side)
        turns[elbow] = aim(fore, -upper, side)
        turns[[wrist, hand]] = aim(joints[hand] - joints[wrist], knuckles[right], side)
    rest = joints.copy()
    for joint, parent in enumerate(PARENTS[1:], start=1):
        rest[joint] = rest[parent] + turns[parent] @ (joints[joint] - joints[parent])
    # Skinning is inverted, so that lowering the arms again gives anny's surface exactly.
    back = turns.transpose(0, 2, 1)
    shift = weights @ (joints - np.einsum("jab,jb->ja", back, rest))
    blended = (weights @ back.reshape(24, 9)).reshape(-1, 3, 3)
    return np.r_[np.linalg.solve(blended, (vertices - shift)[..., None])[..., 0], rest]


def principal_shapes(people: np.ndarray, importance: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The mean, and (points, 3, COMPONENTS) directions scaled to one standard deviation."""
    mean = people.mean(0)
    weighted = ((people - mean) * np.sqrt(importance)[:, None]).reshape(len(people), -1)
    scores = np.linalg.eigh(weighted @ weighted.T)[1][:, : -COMPONENTS - 1 : -1]
    directions = np.tensordot(people - mean, scores, (0, 0)) / np.sqrt(len(people))
    outward = np.einsum("p,pc,pcb->b", importance, mean, directions)
    return mean, directions * np.sign(outward)


def joint_regressor(vertices: np.ndarray, joints: np.ndarray) -> np.ndarray:
    """Weights on nearby vertices that follow each joint through (points, 3, 1 + COMPONENTS)."""
    regressor = np.zeros((24, len(vertices)))
    for row, joint in zip(regressor, joints, strict=True):
        near = np.argsort(np.linalg.norm(vertices[..., 0] - joint[:, 0], axis=1))[:500]
        offsets = (vertices[near] - joint).reshape(len(near), -1)
        mix = np.linalg.solve(offsets @ offsets.T + 1e-7 * np.eye(len(near)), np.ones(len(near)))
        row[near] = mix / mix.sum()
    return regressor


def report(
    people: np.ndarray, mean: np.ndarray, directions: np.ndarray, importance: np.ndarray
) -> None:
    root = np.sqrt(importance).repeat(3)[:, None]
    for count in (10, 16, COMPONENTS):
        basis = directions[..., :count].reshape(-1, count)
        offsets = (people - mean).reshape(len(people), -1).T
        betas = np.linalg.lstsq(root * basis, root * offsets)[0]
        error = np.linalg.norm((offsets - basis @ betas).reshape(len(mean), 3, -1), axis=1).mean(1)
        surface = np.average(error[:-24], weights=importance[:-24])
        print(
            f"{count} components leave {1000 * surface:.1f} mm on the surface and "
            f"{1000 * error[-24:][list(LIMB_JOINTS)].mean():.1f} mm at the limb joints"
        )


def main() -> None:
    model = anny.Anny(local_changes="default", phenotypes="all", skinning_method="lbs")
    from_anny, faces = outer_surface(model)
    weights = skin_weights(model, from_anny)
    from_heads = bones_matching(model.bone_labels, 0)
    from_heads /= from_heads.sum(1, keepdims=True)
    index, little = ([model.bone_labels.index(f"finger{n}-1.{s}") for s in "LR"] for n in (2, 5))
    people = np.array([
        to_t_pose(from_anny @ vertices, from_heads @ heads, heads[index] - heads[little], weights)
        for vertices, heads in sample_adults(model, PEOPLE + HELD_OUT)
    ])  # fmt: skip

    areas = vertex_areas(people[:, :-24].mean(0), faces)
    importance = np.r_[0.8 * areas / areas.sum(), np.full(24, 0.2 / 24)]
    people -= (importance @ people)[:, None]
    mean, directions = principal_shapes(people[:PEOPLE], importance)
    report(people[PEOPLE:], mean, directions, importance)

    directions = directions.astype(np.float16)
    mean += SMPL_PELVIS - mean[-24]
    stacked = np.concatenate([mean[..., None], directions], axis=2)
    regressor = joint_regressor(stacked[:-24], stacked[-24:])
    misfit = np.tensordot(regressor, stacked[:-24], 1) - stacked[-24:]
    print(
        f"The regressor misses a joint by {1000 * np.linalg.norm(misfit, axis=(1, 2)).max():.2f} mm"
    )
    np.savez_compressed(
        OPEN_BODY_PATH,
        v_template=mean[:-24].astype(np.float32),
        shapedirs=directions[:-24],
        J_regressor=regressor.astype(np.float32),
        weights=weights.astype(np.float32),
        kintree_table=np.array([PARENTS, range(24)], np.int32),
        f=faces.astype(np.int32),
    )


if __name__ == "__main__":
    main()
