"""Measure a run of group-shape, or of a rival, on people whom it has not met.

    python -m perf.group_shape RUN drawn DATASET --people 300
    python -m perf.group_shape RUN dressed DATASET --people 100
    python -m perf.group_shape RUN hidden DATASET
    python -m perf.group_shape RUN real LABELS...

`drawn` people come as the training bodies do, from another seed. `dressed` ones are the studio's,
with draped clothes, skirts, hair and uneven flesh, none of which training shows. Both take their
poses from DATASET's test part. LABELS are folders that `phspd annotate` wrote.
"""

import argparse
from pathlib import Path

import numpy as np
import roma

from phspd.benchmark.group_shape.combination import GROUP_SIZES
from phspd.benchmark.group_shape.grouping import opinions_of, predict_each
from phspd.benchmark.group_shape.measurements import measure_shape, sizes_of
from phspd.benchmark.group_shape.measuring import measure_images, open_shape_run
from phspd.benchmark.group_shape.occlusion import occlude
from phspd.benchmark.group_shape.proxy import COCO_POINTS
from phspd.benchmark.group_shape.scoring import score_groups, score_lines
from phspd.benchmark.group_shape.subjects import Subject
from phspd.benchmark.group_shape.synthesis import LOOSENESS, Photographer, outline, upright_poses
from phspd.benchmark.group_shape.take_views import take_pictures
from phspd.benchmark.splits import select_part
from phspd.benchmark.tasks import MEASURES
from phspd.body.girths import measure_vertices
from phspd.body.skeleton import JOINT_NAMES
from phspd.files import read_json
from phspd.simulation.person import make_person
from phspd.storage.dataset.reader import Dataset
from phspd.storage.opening import open_take
from phspd.text import align_columns

SEED, SHOTS = 987_654, GROUP_SIZES[-1]
HIDDEN = {
    "left_arm": ("left_shoulder", "left_elbow"),
    "right_leg": ("right_hip", "right_knee"),
    "bottom": ("left_hip", "left_knee", "right_hip", "right_knee"),
    "top": ("left_shoulder", "left_elbow", "right_shoulder", "right_elbow"),
}


def drawn(photographer, number):
    pictures, truth = photographer.shoot([number] * SHOTS, range(SHOTS))
    return Subject(str(number), pictures, sizes_of(photographer.body, truth["betas"][0].numpy()))


def dressed(photographer, number):
    person, rng = make_person(SEED + number, detail=0), np.random.default_rng([SEED, number])
    rotations, pelvis = photographer.views([rng] * SHOTS)
    posed = person.pose(roma.rotmat_to_rotvec(rotations).numpy(), pelvis.numpy(), np.arange(SHOTS))
    pictures = [
        outline(vertices, person.clothed_faces, points[COCO_POINTS], 4 * photographer.size, rng)
        for vertices, points in zip(posed.clothed, posed.keypoints, strict=True)
    ]
    naked = person.pose(np.zeros((1, 24, 3)), np.zeros((1, 3)), np.zeros(1)).naked[0]
    sizes = measure_vertices(photographer.body, naked)
    return Subject(str(number), pictures, np.array([sizes[name] for name in MEASURES]))


def print_groups(method, subjects):
    print("The mean body's RMSE (cm):", _mean_body_rmse(method, [s.truth for s in subjects]))
    for known_height in (False, True):
        scores = score_groups(method, subjects, occlusion=True, known_height=known_height)
        print(f"\nHalf of the images occluded, height {'known' if known_height else 'unknown'}")
        print("\n".join(score_lines(scores)))
        rmse = {(score.group, score.rule): score.rmse_cm["girths"] for score in scores}
        ratios = {r: round(rmse[g, r] / rmse["1", r], 3) for g, r in rmse if g == "4"}
        print("Groups of 4 against single images:", ratios)


