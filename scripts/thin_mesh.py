"""Thin a closed triangle mesh to a subset of its vertices, so that per-vertex data carries over."""

import heapq

import numpy as np

from phspd.geometry.mesh import face_area_normals, unit

EVENNESS = 0.002
"""How strongly short edges go first, against keeping the shape."""


def thin_mesh(vertices: np.ndarray, faces: np.ndarray, count: int) -> tuple[np.ndarray, np.ndarray]:
    """Collapse edges by quadric error. Returns the kept vertices' indices and the new faces."""
    mesh = _CollapsingMesh(vertices, faces)
    alive = set(np.unique(faces).tolist())
    version = np.zeros(len(vertices), int)
    queue = [(mesh.cost(a, b), a, b, 0) for a in alive for b in mesh.ring(a)]
    heapq.heapify(queue)
    while len(alive) > count:
        _, gone, kept, queued_at = heapq.heappop(queue)
        if queued_at != version[gone] + version[kept] or not mesh.can_collapse(gone, kept):
            continue
        mesh.collapse(gone, kept)
        alive.remove(gone)
        version[[gone, kept]] += 1
        for other in mesh.ring(kept):
            for a, b in ((kept, other), (other, kept)):
                heapq.heappush(queue, (mesh.cost(a, b), a, b, version[a] + version[b]))
    index, corners = np.unique(mesh.faces[sorted(set().union(*mesh.around))], return_inverse=True)
    return index, corners.reshape(-1, 3)


class _CollapsingMesh:
    def __init__(self, vertices: np.ndarray, faces: np.ndarray) -> None:
        self.vertices, self.faces = vertices, faces.copy()
        self.around: list[set[int]] = [set() for _ in vertices]
        for face, corners in enumerate(faces):
            for vertex in corners:
                self.around[vertex].add(face)
        scaled = face_area_normals(vertices, faces)
        planes = np.c_[unit(scaled), -(unit(scaled) * vertices[faces[:, 0]]).sum(1)]
        errors = np.einsum("f,fi,fj->fij", np.linalg.norm(scaled, axis=1), planes, planes)
        self.quadrics = np.zeros((len(vertices), 4, 4))
        np.add.at(self.quadrics, faces, errors[:, None])
        self.homogeneous = np.c_[vertices, np.ones(len(vertices))]

    def ring(self, vertex: int) -> set[int]:
        return set(self.faces[list(self.around[vertex])].ravel().tolist()) - {vertex}

    def cost(self, gone: int, kept: int) -> float:
        point, edge = self.homogeneous[kept], self.vertices[gone] - self.vertices[kept]
        error = point @ (self.quadrics[gone] + self.quadrics[kept]) @ point
        return float(error + EVENNESS * (edge @ edge) ** 2)

    def can_collapse(self, gone: int, kept: int) -> bool:
        shared = self.around[gone] & self.around[kept]
        if len(shared) != 2 or len(self.ring(gone) & self.ring(kept)) != 2:
            return False
        if abs(self.vertices[gone, 0]) < 1e-5 < abs(self.vertices[kept, 0]):
            return False  # The midline stays, so that the two sides thin alike.
        before = self.faces[list(self.around[gone] - shared)]
        after = np.where(before == gone, kept, before)
        old, new = (face_area_normals(self.vertices, faces) for faces in (before, after))
        longest = np.square(self.vertices[after] - self.vertices[after[:, [1, 2, 0]]]).sum(2).max(1)
        no_slivers = np.linalg.norm(new, axis=1) > 0.08 * longest
        return bool(no_slivers.all() and ((unit(old) * unit(new)).sum(1) > 0.3).all())

    def collapse(self, gone: int, kept: int) -> None:
        for face in self.around[gone] & self.around[kept]:
            for vertex in self.faces[face]:
                self.around[vertex].remove(face)
        for face in self.around[gone]:
            self.faces[face][self.faces[face] == gone] = kept
        self.around[kept] |= self.around[gone]
        self.around[gone] = set()
        self.quadrics[kept] += self.quadrics[gone]
