import pytest

from perf.loopback import LoopbackRig


@pytest.fixture(scope="session")
def rig(tmp_path_factory):
    """Two nodes with wrong clocks. Deep buffers keep a busy computer from losing frames."""
    folder = tmp_path_factory.mktemp("rig é")
    (folder / "secret.txt").write_text("a secret of the test's own")
    camera = {"driver": "simulated", "size": [64, 48], "buffer_s": 60, "latency_ms": 20}
    content = {
        "fps": 10,
        "secret_file": "secret.txt",
        "hosts": {
            "left": {"simulated_clock": {"offset_s": 5000.0, "drift_ppm": 400}},
            "right": {"simulated_clock": {"offset_s": -70.0, "drift_ppm": -400}},
        },
        "devices": {
            "steady": camera | {"host": "left", "clock": {"offset_s": 12.3, "drift_ppm": 300}},
            "loose": camera | {"host": "left", "kinds": ["depth"], "unplugged_by": "unplugged"},
            "far": camera | {"host": "right", "kinds": ["depth"]},
        },
    }
    with LoopbackRig(folder, content) as running:
        yield running