def print_hidden(method, photographer, count):
    """Each picture whole and with one part hidden, so that nothing else differs."""
    whole, rng = photographer.shoot(range(count), [0] * count)[0], np.random.default_rng(SEED)

    def doubts(pictures):
        found = predict_each(method, pictures)
        opinions = opinions_of(method, found)
        shapes = (method.combined(opinions.only([row])) for row in range(count))
        margins = [measure_shape(method.run.body, shape).margins for shape in shapes]
        return np.array([each.pose_variance.sum(1) for each in found]), np.square(margins)

    before = doubts(whole)
    rows = [["Hidden", "Its joints", "Higher in", "Other limb joints", *MEASURES]]
    for occluder, names in HIDDEN.items():
        after = doubts([occlude(picture, [occluder], rng) for picture in whole])
        pose, girths = (np.log(new / old) for new, old in zip(after, before, strict=True))
        own, others = (
            pose[:, [JOINT_NAMES.index(name) - 1 for name in each]].mean(1)
            for each in (names, {*HIDDEN["top"], *HIDDEN["bottom"]} - {*names})
        )
        ratios = [f"{np.exp(each.mean()):.2f}" for each in (own, others, *girths.T)]
        rows.append([occluder, ratios[0], f"{(own > 0).mean():.0%}", *ratios[1:]])
    print("Variance with the part hidden, over that without (geometric mean)")
    print("\n".join(align_columns(rows)))


def print_real(method, folders):
    rows, misses, truths = [["Person", "Source", *MEASURES]], {False: [], True: []}, []
    for folder in folders:
        record = read_json(folder / "annotation.json")
        truths.append(fit := np.array([record["girths_m"][name] for name in MEASURES]))
        pictures = take_pictures(open_take(record["take"]), method.view)
        rows.append([record["name"], "depth fit", *(f"{100 * size:.1f}" for size in fit)])
        for known in misses:
            found = measure_images(method, pictures, fit[-1] if known else None).measurements
            margins = np.full(len(fit), np.nan) if found.margins is None else found.margins
            cells = [
                f"{100 * m:.1f}+-{100 * e:.1f}" for m, e in zip(found.metres, margins, strict=True)
            ]
            rows.append(["", f"{len(pictures)} images{', height' * known}", *cells])
            misses[known].append((np.abs(found.metres - fit)[:-1], margins[:-1]))
    print("\n".join(align_columns(rows)))
    for known, pairs in misses.items():
        errors, margins = np.transpose(pairs, (1, 0, 2))
        rmse, inside = 100 * np.sqrt(np.square(errors).mean()), (errors <= margins).sum()
        print(f"Height known: {known}. RMSE {rmse:.1f} cm, {inside} of {errors.size} inside")
    print("The mean body's RMSE (cm):", _mean_body_rmse(method, truths))


def _mean_body_rmse(method, truths):
    errors = (np.array(truths) - sizes_of(method.run.body, np.zeros(1)))[:, :-1]
    return round(100 * np.sqrt(np.square(errors).mean()), 2)


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("run", type=Path)
    parser.add_argument("what", choices=["drawn", "dressed", "hidden", "real"])
    parser.add_argument("data", type=Path, nargs="+")
    parser.add_argument("--people", type=int, default=200)
    parser.add_argument("--clothes", type=float, default=LOOSENESS, help="of drawn people")
    arguments = parser.parse_args()
    method, _ = open_shape_run(arguments.run)
    if arguments.what == "real":
        return print_real(method, arguments.data)
    poses = upright_poses(select_part(Dataset(arguments.data[0]), "test"))
    photographer = Photographer(method.run.body, poses, method.size, 1, arguments.clothes, SEED)
    if arguments.what == "hidden":
        return print_hidden(method, photographer, arguments.people)
    make = {"drawn": drawn, "dressed": dressed}[arguments.what]
    return print_groups(method, [make(photographer, n) for n in range(arguments.people)])


if __name__ == "__main__":
    main()
