"""Reads `--config FILE.yaml`, and writes the resolved file that a run's folder keeps."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from bridge.errors import UsageError
from bridge.extras import needs_extra
from bridge.policies.atomic import replacing
from bridge.training.mappo.settings import BehaviorSettings, Config, Settings, override

with needs_extra("mappo", "--algo mappo"):
    from ruamel.yaml import YAML

    from bridge.settings_files import parse, read_yaml

RESOLVED_FILE = "config.yaml"

_HEADING = b"# The settings in force. envbridge train writes this file again whenever the run starts or resumes."


def with_config(flags: Mapping[str, Any], path: Path | None) -> dict[str, Any]:
    """What a config file gives, if there is one, overridden by flags. It is checked, and is plain data."""
    given = dict(flags)
    if given.get("demonstrations"):
        # A run may be resumed from another folder.
        given["demonstrations"] = str(Path(given["demonstrations"]).expanduser().absolute())
    parse(Config, {"behaviors": given.get("behaviors", {})}, "--algo mappo")
    merged = override({} if path is None else read_config(path), given)
    return parse(Config, merged, "--algo mappo").model_dump(mode="json", exclude_unset=True)


def read_config(path: Path) -> dict[str, Any]:
    """What a config file gives, checked, as plain data. Paths in it count from the file's folder."""
    config = parse(Config, read_yaml(path), str(path))
    given = config.model_dump(mode="json", exclude_unset=True)
    for section in (given, *given.get("behaviors", {}).values()):
        if section.get("demonstrations"):
            section["demonstrations"] = str(path.parent.absolute() / Path(section["demonstrations"]).expanduser())
    return given


def write_resolved(folder: Path, settings: Settings, behaviors: Sequence[str], flags: Mapping[str, Any]) -> None:
    """Write every setting that is in force, in a file that `--config` takes. A user's own file is left alone."""
    path = folder / RESOLVED_FILE
    if path.is_file() and _HEADING not in path.read_bytes():
        raise UsageError(f"training could overwrite {path}; rename it, or choose another --out")
    document = {name: value for name, value in flags.items() if value is not None}
    document |= settings.model_dump(mode="json", exclude={"behaviors", *BehaviorSettings.model_fields})
    document |= settings.model_dump(mode="json", include={"parameters", "curriculum"}, exclude_none=True)
    document["behaviors"] = {name: settings.of(name).model_dump(mode="json") for name in behaviors}
    writer = YAML(typ="rt")
    with replacing(path) as file:
        file.write(_HEADING + b"\n")
        writer.dump(document, file)
