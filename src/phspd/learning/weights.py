"""Weights and checkpoints: safetensors files that carry their configuration as JSON."""

import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import torch
from safetensors import SafetensorError, safe_open
from safetensors.torch import save
from torch import Tensor, nn

from phspd.errors import PhspdError
from phspd.files import require_version, write_bytes
from phspd.learning.network import AIDS

WEIGHTS_VERSION = 1


def write_tensors(path: Path, tensors: Mapping[str, Tensor], details: Mapping[str, Any]) -> None:
    plain = {name: values.detach().cpu().contiguous().clone() for name, values in tensors.items()}
    write_bytes(path, save(plain, {"phspd": json.dumps({"version": WEIGHTS_VERSION, **details})}))


def read_tensors(path: Path) -> tuple[dict[str, Tensor], dict[str, Any]]:
    try:
        with safe_open(path, "pt") as file:
            details = dict(json.loads((file.metadata() or {}).get("phspd", "{}")))
            require_version(path, details.get("version"), WEIGHTS_VERSION)
            # Copies, so that the file is not held open when it is next replaced.
            return {name: file.get_tensor(name).clone() for name in file.keys()}, details  # noqa: SIM118
    except FileNotFoundError as error:
        raise PhspdError(
            f"{path} does not exist, so training did not finish. Run `phspd train` again."
        ) from error
    except (SafetensorError, ValueError, TypeError) as error:
        raise PhspdError(f"{path} is damaged ({error}). Restore it, or train again.") from error


def save_weights(path: Path, network: nn.Module, details: Mapping[str, Any]) -> None:
    write_tensors(path, _without_aids(network.state_dict()), details)


def restore(network: nn.Module, state: Mapping[str, Tensor], source: Path) -> None:
    """Load weights or a checkpoint's state, which must be whole and of this very network."""
    state = _as_first_released(network) | dict(state)
    expected, given = (
        {name: values.shape for name, values in _without_aids(each).items()}
        for each in (network.state_dict(), state)
    )
    if expected != given:
        raise PhspdError(
            f"{source} holds another network than these options describe. Use the options and "
            "the body that it was trained with."
        )
    network.load_state_dict(state, strict=False)


def _as_first_released(network: nn.Module) -> dict[str, Tensor]:
    """For each buffer that older files lack, the value with which they work as they did."""
    return {
        f"{path}.{name}".lstrip("."): torch.tensor(value)
        for path, part in network.named_modules()
        for name, value in getattr(part, "if_not_stored", {}).items()
    }


def _without_aids(state: Mapping[str, Tensor]) -> dict[str, Tensor]:
    return {name: values for name, values in state.items() if AIDS not in name.split(".")}
