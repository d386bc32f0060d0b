"""Submissions made from the micro dataset's own truth."""

import json
from dataclasses import replace

import numpy as np

from phspd.benchmark.splits import select_part
from phspd.benchmark.submission import Header, Prediction
from phspd.benchmark.submission_writer import SubmissionWriter
from phspd.benchmark.views import label_in_view, view_of
from phspd.storage.dataset.reader import Dataset
from tests.benchmark.micro import micro_dataset


def scored_frames():
    return select_part(Dataset(micro_dataset()), "test")


def write_truth(path, tasks, view="polarization", change=lambda prediction, sample: {}, **header):
    """`change` gives the fields in which each prediction differs from the truth."""
    frames = scored_frames()
    header = {"method": path.name, "body_model": frames[0].take.body_model} | header
    with SubmissionWriter(path, Header(tasks=tasks, view=view, **header)) as writer:
        for sample in frames:
            normals = view_of(sample, view).normals if "normals" in tasks else None
            truth = Prediction(normals, None, *label_in_view(sample, view)[:3])
            writer.add(sample.take.name, sample.frame, replace(truth, **change(truth, sample)))
    return path


def true_table():
    frames = scored_frames()
    keys = {"take": frames.index["take"].to_numpy(str), "frame": frames.index["frame"].to_numpy()}
    return keys | {"joints": frames.labels().joints}


def write_by_hand(path, table, **header):
    """As someone would with numpy alone."""
    path.mkdir(parents=True)
    content = {"version": 1, "method": path.name, "tasks": ["pose"]} | header
    (path / "submission.json").write_text(json.dumps(content))
    np.savez(path / "all.npz", **table)
    return path
