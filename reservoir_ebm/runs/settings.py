"""Which settings make a run another run."""

from collections.abc import Collection, Iterable
from typing import Any

# Three circles, each around the last. A name covers the settings under it.
# These change no weight, so a job's folder is not named after them:
COSMETIC = frozenset({"test", "search", "logger", "trainer.logger", "trainer.enable_progress_bar"})
# These change only a result's last bits, so a report pools runs that differ in them:
INERT = COSMETIC | {"threads"}
# These may differ when a run is resumed, perhaps on another machine:
FREE = INERT | {f"trainer.{name}" for name in ("accelerator", "devices", "strategy", "max_epochs")}


def flat(settings: dict[str, Any], prefix: str = "") -> dict[str, Any]:
    """`{"a": {"b": 1}}` becomes `{"a.b": 1}`."""
    leaves: dict[str, Any] = {}
    for key, value in settings.items():
        name = f"{prefix}{key}"
        leaves |= flat(value, f"{name}.") if isinstance(value, dict) and value else {name: value}
    return leaves


def under(key: str, names: Iterable[str]) -> bool:
    """Whether a dotted key is one of the names, or lies below one."""
    return any(f"{key}.".startswith(f"{name}.") for name in names)


def by_key(overrides: Iterable[str]) -> dict[str, str]:
    """`["+a.b=1"]` becomes `{"a.b": "1"}`."""
    parts = (str(line).lstrip("+").partition("=") for line in overrides)
    return {key: value for key, _, value in parts}


def changes(
    stored: dict[str, Any], wanted: dict[str, Any], asked: Collection[str] | None = None
) -> list[str]:
    """The settings in which a rerun differs from the stored run, and may not.

    A run of another release lacks the settings that were added since. For such a run, give the
    keys that were `asked` for by name: any other that it lacks is taken to be such an addition.
    """
    before, now = flat(stored), flat(wanted)
    changed = [
        key
        for key in sorted(before | now)
        if before.get(key) != now.get(key)
        and not under(key, FREE)
        and (asked is None or key in asked or under(key, before))
    ]
    if now["trainer.max_epochs"] < before["trainer.max_epochs"]:
        changed.append("trainer.max_epochs")
    return changed
