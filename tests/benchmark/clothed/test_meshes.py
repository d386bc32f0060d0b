import numpy as np
import pytest
import trimesh

from phspd.benchmark.clothed.mesh_files import read_obj, write_mesh
from phspd.benchmark.clothed.pictures import draw_comparison, draw_sides
from phspd.benchmark.clothed.truth import clothed_surface, contains, synthetic_surface
from phspd.benchmark.splits import select_part
from phspd.benchmark.submission import Mesh
from phspd.body.loading import load_body
from phspd.errors import PhspdError
from phspd.storage.dataset.reader import Dataset
from tests.benchmark.micro import micro_dataset

_BOX = trimesh.creation.box((0.2, 1.6, 0.6))
BOX = Mesh(_BOX.vertices + np.array([0, 0.3, 3]), np.array(_BOX.faces))


@pytest.mark.parametrize("suffix", [".ply", ".OBJ", ".glb"])
def test_another_library_reads_the_same_mesh(suffix, tmp_path):
    write_mesh(path := tmp_path / f"é b{suffix}", BOX)
    mesh = trimesh.load_scene(path, process=False).to_mesh()
    y_up = [1, -1, -1] if suffix == ".glb" else 1
    assert np.allclose(mesh.triangles, BOX.vertices[BOX.faces] * y_up, atol=1e-5)


def test_what_cannot_be_written_is_refused(tmp_path):
    with pytest.raises(PhspdError, match=r"\.ply"):
        write_mesh(tmp_path / "a.stl", BOX)
    with pytest.raises(PhspdError, match="not finite"):
        write_mesh(tmp_path / "a.glb", Mesh(BOX.vertices * np.nan, BOX.faces))
    assert not list(tmp_path.iterdir())


def test_obj_is_read_as_programs_save_it(tmp_path):
    text = "v 0 0 1 .5 .5 .5\r\nvn 0 0 1\r\nv\t1e0 0 1\r\n# c\r\nv 0 1 1\r\nf 1//1 2/1/1 3 # c\r\n"
    (path := tmp_path / "a.obj").write_bytes(text.encode("utf-8-sig"))
    vertices, faces = read_obj(path)
    assert vertices.tolist() == [[0, 0, 1], [1, 0, 1], [0, 1, 1]] and faces.tolist() == [[0, 1, 2]]


@pytest.mark.parametrize("end", ["", "f 1 2", "f 1 2 4", "f 1 2 3 1", "f ", "v nan 0 0\nf 1 2 3"])
def test_a_broken_obj_is_named(end, tmp_path):
    (path := tmp_path / "cut.obj").write_text(f"v 0 0 1\nv 1 0 1\nv 0 1 1\n{end}")
    with pytest.raises(PhspdError, match=r"cut\.obj"):
        read_obj(path)


def test_the_sides_show_width_and_then_depth():
    front, side = np.hsplit(draw_sides(BOX, 200, (0, 90))[100, :, 0] < 255, 2)
    assert side.sum() / front.sum() == pytest.approx(3, rel=0.15)
    assert draw_comparison({"a": BOX, "b": BOX}, 100).shape == (224, 100, 3)


def test_overlapping_parts_and_open_tubes_contain_points():
    ball, tube = trimesh.creation.icosphere(4), trimesh.creation.cylinder(0.5, 2, sections=200)
    wall = tube.faces[np.abs(tube.face_normals[:, 2]) < 0.5]
    upright = tube.vertices[:, [1, 2, 0]] + np.array([0.8, 0, 0])
    mesh = Mesh(np.vstack([ball.vertices, upright]), np.vstack([ball.faces, wall + 2562]))
    points = np.random.default_rng(0).uniform(-1.5, 1.5, (3000, 3))
    x, y, z = points.T
    expected = (x**2 + y**2 + z**2 < 1) | ((np.hypot(x - 0.8, z) < 0.5) & (np.abs(y) < 1))
    assert (contains(mesh, points) != expected).sum() < 4


def test_a_synthetic_person_is_made_again_as_stored():
    frames = select_part(Dataset(micro_dataset()), "test")
    for sample in (frames[1], frames[10]):
        stored, again = (
            clothed_surface(frames, sample, load_body()),
            synthetic_surface(frames, sample),
        )
        assert np.abs(stored.vertices - again.vertices).max() < 1e-4
        assert np.array_equal(stored.faces, again.faces)
