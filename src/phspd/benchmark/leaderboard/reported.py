"""Tables II to VII of HumanSfP (Zou et al., arXiv 2108.06834), as its authors report them."""

from phspd.benchmark.leaderboard.tables import Table

REPORTED_TITLE = "Reported by the authors of HumanSfP"
REPORTED_NOTE = (
    'From Zou et al., "Human Pose and Shape Estimation from Single Polarization Images" '
    "(arXiv 2108.06834). These figures were not computed by phspd, and are not ranked against "
    "its results. The authors' code picks its checkpoint on the test set."
)
_POSE_COLUMNS = (
    "Method, Input, SURREAL PEL-MPJPE, SURREAL PA-MPJPE, SURREAL PCK, "
    "PHSPD MPJPE, PHSPD PEL-MPJPE, PHSPD PA-MPJPE, PHSPD PCK"
)


def _table(title: str, header: str, *rows: str) -> Table:
    names, cells = header.split(", "), [row.split(", ") for row in rows]
    return Table(title, "Reported by its authors.", names, cells, 1 + ("Input" in names))


REPORTED = (
    _table(
        "Table II: normals on DeepSfP's set, MAE (°)",
        "Method, Dragon, Horse, Christmas, Box, Flamingo, Vase, Whole set",
        "HeightfP, 49.16, 55.87, 39.68, 31.00, 36.05, 36.88, 41.44",
        "DeepSfP, 21.55, 22.27, 13.50, 23.31, 20.19, 10.32, 18.52",
        "HumanSfP1, 18.71, 21.27, 8.56, 21.94, 20.51, 9.20, 17.22",
        "HumanSfP2, 16.88, 19.64, 8.57, 22.04, 20.44, 9.18, 16.73",
    ),
    _table(
        "Table III: normals of people, MAE (°)",
        "Method, SURREAL, PHSPD",
        "HeightfP, 20.03, 39.95",
        "DeepSfP, 7.59, 23.08",
        "HumanSfP1, 7.08, 22.06",
        "HumanSfP2, 6.79, 21.36",
    ),
    _table(
        "Table IV: pose, errors in mm",
        _POSE_COLUMNS,
        "HMR, color, 135.95, 100.66, 0.53, -, 106.27, 68.58, 0.57",
        "SPIN, color, 95.08, 80.67, 0.58, -, 91.92, 49.79, 0.64",
        "HMR (polar), polarization, 113.82, 86.85, 0.55, 113.74, 88.24, 59.05, 0.68",
        "HumanSfP1, polarization, 84.78, 60.82, 0.72, 66.97, 63.12, 42.08, 0.83",
        "HumanSfP2, polarization, 59.17, 46.58, 0.85, 62.04, 54.98, 36.88, 0.88",
    ),
    _table(
        "Table V: clothed shape on PHSPD",
        "Method, Input, P2S (mm)",
        "DepthHuman, color, 83.86",
        "PIFuHD, color, 67.05",
        "PIFu, color, 62.13",
        "HMD, color, 43.72",
        "PaMIR, color, 47.24",
        "HumanSfP2 (initial), polarization, 39.79",
        "HumanSfP2, polarization, 38.24",
    ),
    _table(
        "Table VI: ablation of the normals, MAE (°)",
        "Method, SURREAL, PHSPD",
        "HumanSfP2 (color), 13.44, 24.79",
        "HumanSfP2 (no-prior), 12.16, 24.75",
        "HumanSfP2, 6.79, 21.36",
    ),
    _table(
        "Table VII: ablation of the pose network's input, errors in mm",
        _POSE_COLUMNS,
        "HumanSfP1, polarization, 99.33, 70.19, 0.65, 85.74, 83.70, 54.90, 0.72",
        "HumanSfP1, polarization + mask, 95.28, 67.84, 0.67, 75.76, 73.04, 50.59, 0.77",
        "HumanSfP1, polarization + normals, 84.78, 60.82, 0.72, 66.97, 63.12, 42.08, 0.83",
        "HumanSfP2 (color), color, 96.27, 74.88, 0.69, 88.55, 77.97, 54.32, 0.74",
        "HumanSfP2 (color), color + mask, 84.84, 62.74, 0.73, 80.79, 71.58, 44.55, 0.80",
        "HumanSfP2 (color), color + normals, 80.28, 59.39, 0.76, 76.34, 68.23, 41.95, 0.84",
        "HumanSfP2, polarization, 74.12, 56.39, 0.78, 70.73, 63.82, 44.05, 0.83",
        "HumanSfP2, polarization + mask, 72.20, 55.48, 0.78, 68.95, 60.28, 41.58, 0.85",
        "HumanSfP2, polarization + normals, 59.17, 46.58, 0.85, 62.04, 54.98, 36.88, 0.88",
    ),
)
