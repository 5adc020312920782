"""Exports a policy file or a run, once the result has been seen to act as the original does."""

import contextlib
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import quote

from bridge.advice import advice, setting
from bridge.errors import UsageError, printable
from bridge.policies.actor import Policy
from bridge.policies.atomic import replacing, true_name
from bridge.policies.by_behavior import BehaviorPolicies
from bridge.policies.exporting.comparison import SAMPLES, worst
from bridge.policies.exporting.conversion import Converted, convert, convert_for_unity
from bridge.policies.loading import load_policy
from bridge.policies.run_folder import policy_file


@dataclass(frozen=True)
class Export:
    """What an export wrote."""

    sizes: dict[Path, int]
    """The bytes in each file."""
    largest_difference: float
    """From the original, in any element of any action."""

    def __str__(self) -> str:
        lines = [printable(f"Wrote {path} ({size:,} bytes).") for path, size in self.sizes.items()]
        difference = f"{self.largest_difference:.2g}"
        lines.append(f"On {SAMPLES} sample observations, its actions are within {difference} of the original's.")
        return "\n".join(lines)


def export(
    source: Path,
    target: Path,
    *,
    behavior: str | None = None,
    vec_normalize: Path | None = None,
    float32: bool = False,
    channels_first: bool = False,
    for_unity: bool = False,
) -> Export:
    """Write a run's policy, or a `.npz`, `.zip` or `.json` one, as an `.onnx` model or a `.json` weights file.

    Args:
        source: The policy's file, or a run's folder.
        target: The file to write, whose suffix chooses the format. If the policy has several behaviors,
            NAME.onnx stands for a file NAME.BEHAVIOR.onnx for each.
        behavior: Export only this behavior, to `target` itself.
        vec_normalize: As in `load_policy`.
        float32: Keep float64 out of an ONNX model, for runtimes that lack it.
        channels_first: The simulator sends images as [channels, height, width].
        for_unity: Give an ONNX model the inputs, outputs and constants that Unity's ML-Agents package needs.
    """
    if source.is_dir():
        source = policy_file(source)
    to_onnx = target.suffix.lower() == ".onnx"
    _check_names(source, target)
    if float32 and not to_onnx:
        raise UsageError(f"{setting('float32')} is for ONNX; an engine reads a weights file at its own precision")
    if for_unity and not to_onnx:
        raise UsageError(f"Unity loads an ONNX model, so the output must end in .onnx, not {target}")
    policies = _by_file(load_policy(source, vec_normalize=vec_normalize), target, behavior)
    if true_name(source) in map(true_name, policies):
        raise UsageError(f"the output would overwrite {source}")
    files: dict[Path, Converted] = {}
    for path, policy in policies.items():
        if for_unity:
            files[path] = convert_for_unity(policy, channels_first=channels_first)
        else:
            files[path] = convert(policy, to_onnx=to_onnx, float32=float32, channels_first=channels_first)
    agreement = worst([converted.agreement for converted in files.values()])
    if not agreement.is_sound:
        cause = (
            "float32 is too coarse for it" if float32 or for_unity else "it computes its actions in a way of its own"
        )
        raise UsageError(
            f"the export's actions differ from those of {source} by up to {agreement.largest_difference:.3g}, "
            f"so nothing was written. Most likely {cause}"
        )
    # No file takes its place until all are written, so that a full disk does not leave old ones among new ones.
    with contextlib.ExitStack() as drafts:
        for path, converted in files.items():
            draft = drafts.enter_context(replacing(path))
            draft.write(converted.contents)
            draft.flush()
    return Export({path: len(converted.contents) for path, converted in files.items()}, agreement.largest_difference)


def _check_names(source: Path, target: Path) -> None:
    if source.suffix.lower() not in (".npz", ".zip", ".json"):
        raise UsageError(f"only a .npz, .zip or .json policy, or a run's folder, can be exported, not {source}")
    if target.suffix.lower() not in (".onnx", ".json"):
        raise UsageError(f"the output must end in .onnx, or in .json for a weights file, not {target}")


def _by_file(policy: Policy, target: Path, behavior: str | None) -> dict[Path, Policy]:
    if not isinstance(policy, BehaviorPolicies):
        if behavior is not None:
            raise UsageError(
                f"{setting('behavior')} chooses among several networks, and this policy has only one network"
            )
        return {target: policy}
    if behavior is not None:
        return {target: policy.network(behavior)}
    if len(policy.networks) == 1:
        return {target: next(iter(policy.networks.values()))}
    # Some file systems do not tell capitals from small letters.
    if len({name.lower() for name in policy.networks}) < len(policy.networks):
        raise UsageError("the behaviors' names differ only in case" + advice("; export each with `behavior=`"))
    # A simulator chooses its behaviors' names, which may hold a slash.
    return {
        target.with_name(f"{target.stem}.{quote(name, safe='')}{target.suffix}"): network
        for name, network in policy.networks.items()
    }
