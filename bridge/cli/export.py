"""`envbridge export`."""

import enum
from pathlib import Path
from typing import Annotated

from typer import Argument, Option


class Engine(str, enum.Enum):
    """What `--for` takes."""

    UNITY = "unity"


def command(
    policy: Annotated[
        Path, Argument(help="A run's folder, a linear .npz, a Stable-Baselines3 .zip, or a .json weights file.")
    ],
    output: Annotated[Path, Argument(help="NAME.onnx, or NAME.json for a weights file that an engine runs itself.")],
    behavior: Annotated[
        str | None, Option(metavar="NAME", help="Export only this one of a run's behaviors. Default: a file for each.")
    ] = None,
    vec_normalize: Annotated[
        Path | None, Option(metavar="FILE", help="A .zip's VecNormalize statistics. Default: NAME.vecnormalize.pkl.")
    ] = None,
    float32: Annotated[bool, Option("--float32", help="Keep float64 out of the ONNX model.")] = False,
    channels_first: Annotated[
        bool, Option("--channels-first", help="The simulator sends images with their channels first.")
    ] = False,
    engine: Annotated[
        Engine | None, Option("--for", help="Write the ONNX model that Unity's Behavior Parameters takes.")
    ] = None,
) -> None:
    """Write a policy as an ONNX model or a weights file, with its normalisation and clipping inside."""
    from bridge.policies.exporting.export import export

    written = export(
        policy,
        output,
        behavior=behavior,
        vec_normalize=vec_normalize,
        float32=float32,
        channels_first=channels_first,
        for_unity=engine is Engine.UNITY,
    )
    print(written)
