"""A body's depth map: the rasteriser against Open3D's ray caster with its scene build.

python perf/raster.py
"""

import time
import timeit
from functools import partial

import numpy as np
import open3d

from phspd.geometry.raster import Window, render_depth
from phspd.simulation.settings import StudioSettings
from phspd.simulation.studio import Studio


def cast(vertices, faces, rays, threads):
    scene = open3d.t.geometry.RaycastingScene(nthreads=threads)
    scene.add_triangles(vertices, faces)
    return scene.cast_rays(rays, nthreads=threads)["t_hit"].numpy()


def best_ms(function, timer=time.perf_counter):
    return 1000 * min(timeit.repeat(function, timer=timer, number=1, repeat=5))


def compare(camera, vertices, faces, window):
    """Both get their rays ready made. Open3D runs on all cores or one, whichever is faster."""
    directions = camera.pixel_rays[window.slices] @ camera.T_camera_world[:3, :3]
    rays = np.concatenate(np.broadcast_arrays(camera.position, directions), -1, dtype=np.float32)
    theirs = partial(cast, vertices, faces.astype(np.uint32), open3d.core.Tensor(rays))
    ours = partial(render_depth, camera, vertices, faces, window)
    expected = np.nan_to_num(theirs(0), posinf=0)
    differing = (np.abs(ours() - expected) > 1e-4).sum()
    ours_ms = best_ms(ours)
    theirs_ms = min(best_ms(partial(theirs, threads)) for threads in (0, 1))
    cpu_ms = [best_ms(function, time.process_time) for function in (ours, partial(theirs, 1))]
    print(
        f"| {camera.name} {window.width}x{window.height} | {len(faces)} | {ours_ms:.1f} "
        f"| {theirs_ms:.1f} | {theirs_ms / ours_ms:.1f} "
        f"| {cpu_ms[0]:.1f} | {cpu_ms[1]:.1f} | {cpu_ms[1] / cpu_ms[0]:.1f} "
        f"| {differing} of {(expected > 0).sum()} |"
    )


def main():
    print("| Image | Triangles | Ours, ms | Open3D, ms | Ratio ", end="")
    print("| Ours, processor ms | Open3D on one thread | Ratio | Pixels over 0.1 mm apart |")
    for detail in (1, 2):
        studio = Studio(StudioSettings(action="boxing", detail=detail))
        surface = studio.truth.surface(10)
        vertices = surface.clothed.astype(np.float32)
        for camera in (studio.true_rig["kinect1_depth"], studio.true_rig["polar"]):
            for window in (Window.whole(camera), Window.around(camera, vertices)):
                compare(camera, vertices, surface.clothed_faces, window)


if __name__ == "__main__":
    main()
