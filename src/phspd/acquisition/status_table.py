"""The operator's table of cameras."""

from rich.console import Group, RenderableType
from rich.table import Table
from rich.text import Text

from phspd.acquisition.master import Master


def status_table(master: Master, heading: str) -> RenderableType:
    table = Table("camera", "host", box=None, pad_edge=False)
    for title in ("fps in", "kept", "drops", "skew ms", "± ms", "exposure ms", "free GB"):
        table.add_column(title, justify="right")
    problems = []
    for device, settings in master.config.devices.items():
        link, status = master.links[settings.host], master.device_status(device)
        if problem := master.device_problem(device):
            problems.append(Text(f"{device}: {problem}", "red"))
        if not (status and status.cameras and link.status and link.clock):
            table.add_row(device, settings.host, style="red")
            continue
        for camera in status.cameras:
            if camera.kind == "infrared" and not (link.plan and link.plan.infrared):
                continue
            table.add_row(
                Text(camera.name),
                settings.host,
                f"{camera.rate:.1f}",
                str(camera.kept),
                str(camera.dropped),
                _milliseconds(camera.skew, "+"),
                _milliseconds(camera.uncertainty + link.clock.uncertainty),
                _milliseconds(camera.exposure),
                f"{link.status.free_bytes / 1e9:.0f}",
                style="red" if problem else "yellow" if camera.dropped else None,
            )
    return Group(Text(heading, "bold"), table, *problems)


def _milliseconds(seconds: float | None, sign: str = "") -> str:
    return "-" if seconds is None else f"{1000 * seconds:{sign}.1f}"
