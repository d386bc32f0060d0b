"""The benchmark's vocabulary: tasks, their metrics, and what a method may be told."""

from typing import Literal, NamedTuple

Task = Literal["normals", "pose", "shape", "girths", "surface"]
Part = Literal["train", "validation", "test"]
ViewName = Literal["polarization", "color"]
Given = Literal["box", "mask", "joints2d"]
"""Truth that a method takes as input beside the image. The leaderboard shows it."""

GIRTHS = ("chest", "waist", "hips", "biceps", "forearm", "thigh")
MEASURES = (*GIRTHS, "height")


class Metric(NamedTuple):
    title: str
    share: bool = False
    """From 0 to 1, and higher is better. Every other metric is an error."""
    root: bool = False
    """Frames are combined by root mean square."""

    def text(self, value: float) -> str:
        return f"{value:.3f}" if self.share else f"{value:.2f}"


METRICS: dict[Task, dict[str, Metric]] = {
    "normals": {
        "mae_deg": Metric("MAE (°)"),
        "median_deg": Metric("Median (°)"),
        "under_11_25": Metric("Under 11.25°", share=True),
        "under_22_5": Metric("Under 22.5°", share=True),
        "under_30": Metric("Under 30°", share=True),
    },
    "pose": {
        "pel_mpjpe_mm": Metric("PEL-MPJPE (mm)"),
        "mpjpe_mm": Metric("MPJPE (mm)"),
        "pa_mpjpe_mm": Metric("PA-MPJPE (mm)"),
        "pa_rigid_mpjpe_mm": Metric("PA-MPJPE, no scale (mm)"),
        "pck": Metric("PCK", share=True),
    },
    "shape": {
        "pel_vertex_mm": Metric("Vertex, pelvis-aligned (mm)"),
        "vertex_mm": Metric("Vertex (mm)"),
        "rest_vertex_mm": Metric("Vertex at rest (mm)"),
    },
    "girths": {
        "girth_rmse_cm": Metric("Girth RMSE (cm)", root=True),
        **{f"{name}_rmse_cm": Metric(f"{name.title()} (cm)", root=True) for name in MEASURES},
    },
    "surface": {
        "chamfer_scaled_mm": Metric("Both ways, scaled (mm)"),
        "p2s_scaled_mm": Metric("P2S, scaled (mm)"),
        "p2s_visible_scaled_mm": Metric("P2S visible, scaled (mm)"),
        "cloud_to_mesh_scaled_mm": Metric("Points to mesh, scaled (mm)"),
        "chamfer_mm": Metric("Both ways (mm)"),
        "p2s_mm": Metric("P2S (mm)"),
        "p2s_visible_mm": Metric("P2S visible (mm)"),
        "cloud_to_mesh_mm": Metric("Points to mesh (mm)"),
    },
}
"""The first of each task is the one that it is ranked by."""


def ranked_metric(task: Task) -> str:
    return next(iter(METRICS[task]))
