"""Evaluates a frozen copy of the policy on other simulators, on a thread, while training goes on."""

import threading
from collections.abc import Callable, Iterable, Mapping
from concurrent.futures import Future
from dataclasses import dataclass
from functools import partial
from typing import Any

from bridge.errors import UsageError
from bridge.evaluation.evaluate import evaluate
from bridge.evaluation.results import Evaluation
from bridge.fleet.fleet import Fleet
from bridge.policies.actor import Policy
from bridge.policies.loading import load_policy
from bridge.protocol.spec import SimulatorSpec
from bridge.rollout.sides import Side, find_side, seats, teams
from bridge.server.server import Server
from bridge.training.checkpoint import files_in, scratch_folder
from bridge.training.episode_limit import FallbackLimit
from bridge.training.learner import Learner
from bridge.training.plan import EvaluationPlan
from bridge.transport.wait_budget import WAIT_SLICE

# Training draws its seeds below this. Every evaluation has the same ones, so that their scores compare.
_FIRST_SEED = 2**31


@dataclass(frozen=True)
class Score:
    """A finished evaluation, and the policy that it was of."""

    steps: int
    """How far training had come when the policy was copied."""
    files: Mapping[str, bytes]
    """The very files that the scored policy was loaded from."""
    sampled_return: float | None
    """The learner's at that time."""
    evaluation: Evaluation


class SideEvaluator:
    """One evaluation at a time. One that falls due while another runs waits, and training does not."""

    def __init__(self, plan: EvaluationPlan, learner: Learner, server: Server, env_options: Mapping[str, Any]) -> None:
        self._every = plan.every
        self._samples = plan.sample
        self._learner = learner
        self._server = server
        options = {name: value for name, value in env_options.items() if name not in ("agents", "behavior")}
        options["parameters"] = {**learner.evaluation_parameters, **options.get("parameters", {}), **plan.parameters}
        options["policies"] = {**options["policies"], **plan.policies}
        # A missing simulator or a misspelt parameter should show now, and not an hour into the run.
        with Fleet(server, options["simulators"], labels=options["labels"], parameters=options["parameters"]) as fleet:
            self._limit = FallbackLimit(fleet, options)
            sides = {name: find_side(fleet.spec, name) for name in options["policies"]}
            score = _scored_name(fleet.spec, env_options.get("behavior"), sides.values())
        # Any slot plays any episode, so one with a fixed policy would put its returns among the learner's.
        options["policies"] = {name: one for name, one in options["policies"].items() if sides[name].slot is None}
        options.update(self._limit.options, episodes=plan.episodes, seed=_FIRST_SEED)
        self._options = {**options, "score": score, "join": False}
        self._begun_at = learner.steps
        self._pending: Future[Score] | None = None
        self._thread: threading.Thread | None = None

    def begin_if_due(self, *, is_last: bool = False) -> None:
        """Start an evaluation if none is running and one is due. The last is due after any step at all."""
        every = 1 if is_last else self._every
        steps = self._learner.steps
        if self._pending is not None or steps // every == self._begun_at // every:
            return
        with scratch_folder() as folder:
            # Not on the thread: loading borrows torch's random generator, which training is drawing from.
            policy = load_policy(self._learner.save_policy(folder), sample=self._samples)
            files = files_in(folder)
        self._begun_at = steps
        self._pending = Future()
        make_score = partial(Score, steps, files, self._learner.sampled_return)
        # An executor's thread would hold up the exit after Ctrl-C.
        self._thread = threading.Thread(target=self._run, args=(self._pending, make_score, policy), daemon=True)
        self._thread.start()

    def _run(self, pending: Future[Score], make_score: Callable[[Evaluation], Score], policy: Policy) -> None:
        try:
            pending.set_result(make_score(evaluate(policy, self._server, **self._options)))
        except BaseException as error:
            pending.set_exception(error)

    def take(self, *, wait: bool) -> Score | None:
        """The score of the evaluation that has finished, or its error."""
        pending = self._pending
        if pending is None or not (wait or pending.done()):
            return None
        # On Windows, Ctrl-C cannot end a wait.
        while not pending.done():
            self.join(WAIT_SLICE)
        self._pending = None
        score = pending.result()
        self._limit.note(max(episode.length for episode in score.evaluation.episodes))
        return score

    def join(self, seconds: float) -> None:
        """Wait at most this long for a running evaluation to stop."""
        if self._thread is not None:
            self._thread.join(seconds)


def _scored_name(spec: SimulatorSpec, behavior: str | None, fixed: Iterable[Side]) -> str | None:
    """The behavior; or if fixed policies play some of its seats, its first team or seat that they leave alone."""
    if behavior is None:
        return None
    taken = {seat for side in fixed for seat in side.seats}
    own = set(spec.seats(behavior))
    if not own & taken:
        return behavior
    for side in teams(spec) + seats(spec):
        if own.intersection(side.seats) and not taken.intersection(side.seats):
            return side.name
    raise UsageError(f"fixed policies play every seat of {behavior!r} in the evaluation, so there is none to score")
