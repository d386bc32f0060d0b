"""The method that every other must beat: it never looks at the image."""

from collections.abc import Iterator, Sequence

from scipy.spatial.transform import Rotation

from phspd.benchmark.method import Method, Observation, Prediction, Training
from phspd.benchmark.submission import PARAMETERS
from phspd.benchmark.tasks import Task
from phspd.geometry.mesh import unit
from phspd.storage.arrays import read_arrays, write_arrays

MEAN_FILE = "mean.npz"


class Constant(Method):
    """The mean body of the training frames, and normals that face the camera."""

    tasks: tuple[Task, ...] = ("normals", "pose", "shape", "girths", "surface")

    def train(self, training: Training) -> None:
        labelled, mean = training.train.subset(training.train.index["has_label"]), {}
        if len(labelled):
            betas, pose, transl, joints = labelled.labels()
            turns = [Rotation.from_rotvec(joint).mean() for joint in pose.swapaxes(0, 1)]
            mean = {
                "betas": betas.mean(axis=0, dtype=float),
                "pose": Rotation.concatenate(turns).as_rotvec(),
                "transl": transl.mean(axis=0, dtype=float),
                "joints": joints.mean(axis=0, dtype=float),
            }
        write_arrays(self.run.folder / MEAN_FILE, mean)

    def load(self) -> None:
        self._mean = read_arrays(self.run.folder / MEAN_FILE, ("joints", *PARAMETERS))

    def predict(self, observations: Sequence[Observation]) -> Iterator[Prediction]:
        body = [self._mean.get(name) for name in ("joints", *PARAMETERS)]
        for observation in observations:
            yield Prediction(-unit(observation.camera.pixel_rays), *body)  # type: ignore[arg-type]
