"""Writing one sequence in PHSPD v1's layout, for code that reads nothing else."""

import pickle
from pathlib import Path

import cv2
import numpy as np
from scipy.io import savemat
from scipy.spatial.transform import Rotation

from phspd.files import atomic_path, write_bytes, write_text
from phspd.geometry.camera import Camera
from phspd.geometry.rig import Rig
from phspd.storage import phspd_layout as layout
from phspd.storage.images import write_image
from phspd.storage.phspd_labels import PublishedLabels


class PhspdWriter:
    """The world of `rig` is its polarization camera's frame, and its lenses are radial only.

    Each depth camera is a view, in order. Images are given unmirrored.
    """

    def __init__(self, root: Path, sequence: str, rig: Rig):
        self.root, self.sequence, self.rig = root, sequence, rig
        self._view = {camera.device: n for n, camera in enumerate(rig.of_kind("depth"), start=1)}

    def image_path(self, camera: Camera, frame: int) -> Path:
        """For a polarization camera, the second file of the pair, which is written last."""
        if camera.kind == "polarization":
            return self._path(layout.POLAR_FOLDER, f"{layout.POLAR_PREFIXES[1]}{frame}.jpg")
        name = f"depth_{frame}.png" if camera.kind == "depth" else f"color_{frame}.jpg"
        return self._path(f"{camera.kind}/view{self._view[camera.device]}", name)

    def write_image(self, camera: Camera, frame: int, image: np.ndarray) -> None:
        """Depth in uint16 millimetres, colour in RGB, or (H, W, 4) uint8 polarizer channels."""
        if camera.kind != "polarization":
            write_image(self.image_path(camera, frame), cv2.flip(image, 1))
            return
        for prefix, (blue, green) in zip(layout.POLAR_PREFIXES, [(0, 1), (2, 3)], strict=True):
            packed = np.dstack([np.zeros_like(image[..., 0]), image[..., green], image[..., blue]])
            # The release's own JPEG settings add more noise than a body polarizes.
            write_image(self._path(layout.POLAR_FOLDER, f"{prefix}{frame}.jpg"), packed, 100)

    def write_mask(self, camera: Camera, frame: int, mask: np.ndarray) -> None:
        if camera.kind == "depth":
            folder = f"depth_segmentation/view{self._view[camera.device]}"
            with atomic_path(self._path(folder, f"seg_depth_{frame}.mat")) as partial:
                savemat(str(partial), {"uv": np.argwhere(mask)[:, ::-1].astype(np.uint16) + 1})
            return
        owner = "polar" if camera.kind == "polarization" else f"color{self._view[camera.device]}"
        left, top, width, height = cv2.boundingRect(mask.view(np.uint8))
        crop = mask[top : top + height, left : left + width].astype(np.uint8)
        path = self._path(f"mask/{owner}_mask", f"mask_{frame}.pkl")
        write_bytes(path, _pickled([crop, left, left + width, top, top + height]))

    def write_labels(self, labels: PublishedLabels) -> None:
        count = len(labels.frame)
        smpl = np.hstack([labels.transl, labels.betas, labels.pose.reshape(count, -1)])
        tables = {layout.SMPL_FILE: smpl, layout.JOINTS_FILE: labels.joints.reshape(count, -1)}
        for name, values in tables.items():
            line = "%d" + " %.6f" * values.shape[1] + "\n"
            rows = zip(labels.frame.tolist(), values.tolist(), strict=True)
            text = "".join(line % (frame, *row) for frame, row in rows)
            write_text(self._path(layout.LABELS_FOLDER, name), text)

    def calibration(self) -> bytes:
        """The content of a CamParams pickle."""
        cameras, T = {"p": self.rig.of_kind("polarization")[0]}, {}
        for view, depth in enumerate(self.rig.of_kind("depth"), start=1):
            cameras[f"d{view}"], T[f"d{view}p"] = depth, depth.T_camera_world
            if color := self.rig.sibling(depth, "color"):
                cameras[f"c{view}"] = color
                T[f"cd{view}"] = color.T_camera_world @ depth.T_world_camera
        stored = {"scale": 1.0, "fps": self.rig.fps} | {k: _seven_numbers(v) for k, v in T.items()}
        for key, camera in cameras.items():
            radial = np.pad(camera.distortion, (0, 5))[[0, 1, 4]]
            stored[f"param_{key}"] = [*camera.K.diagonal()[:2], *camera.K[:2, 2], *radial]
            stored[f"size_{key}"] = [camera.width, camera.height]
        return _pickled({key: np.array(value, np.float32) for key, value in stored.items()})

    def _path(self, folder: str, name: str) -> Path:
        return self.root / folder / self.sequence / name


def _seven_numbers(T: np.ndarray) -> list[float]:
    wxyz = Rotation.from_matrix(T[:3, :3]).as_quat(canonical=True, scalar_first=True)
    return [*wxyz, *1000 * T[:3, 3]]


def _pickled(content: object) -> bytes:
    # numpy 2 still opens its old module's name, whereas the authors' numpy knows no other.
    return pickle.dumps(content, protocol=3).replace(b"cnumpy._core.", b"cnumpy.core.")
