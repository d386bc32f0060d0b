"""The one TOML file that describes a rig to its master and to every node."""

import re
import tomllib
from collections import Counter
from pathlib import Path
from typing import Annotated, Any, TypeVar

import msgspec
from msgspec import Meta
from msgspec.structs import replace

from phspd.acquisition.drivers.azure import MAX_CHAIN, AzureSettings
from phspd.acquisition.drivers.flir import FlirSettings
from phspd.acquisition.drivers.inivation import InivationSettings
from phspd.acquisition.drivers.kinect2 import Kinect2Settings
from phspd.acquisition.drivers.simulated import SimulatedSettings
from phspd.errors import PhspdError, manual_page
from phspd.files import read_text, require_version
from phspd.sync.clock import SkewedClock
from phspd.sync.messages import DEVICE_NAME, Fields, Fps
from phspd.sync.server import is_loopback

CONFIG_VERSION = 1
DEFAULT_PORT = 7810
MAX_CONFIG_BYTES = 1 << 20
MAX_DEVICES = 64
MIN_SECRET_LENGTH = 16

AnySettings = AzureSettings | Kinect2Settings | FlirSettings | InivationSettings | SimulatedSettings
_DRIVERS = "azure, kinect2, flir, inivation or simulated"
_Table = TypeVar("_Table")


class HostConfig(Fields, frozen=True):
    on_master: bool = False
    """Its cameras are on the master's computer, so `phspd record` runs its node."""
    address: Annotated[str, Meta(min_length=1)] = "127.0.0.1"
    port: Annotated[int, Meta(ge=0, le=65535)] = DEFAULT_PORT
    folder: str = ""
    """Where the node records: recordings/<host> beside the configuration unless set."""
    simulated_clock: SkewedClock = SkewedClock()


class RigConfig(Fields, frozen=True):
    hosts: dict[str, HostConfig]
    devices: dict[str, AnySettings]
    version: int = CONFIG_VERSION
    fps: Fps = 15.0
    secret_file: str = ""

    def devices_of(self, host: str) -> dict[str, AnySettings]:
        return {name: device for name, device in self.devices.items() if device.host == host}

    def secret(self) -> bytes:
        if not self.secret_file:
            return b""
        secret = read_text(Path(self.secret_file), MAX_CONFIG_BYTES).strip()
        if len(secret) < MIN_SECRET_LENGTH:
            raise PhspdError(
                f"{self.secret_file} is too short for a secret. Put at least {MIN_SECRET_LENGTH} "
                "random characters in it."
            )
        return secret.encode()


def read_config(path: Path) -> RigConfig:
    """Read and check a configuration. Paths in it are relative to its folder."""
    try:
        content = tomllib.loads(read_text(path, MAX_CONFIG_BYTES))
    except (tomllib.TOMLDecodeError, RecursionError) as error:
        raise PhspdError(
            f"{path} is not valid TOML ({error}). Windows paths go in 'single quotes'."
        ) from error
    require_version(path, content.get("version", CONFIG_VERSION), CONFIG_VERSION)
    try:
        hosts = {n: _convert(t, HostConfig, f"[hosts.{n}]") for n, t in _tables(content, "hosts")}
        devices = {name: _device(name, table) for name, table in _tables(content, "devices")}
        config = _convert(content | {"hosts": {}, "devices": {}}, RigConfig, "the first lines")
        config = replace(config, hosts=hosts, devices=_with_chain(devices))
        _check_hosts(config)
        _check_serials(config)
    except ValueError as error:
        raise PhspdError(f"{path}: {error}.") from error
    return _with_absolute_paths(config, path.absolute().parent)


def _tables(content: dict[str, Any], key: str) -> list[tuple[str, dict[str, Any]]]:
    tables = content.get(key)
    if not isinstance(tables, dict) or not 0 < len(tables) <= MAX_DEVICES:
        raise ValueError(f"it needs 1 to {MAX_DEVICES} tables such as [{key}.NAME]")
    if len({name.lower() for name in tables}) < len(tables):
        raise ValueError(f"two {key} differ only in letter case. Rename one")
    for name, table in tables.items():
        if not isinstance(table, dict) or not re.fullmatch(DEVICE_NAME, name):
            raise ValueError(
                f"{key}.{name!r} must be a table named with up to 40 letters, digits, - and _"
            )
    return list(tables.items())


