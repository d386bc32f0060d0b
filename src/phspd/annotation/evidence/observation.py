"""Read a take and find the subject in it: the part that both recipes share."""

from collections import deque
from collections.abc import Callable, Iterator
from concurrent.futures import Executor, Future
from dataclasses import dataclass, field, replace
from typing import TypeVar

import numpy as np

from phspd.annotation.evidence.floor import Floor, find_floor
from phspd.annotation.evidence.person import PersonPixels, find_in_each
from phspd.annotation.keypoints.source import DepthFrame, KeypointSource, SubjectKeypoints
from phspd.errors import UnreadableFrameError
from phspd.geometry.camera import Camera
from phspd.storage.take import Take

CHUNK_FRAMES = 16
_BORROW_KEYPOINTS_FRAMES = 3
Result = TypeVar("Result")


@dataclass(frozen=True)
class Observation:
    """A few frames of the subject."""

    frames: np.ndarray
    depths: list[DepthFrame]
    keypoints: SubjectKeypoints
    floor: Floor | None

    def only(self, row: int) -> "Observation":
        rows = slice(row, row + 1)
        cameras, *arrays = vars(self.keypoints).values()
        keypoints = SubjectKeypoints(cameras, *(values[rows] for values in arrays))
        return Observation(self.frames[rows], self.depths[rows], keypoints, self.floor)

    def thinned(self, steps: dict[str, int]) -> "Observation":
        """With each view's image as its `thinned` camera would have taken it."""
        depths: list[DepthFrame] = [
            {name: depth[:: steps[name], :: steps[name]].copy() for name, depth in frame.items()}
            for frame in self.depths
        ]
        return replace(self, depths=depths)

    def person(self, camera: Camera) -> dict[int, PersonPixels]:
        """The subject's pixels in one view, for each row that has its image."""
        rows = np.flatnonzero([camera.name in frame for frame in self.depths])
        apart = np.abs(self.frames[rows, None] - self.frames)
        apart = np.where(self.keypoints.fused_confidence.any(axis=1), apart, np.inf)
        lenders = np.where(apart.min(1) <= _BORROW_KEYPOINTS_FRAMES, apart.argmin(1), rows)
        depths = [self.depths[row][camera.name] for row in rows]
        found = find_in_each(camera, depths, self.keypoints.fused[lenders], self.floor)
        return dict(zip(rows.tolist(), found, strict=True))


@dataclass
class Observer:
    take: Take
    pool: Executor
    floor: Floor | None = None
    seek_floor: bool = True
    """Until the first frames with somebody in them."""
    problems: set[str] = field(default_factory=set)
    """One message for each image that was missing or damaged."""

    def observe(
        self,
        frames: np.ndarray,
        source: KeypointSource,
        digest: Callable[[Observation], Result],
    ) -> Iterator[Result]:
        """Yield `digest` of each chunk of frames, in order, in bounded memory.

        Tracking has to go frame by frame, so the pool decodes ahead of it and digests behind it.
        """
        chunks = np.array_split(frames, -(-len(frames) // CHUNK_FRAMES))
        decoding: deque[list[Future[DepthFrame]]] = deque()
        digesting: deque[Future[Result]] = deque()

        def decode(chunk: np.ndarray) -> None:
            decoding.append([self.pool.submit(self.depths_of, int(frame)) for frame in chunk])

        decode(chunks[0])
        for index, chunk in enumerate(chunks):
            if index + 1 < len(chunks):
                decode(chunks[index + 1])
            depths = [future.result() for future in decoding.popleft()]
            keypoints = source.detect(chunk, depths)
            self.problems.update(getattr(source, "problems", ()))
            if self.seek_floor and keypoints.fused_confidence.any():
                self.floor = find_floor(self.take.rig.of_kind("depth"), depths, keypoints.fused)
                self.seek_floor = False
            observation = Observation(chunk, depths, keypoints, self.floor)
            digesting.append(self.pool.submit(digest, observation))
            while digesting and (len(digesting) > 2 or digesting[0].done()):
                yield digesting.popleft().result()
        while digesting:
            yield digesting.popleft().result()

    def depths_of(self, frame: int) -> DepthFrame:
        depths = {}
        for camera in self.take.rig.of_kind("depth"):
            try:
                depths[camera.name] = self.take.depth(camera, frame)
            except UnreadableFrameError as error:
                self.problems.add(str(error))
        return depths
