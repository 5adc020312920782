"""`envbridge export`."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option


def command(
    policy: Annotated[Path, Argument(help="A linear .npz, a Stable-Baselines3 .zip, or a .json weights file.")],
    output: Annotated[Path, Argument(help="NAME.onnx, or NAME.json for a weights file that an engine runs itself.")],
    vec_normalize: Annotated[
        Path | None, Option(metavar="FILE", help="A .zip's VecNormalize statistics. Default: NAME.vecnormalize.pkl.")
    ] = None,
    float32: Annotated[bool, Option("--float32", help="Keep float64 out of the ONNX model.")] = False,
    channels_first: Annotated[
        bool, Option("--channels-first", help="The simulator sends images with their channels first.")
    ] = False,
) -> None:
    """Write a policy as an ONNX model or a weights file, with its normalisation and clipping inside."""
    from bridge.policies.exporting.comparison import SAMPLES
    from bridge.policies.exporting.export import export

    agreement = export(policy, output, vec_normalize=vec_normalize, float32=float32, channels_first=channels_first)
    difference = agreement.largest_difference
    print(f"Wrote {output} ({output.stat().st_size:,} bytes).")
    print(f"On {SAMPLES} sample observations, its actions are within {difference:.2g} of the original's.")
