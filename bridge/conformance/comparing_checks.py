"""Checks that compare runs: seeds, actions, float64 and parameters."""

from bridge.conformance.probe import Probe
from bridge.conformance.report import Result, failed, passed, skipped, warned
from bridge.conformance.traces import Trace, are_alike, different_start, trace
from bridge.protocol.commands import SetParameters, Step
from bridge.protocol.limitations import Limitation, limitations_in
from bridge.protocol.parameters import Parameter, ParameterValue, default_parameters
from bridge.protocol.rows import AnyRows
from bridge.protocol.spec import Capability

_SEEDS = (0, 1, 20, 300)
_STEPS = 20
_MOST_CHOICES = 8


def _why_no_run_repeats(probe: Probe) -> str | None:
    if probe.spec.hardware or probe.spec.action_timeout is not None:
        return "a real robot or a real clock does not repeat itself"
    if Limitation.SEEDS in limitations_in(probe.spec.metadata):
        return "the game cannot be seeded, so no run repeats"
    return None


def _baseline(probe: Probe, steps: int) -> Trace | None:
    """A run that the simulator repeats exactly, or None if it does not."""
    if _why_no_run_repeats(probe):
        return None
    first = trace(probe, 1, steps)
    return first if are_alike(first, trace(probe, 1, steps)) else None


def seeding(probe: Probe) -> Result:
    """The same seed gives the same run, and another seed another."""
    reason = _why_no_run_repeats(probe)
    if reason:
        return skipped(reason)
    runs = {seed: trace(probe, seed, _STEPS) for seed in _SEEDS}
    again = {seed: trace(probe, seed, _STEPS) for seed in reversed(_SEEDS)}
    culprits = {seed: different_start(runs[seed].start, again[seed].start) for seed in _SEEDS}
    wrong = {seed: name for seed, name in culprits.items() if name}
    if list(wrong) == [0]:
        return failed(
            f"two resets with the seed 0 gave {wrong[0]} different starts", "Treat 0 as a seed like any other."
        )
    for seed, name in wrong.items():
        fix = "Seed every random generator in reset, and clear all that the previous episode left."
        return failed(f"two resets with the seed {seed} gave {name} different starts", fix)
    if not all(are_alike(runs[seed], again[seed]) for seed in _SEEDS):
        fix = "Use seeded generators and deterministic physics, and reset velocities, contacts and held actions."
        return warned(f"the same seed and actions gave different runs within {_STEPS} steps", fix)
    if not any(different_start(runs[0].start, run.start) for run in runs.values()):
        return passed("a seed repeats its run exactly; every seed has the same start")
    if not any(different_start(_reseeded(probe, 0), _reseeded(probe, seed)) for seed in _SEEDS[1:]):
        return warned(
            "the seeds in Step.reset make no difference", "Use Selection.seeds and arena_seeds in each reset."
        )
    return passed("a seed repeats its run exactly, and other seeds differ")


def _reseeded(probe: Probe, seed: int) -> list[AnyRows]:
    trace(probe, 1, 0)
    return probe.step(Step(reset=probe.some_episodes(0, seed))) + probe.play(0)


def actions(probe: Probe) -> Result:
    """Other actions give another run."""
    baseline = _baseline(probe, _STEPS)
    if baseline is None:
        return skipped(_why_no_run_repeats(probe) or "runs don't repeat, so the effect of actions cannot be seen")
    if all(are_alike(baseline, trace(probe, 1, _STEPS, actions=other)) for other in (1, 2)):
        return warned(f"other actions made no difference in {_STEPS} steps", "Check that actions reach the agents.")
    return passed("other actions give another run")


def float64_actions(probe: Probe) -> Result:
    """Actions sent as float64 act as they do as float32."""
    if Capability.FLOAT64_ACTIONS not in probe.spec.capabilities:
        return skipped("Hello does not declare FLOAT64_ACTIONS")
    if not any(leaf.dtype.kind == "f" for behavior in probe.spec.behaviors for leaf in behavior.actions.leaves):
        return skipped("no action is a floating-point Box")
    baseline = _baseline(probe, 2)
    wide = trace(probe, 1, 2, as_float64=True)
    if baseline is not None and not are_alike(baseline, wide, roughly=True):
        fix = "Read each action tensor by its own dtype, or don't declare FLOAT64_ACTIONS."
        return failed("the same actions had another effect when they were sent as float64", fix)
    return passed("actions are taken as float64 too")


def parameters(probe: Probe) -> Result:
    """Each parameter can be set, and some have an effect."""
    declared = probe.spec.parameters
    if not declared:
        return skipped("Hello declares no parameters")
    defaults = default_parameters(declared)
    if probe.spec.hardware:
        probe.call(SetParameters(defaults))
        return passed("the defaults were accepted; no other value is tried on hardware")
    if all(parameter.may_fail for parameter in declared.values()):
        probe.call(SetParameters(defaults))
        return passed("the defaults were accepted; no other value is known to work")
    baseline = _baseline(probe, _STEPS)
    idle = [name for name in declared if not _try_parameter(probe, name, baseline)]
    if baseline is None:
        return passed(f"{list(declared)} were accepted; runs don't repeat, so their effect cannot be seen")
    if not are_alike(baseline, trace(probe, 1, _STEPS)):
        fix = "Apply each value that comes, by the next episode at the latest."
        return warned("setting the defaults again did not bring the first run back", fix)
    if len(idle) == len(declared) and any(map(_other_values, declared.values())):
        fix = "Check that the values are used. This is harmless if they matter only later in an episode."
        return warned(f"no parameter made a difference in {_STEPS} steps", fix)
    return passed("every value was accepted" + (f"; no effect of {idle} was seen" if idle else ", and took effect"))


def _try_parameter(probe: Probe, name: str, baseline: Trace | None) -> bool:
    """Whether any of the values tried made a difference."""
    parameter = probe.spec.parameters[name]
    has_effect = False
    for value in _other_values(parameter):
        probe.call(SetParameters({name: value}))
        run = trace(probe, 1, 2 if has_effect or baseline is None else _STEPS)
        has_effect = has_effect or (baseline is not None and not are_alike(baseline, run, with_info=True))
    probe.call(SetParameters({name: parameter.default}))
    return has_effect


def _other_values(parameter: Parameter) -> list[ParameterValue]:
    """Values that the declaration promises to be valid. With no bounds there is no such promise."""
    if parameter.may_fail:
        return []
    default = parameter.default
    if parameter.choices:
        values = list(parameter.choices[:_MOST_CHOICES])
    elif isinstance(default, bool):
        values = [not default]
    else:
        bounds = [bound for bound in (parameter.low, parameter.high) if bound is not None and abs(bound) < 2**53]
        values = [type(default)(bound) for bound in bounds if type(default)(bound) == bound]
    return [value for value in values if value != default]
