"""Measure runs of group-shape, or of its rivals, on people whom they have not met.

    python -m perf.group_shape dressed RUN... --data DATASET
    python -m perf.group_shape drawn RUN... --data DATASET
    python -m perf.group_shape hidden RUN... --data DATASET
    python -m perf.group_shape rendered RUN... --data FOLDER --people 54
    python -m perf.group_shape real RUN... --data LABELS...

`dressed` people are the studio's, with draped clothes and uneven flesh, which training does not
show. `drawn` ones come as the training bodies do, from another seed. Both are silhouettes, in the
poses of DATASET's test part. `rendered` ones also have colour and polarization images, so that
every method can be scored; they are synthesized into FOLDER. LABELS are from `phspd annotate`.
"""

import argparse
from dataclasses import replace
from functools import cache
from pathlib import Path

import numpy as np
import roma

from phspd.benchmark.close_up import close_up
from phspd.benchmark.group_shape.combination import GROUP_SIZES
from phspd.benchmark.group_shape.detector import detect_person
from phspd.benchmark.group_shape.grouping import opinions_of, predict_each
from phspd.benchmark.group_shape.measurements import measure_shape, sizes_of
from phspd.benchmark.group_shape.measuring import measure_images, open_shape_run
from phspd.benchmark.group_shape.occlusion import as_detected, occlude
from phspd.benchmark.group_shape.proxy import COCO_POINTS, make_picture
from phspd.benchmark.group_shape.scoring import score_groups, score_lines
from phspd.benchmark.group_shape.subjects import Subject, dataset_subjects
from phspd.benchmark.group_shape.synthesis import LENS, Photographer, upright_poses
from phspd.benchmark.group_shape.take_views import take_pictures
from phspd.benchmark.splits import select_part
from phspd.benchmark.synthetic.settings import SIZES, Share, SynthesisSettings
from phspd.benchmark.synthetic.synthesizing import synthesize
from phspd.benchmark.tasks import MEASURES
from phspd.body.girths import measure_vertices
from phspd.body.skeleton import JOINT_NAMES
from phspd.files import read_json
from phspd.geometry.raster import render_depth
from phspd.simulation.person import make_person
from phspd.storage.dataset.layout import is_dataset
from phspd.storage.dataset.reader import Dataset
from phspd.storage.opening import open_take
from phspd.text import align_columns

SEED, SHOTS, PIXELS = 987_654, GROUP_SIZES[-1], 256
HIDDEN = {
    "left_arm": ("left_shoulder", "left_elbow"),
    "right_leg": ("right_hip", "right_knee"),
    "bottom": ("left_hip", "left_knee", "right_hip", "right_knee"),
    "top": ("left_shoulder", "left_elbow", "right_shoulder", "right_elbow"),
}


def drawn(photographer, number):
    pictures, truth = photographer.shoot([number], SHOTS)
    return Subject(str(number), pictures, sizes_of(photographer.body, truth["betas"][0].numpy()))


def dressed(photographer, number):
    person, rng = make_person(SEED + number, detail=0), np.random.default_rng([SEED, number])
    (rotations,), (pelvis,) = photographer.views([rng], SHOTS)
    posed = person.pose(roma.rotmat_to_rotvec(rotations).numpy(), pelvis.numpy(), np.arange(SHOTS))
    pictures = []
    for vertices, points in zip(posed.clothed, posed.keypoints, strict=True):
        camera = close_up(LENS, vertices, PIXELS, room := rng.uniform(1.1, 1.35))
        mask = render_depth(camera, vertices, person.clothed_faces) > 0
        keypoints = as_detected(camera.project(points[COCO_POINTS])[0], PIXELS / room, rng)
        pictures.append(make_picture(camera, mask * np.uint8(255), mask, keypoints))
    naked = person.pose(np.zeros((1, 24, 3)), np.zeros((1, 3)), np.zeros(1)).naked[0]
    sizes = measure_vertices(photographer.body, naked)
    return Subject(str(number), pictures, np.array([sizes[name] for name in MEASURES]))


def rendered(method, folder, count):
    """Each seed of the synthetic dataset has people of its own. Here each has one take."""
    one_take = Share(1, SHOTS)
    size = replace(SIZES["small"], points=64, train=one_take, validation=one_take, test=one_take)
    subjects = []
    while len(subjects) < count:
        seed = SEED + len(subjects)
        if not is_dataset(path := folder / str(seed)):
            synthesize(path, SynthesisSettings(size, seed), workers=0)
        found = dataset_subjects(method, Dataset(path))
        subjects += [each._replace(name=f"{seed} {each.name}") for each in found]
    return subjects[:count]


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
    whole, rng = photographer.shoot(range(count), 1)[0], np.random.default_rng(SEED)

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


def print_real(method, folders, photos):
    rows, misses, truths = [["Person", "Source", *MEASURES]], {False: [], True: []}, []
    for folder in folders:
        record = read_json(folder / "annotation.json")
        truths.append(fit := np.array([record["girths_m"][name] for name in MEASURES]))
        pictures = _pictures_of(record["take"], method.view, photos)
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


@cache
def _pictures_of(take, view, photos):
    pictures = take_pictures(open_take(take), view)
    if not photos:
        return pictures
    found = ((name, each, detect_person(each.image)) for name, each in pictures.items())
    return {name: make_picture(each.camera, each.image, *it) for name, each, it in found if it}


def _mean_body_rmse(method, truths):
    errors = (np.array(truths) - sizes_of(method.run.body, np.zeros(1)))[:, :-1]
    return round(100 * np.sqrt(np.square(errors).mean()), 2)


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("what", choices=["dressed", "drawn", "hidden", "rendered", "real"])
    parser.add_argument("runs", type=Path, nargs="+")
    parser.add_argument("--data", type=Path, nargs="+", required=True)
    parser.add_argument("--people", type=int, default=200)
    parser.add_argument("--clothes", type=float, default=1.0, help="of drawn people")
    parser.add_argument("--photos", action="store_true", help="find real people by colour alone")
    arguments = parser.parse_args()
    what, data, count = arguments.what, arguments.data, arguments.people
    methods = {run: open_shape_run(run)[0] for run in arguments.runs}
    if what in ("dressed", "drawn", "hidden"):
        body = methods[arguments.runs[0]].run.body
        poses = upright_poses(select_part(Dataset(data[0]), "test"))
        photographer = Photographer(body, poses, PIXELS, 1, arguments.clothes, SEED)
    if make := {"drawn": drawn, "dressed": dressed}.get(what):
        subjects = [make(photographer, number) for number in range(count)]
    for run, method in methods.items():
        print(f"\n== {run}")
        if what == "real":
            print_real(method, data, arguments.photos)
        elif what == "hidden":
            print_hidden(method, photographer, count)
        else:
            print_groups(method, subjects if make else rendered(method, data[0], count))


if __name__ == "__main__":
    main()
