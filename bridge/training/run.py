"""A training run: advances a learner, and meanwhile reports, logs, evaluates and writes checkpoints."""

import contextlib
import logging
import time
from collections.abc import Callable, Mapping
from typing import Any

from bridge.errors import BridgeError, UsageError
from bridge.fleet.fleet import Fleet
from bridge.rollout.unsupported import UnsupportedTaskError
from bridge.server.server import Server
from bridge.training.board import Board
from bridge.training.checkpoint import files_in, publish_policy, read_checkpoint, scratch_folder, write_checkpoint
from bridge.training.folder import occupying
from bridge.training.learner import Learner, Start
from bridge.training.plan import Plan, Simulators
from bridge.training.sampling_advice import advise_sampling
from bridge.training.side_evaluation import Score, SideEvaluator
from bridge.training.status import Status

_REPORT_SECONDS = 0.2

_log = logging.getLogger("bridge.training")


class Run:
    """Making it checks the plan. `train` does the work, and `status` tells how far it got, even after an error."""

    def __init__(self, plan: Plan, on_progress: Callable[[Status], None] = lambda status: None) -> None:
        self.plan = plan
        self._on_progress = on_progress
        self._state = plan.first_state()
        self._make_learner = _learner_class(plan.algo)
        self._board = Board(plan.folder / "tensorboard", plan.tensorboard)
        self._evaluator: SideEvaluator | None = None
        self._unsaved_best: Score | None = None
        self._may_advise_sampling = plan.evaluation is not None and plan.evaluation.differs_only_in_sampling
        self._first_steps = self._state.steps
        self._started = time.perf_counter()
        self._reported = self._started
        self._saved = self._started
        self.status = Status(self._state.steps, best_return=self._state.best_return)

    def train(self, server: Server) -> Status:
        """Train until the plan's steps or its target. Ctrl-C, or a failed simulator, leaves a checkpoint."""
        try:
            with occupying(self.plan.folder):
                self._train(server)
        except UnsupportedTaskError as error:
            advice = "--algo mappo trains on any actions, several behaviors, and agents that die or take turns"
            raise UnsupportedTaskError(f"{error}\n{advice}") from None
        return self.status

    def _train(self, server: Server) -> None:
        plan = self.plan
        state = self._state
        options = self._launch(server, plan.simulators, "training")
        scorers = self._launch(server, plan.evaluation.simulators, "evaluation") if plan.evaluation else None
        with contextlib.ExitStack() as stack:
            saved = stack.enter_context(scratch_folder()) if plan.resume else None
            if saved is not None:
                read_checkpoint(plan.folder, saved)
            stack.enter_context(_reserving(server, scorers, options))
            start = Start(
                server,
                plan.folder,
                options,
                state.settings,
                state.seed,
                total_steps=plan.steps,
                target_return=plan.target_return,
                is_evaluated=plan.evaluation is not None,
                steps=state.steps,
                saved=saved,
            )
            self._learner = self._make_learner(start)
        with contextlib.closing(self._learner), contextlib.closing(self._board):
            if plan.evaluation and scorers:
                self._evaluator = SideEvaluator(plan.evaluation, self._learner, server, scorers)
            self._advance_and_save()
            if self._evaluator is not None:
                self._evaluate_last(self._evaluator)

    def wait_for_threads(self, seconds: float) -> None:
        """Closing the server stops an evaluation. Python may abort if it exits while one is still inside torch."""
        if self._evaluator is not None:
            self._evaluator.join(seconds)

    def _launch(self, server: Server, simulators: Simulators, role: str) -> dict[str, Any]:
        """Start them if there is a command. Returns the options that claim them."""
        labels = dict(simulators.labels)
        if simulators.launch is not None:
            # So that a lost training simulator is never replaced by an idle one of the evaluation's.
            labels["purpose"] = role
            server.launch(simulators.launch, simulators.count, labels=labels)
        return {**self._state.task, "simulators": simulators.count, "labels": labels, "policies": self.plan.policies}

    def _advance_and_save(self) -> None:
        self._started = time.perf_counter()
        self._saved = self._started
        if self._first_steps >= self.plan.steps:
            _log.warning("The run already has %s steps. Raise --steps to train further.", f"{self._first_steps:,}")
        try:
            while self._learner.steps < self.plan.steps and not self.status.has_reached_target:
                self._advance()
        except (KeyboardInterrupt, BridgeError) as error:
            # A refused action may come from weights that have diverged, which must not replace good ones.
            if self._learner.steps > self._first_steps and not isinstance(error, UsageError):
                self._save()
            raise
        self._save()

    def _advance(self) -> None:
        plan = self.plan
        learner = self._learner
        figures = learner.advance(self._on_step)
        self._update_status()
        figures["time/fps"] = self.status.steps_per_second
        if learner.recent_return is not None:
            figures["rollout/ep_rew_mean"] = learner.recent_return
        self._board.log(learner.steps, figures)
        if self._evaluator is not None:
            self._evaluate_meanwhile(self._evaluator)
        elif learner.may_reach_target:
            self._check_target(learner.recent_return)
        if time.perf_counter() - self._saved >= plan.checkpoint_seconds:
            self._save_or_warn()
        self._on_progress(self.status)

    def _on_step(self) -> None:
        now = time.perf_counter()
        if now - self._reported >= _REPORT_SECONDS:
            self._reported = now
            self._update_status()
            self._on_progress(self.status)

    def _update_status(self) -> None:
        status = self.status
        learner = self._learner
        status.steps = learner.steps
        status.recent_return = learner.recent_return
        status.steps_per_second = (learner.steps - self._first_steps) / max(time.perf_counter() - self._started, 1e-9)
        status.rating = learner.rating
        status.lesson = learner.lesson
        if learner.fleet is not None:
            stats = learner.fleet.stats()
            status.restarts = stats.restarts
            status.shares = stats.shares

    def _check_target(self, found: float | None) -> None:
        if found is not None and self.plan.target_return is not None and found >= self.plan.target_return:
            self.status.has_reached_target = True

    def _save(self) -> None:
        self._update_status()
        self._state.steps = self._learner.steps
        self._state.total_steps = self.plan.steps
        self._state.sampled_return = self._learner.sampled_return
        with scratch_folder() as folder:
            name = self._learner.save(folder).name
            files = files_in(folder)
        try:
            self._save_best()
        finally:
            self._save_latest(name, files)

    def _save_best(self) -> None:
        best = self._unsaved_best
        if best is not None:
            publish_policy(self.plan.folder, "best", best.files)
            # Only now may a checkpoint claim this score for the file.
            self._state.best_return = best.evaluation.mean_return
            self._unsaved_best = None

    def _save_latest(self, name: str, files: Mapping[str, bytes]) -> None:
        write_checkpoint(self.plan.folder, self._state, files)
        publish_policy(self.plan.folder, "policy", files)
        self.status.policy = self.plan.folder / name

    def _save_or_warn(self) -> None:
        """A run is worth more than one save. The next may work, and the last one raises its error."""
        try:
            self._save()
        except UsageError as error:
            _log.warning("A save failed, and training goes on: %s", error)
        self._saved = time.perf_counter()

    def _evaluate_meanwhile(self, evaluator: SideEvaluator) -> None:
        try:
            self._note(evaluator.take(wait=False))
        except UsageError:
            self._save()
            raise
        except BridgeError as error:
            _log.warning("An evaluation failed, and training goes on: %s", error)
        if not self.status.has_reached_target:
            evaluator.begin_if_due()

    def _evaluate_last(self, evaluator: SideEvaluator) -> None:
        self._note(evaluator.take(wait=True))
        evaluator.begin_if_due(is_last=True)
        self._note(evaluator.take(wait=True))
        if self._unsaved_best is not None:
            self._save()

    def _note(self, score: Score | None) -> None:
        if score is None:
            return
        found = score.evaluation.mean_return
        self.status.evaluated_return = found
        self._board.log(score.steps, {"eval/mean_reward": found, "eval/mean_ep_length": score.evaluation.lengths.mean})
        if self._may_advise_sampling and advise_sampling(score.sampled_return, score.evaluation, "eval_sample"):
            self._may_advise_sampling = False
        self._check_target(found)
        if self.status.best_return is None or found > self.status.best_return:
            self._unsaved_best = score
            self.status.best_return = found
            self._save_or_warn()


def _reserving(
    server: Server, scorers: dict[str, Any] | None, trainees: dict[str, Any]
) -> contextlib.AbstractContextManager[object]:
    """Hold the evaluation's simulators if the training, which asks for fewer labels, could claim them."""
    # Between the items of two dicts, < means "is a proper subset of".
    if scorers and trainees["labels"].items() < scorers["labels"].items():
        return Fleet(server, scorers["simulators"], labels=scorers["labels"])
    return contextlib.nullcontext()


def _learner_class(algo: str) -> Callable[[Start], Learner]:
    if algo == "ars":
        from bridge.training.ars_learner import ArsLearner

        return ArsLearner
    if algo == "mappo":
        from bridge.training.mappo.loading import make_learner

        return make_learner
    from bridge.training.ppo_learner import PpoLearner

    return PpoLearner