def _device(name: str, table: dict[str, Any]) -> AnySettings:
    driver = str(table.get("driver", "")).lower()
    if driver not in re.split(", | or ", _DRIVERS):
        raise ValueError(f"[devices.{name}] needs a driver: {_DRIVERS}")
    serial = table.get("serial", "")
    spelled = {"driver": driver, "serial": str(serial) if isinstance(serial, int) else serial}
    return _convert(table | spelled, AnySettings, f"[devices.{name}]")  # type: ignore[arg-type]


def _convert(table: dict[str, Any], kind: type[_Table], where: str) -> _Table:
    try:
        return msgspec.convert(table, kind, strict=False)
    except msgspec.ValidationError as error:
        cause = str(error).replace("`$.", "`").replace("Object contains ", "")
        raise ValueError(
            f"in {where}: {cause}. {manual_page('recording.md')} lists the keys"
        ) from error


def _with_chain(devices: dict[str, AnySettings]) -> dict[str, AnySettings]:
    """The first wired Azure Kinect is the chain's master, and the others follow in order."""
    chain = {n: d for n, d in devices.items() if isinstance(d, AzureSettings) and d.wired}
    if len(chain) > MAX_CHAIN:
        raise ValueError(f"a chain holds {MAX_CHAIN} Azure Kinects. Set wired = false on the rest")
    if len({device.sensor_fps for device in chain.values()}) > 1:
        raise ValueError(
            "WFOV_UNBINNED and 3072P run at 15 fps, and wired Azure Kinects must share one rate. "
            "Give them all the same modes"
        )
    if len(chain) < 2:
        return devices
    return devices | {n: replace(d, chain_position=k) for k, (n, d) in enumerate(chain.items())}


def _check_hosts(config: RigConfig) -> None:
    for name, device in config.devices.items():
        if device.host not in config.hosts:
            raise ValueError(
                f"[devices.{name}] is on host {device.host!r}, which has no table. "
                f"Choose from: {', '.join(config.hosts)}"
            )
    taken = set()
    for name, host in config.hosts.items():
        if not config.devices_of(name):
            raise ValueError(f"[hosts.{name}] has no devices. Give it one, or remove it")
        if host.on_master:
            continue
        if (host.address, host.port) in taken:
            raise ValueError(f"[hosts.{name}] has another host's address and port. Change one")
        taken.add((host.address, host.port))
        if host.address in ("0.0.0.0", "::"):
            raise ValueError(f"[hosts.{name}] needs its own address, so that the master finds it")
        if not is_loopback(host.address) and not config.secret_file:
            raise ValueError(
                f"[hosts.{name}] is on a network, so the rig needs a shared secret. Put a long "
                'random text in a file on each computer, and set secret_file = "secret.txt"'
            )


def _check_serials(config: RigConfig) -> None:
    real = {n: d for n, d in config.devices.items() if not isinstance(d, SimulatedSettings)}
    makes = Counter((device.host, type(device)) for device in real.values())
    serials = Counter((device.host, type(device), device.serial) for device in real.values())
    for name, device in real.items():
        make = (device.host, type(device))
        if makes[make] > 1 and (not device.serial or serials[*make, device.serial] > 1):
            raise ValueError(f"[devices.{name}] shares a host with its like: give its own serial")


def _with_absolute_paths(config: RigConfig, base: Path) -> RigConfig:
    def absolute(text: str) -> str:
        return text and str(base / Path(text).expanduser())

    hosts = {
        name: replace(host, folder=absolute(host.folder or f"recordings/{name}"))
        for name, host in config.hosts.items()
    }
    replayed = {
        name: replace(
            device, take=absolute(device.take), unplugged_by=absolute(device.unplugged_by)
        )
        for name, device in config.devices.items()
        if isinstance(device, SimulatedSettings)
    }
    devices = config.devices | replayed
    return replace(config, hosts=hosts, devices=devices, secret_file=absolute(config.secret_file))
