"""Methods by name, from the `phspd.methods` entry points of every installed package."""

from importlib.metadata import entry_points
from typing import TYPE_CHECKING

from phspd.errors import PhspdError

if TYPE_CHECKING:
    from phspd.benchmark.method import Method

ENTRY_POINT_GROUP = "phspd.methods"


def method_names() -> list[str]:
    """This imports none of them."""
    return sorted(entry_points(group=ENTRY_POINT_GROUP).names)


def find_method(name: str) -> "type[Method]":
    from phspd.benchmark.method import Method

    entries = {entry.value: entry for entry in entry_points(group=ENTRY_POINT_GROUP, name=name)}
    if not entries:
        raise PhspdError(
            f"There is no method '{name}'. Install its package, or choose from: "
            f"{', '.join(method_names())}."
        )
    if len(entries) > 1:
        raise PhspdError(f"Both {' and '.join(entries)} are called '{name}'. Rename or remove one.")
    (entry,) = entries.values()
    try:
        method = entry.load()
    except (ImportError, AttributeError) as error:
        raise PhspdError(
            f"The method '{name}' cannot be loaded from {entry.value} ({error}). "
            "Install what it needs."
        ) from error
    if not (isinstance(method, type) and issubclass(method, Method)):
        raise PhspdError(f"{entry.value} is not a subclass of phspd.benchmark.method.Method.")
    return method
