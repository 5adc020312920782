"""Multi-agent PPO as the learner of a training run: collect, learn, then move the opponents and the lesson on."""

import contextlib
import logging
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

from bridge.errors import UsageError, printable
from bridge.fleet.fleet import Fleet
from bridge.rollout.router import PolicyRouter
from bridge.training.learner import Learner, Start
from bridge.training.mappo.collector import Collector
from bridge.training.mappo.curriculum import Curriculum, with_fixed_parameters
from bridge.training.mappo.self_play import SelfPlay
from bridge.training.mappo.settings import Settings
from bridge.training.mappo.trainees import Trainees

# By default, a rollout has this many decisions of each agent, but no fewer than the next in all.
_DECISIONS_OF_AN_AGENT = 16
_SHORTEST_ROLLOUT = 2048
# A behavior that seldom decides keeps its transitions until it has this many, unless a rollout is shorter.
_SMALLEST_UPDATE = 256
# Evaluations take their seeds from 2**31 up.
_SEEDS = 2**30

_log = logging.getLogger("bridge.training")


class MappoLearner(Learner):
    """Trains every agent that has no fixed policy, with a network for each behavior."""

    fleet: Fleet

    def __init__(self, start: Start, settings: Settings) -> None:
        options = dict(start.env_options)
        if "agents" in options:
            raise UsageError("--algo mappo plays every slot, so it takes no --agents. Give the others a --policy")
        policies = options.pop("policies", {})
        scored = options.pop("behavior", None)
        self.recent_return: float | None = None
        self._start = start
        self._settings = with_fixed_parameters(settings, options.get("parameters", {}))
        self.fleet = Fleet(start.server, **options, autoreset_mode="same_step", needs_all=False)
        with contextlib.ExitStack() as on_failure:
            on_failure.callback(self.fleet.close)
            self._set_up(PolicyRouter(self.fleet, policies), scored)
            on_failure.pop_all()

    def _set_up(self, router: PolicyRouter, scored: str | None) -> None:
        spec = self.fleet.spec
        names = [behavior.name for behavior in spec.behaviors if not router.has_policy(behavior.name).all()]
        if not names:
            raise UsageError("every agent has a --policy, so there is nothing to train")
        self._scored = names[0] if scored is None else spec.behavior(scored).name
        if self._scored not in names:
            raise UsageError(printable(f"--behavior names {scored!r}, whose agents all have a --policy"))

        self._trainees = Trainees(self._start, self._settings, spec, names)
        progress = self._trainees.progress
        self._curriculum = Curriculum(self._settings, spec.parameters, progress.lesson, progress.lesson_begun_at)
        self._self_play = None
        if self._settings.self_play:
            # A behavior that a resumed run trains for the first time is in none of the past selves.
            if not progress.pool.selves or not set(names) <= set(progress.behaviors):
                self._add_past_self(self._start.steps, 1)
            self._self_play = SelfPlay(self.fleet, router, progress.pool, self._settings, self._trainees.random)
        self._collector = Collector(
            self.fleet, router, {name: self._trainees.ppos[name] for name in names}, self._self_play
        )
        self._trainees.prepare_folder()
        self._begin_lesson()

    @property
    def steps(self) -> int:
        """The decisions that the learner has made. Those of fixed policies and past selves do not count."""
        return self._start.steps + self._collector.decisions

    @property
    def may_reach_target(self) -> bool:
        """A return earned in an earlier lesson is not the one that was asked for."""
        return self._curriculum.is_last

    @property
    def sampled_return(self) -> float | None:
        """None in an earlier lesson, or against past selves."""
        return self.recent_return if self._curriculum.is_last and self._self_play is None else None

    @property
    def evaluation_parameters(self) -> Mapping[str, Any]:
        """Those of the last lesson, so that every evaluation is of the same task."""
        return self._curriculum.final_parameters

    def advance(self, on_step: Callable[[], None]) -> dict[str, float]:
        """Collect a rollout and learn from it."""
        begun_at = self.steps
        self._trainees.keep_policy_if_due(begun_at)
        length = self._rollout_length()
        self._collector.collect(length, on_step)

        figures: dict[str, float] = {}
        has_several = len(self._collector.behaviors) > 1
        for name, behavior in self._collector.behaviors.items():
            suffix = f"/{name}" if has_several else ""
            if len(behavior.builder) >= max(min(_SMALLEST_UPDATE, length // 8), 2):
                batch = behavior.builder.take()
                behavior.recent.note(batch)
                found = behavior.ppo.learn(batch, behavior.builder.open_decisions(), begun_at, self._start.total_steps)
                figures |= {f"train/{figure}{suffix}": value for figure, value in found.items()}
            means = behavior.recent.means()
            figures |= {f"rollout/{figure}{suffix}": value for figure, value in means.items()}
            if name == self._scored:
                self.recent_return = means.get("ep_rew_mean")

        if self._self_play is not None:
            figures |= self._move_opponents_on(self._self_play)
        if self._settings.curriculum:
            figures["curriculum/lesson"] = self._curriculum.lesson + 1
        if self._curriculum.move_on(self.steps, self.recent_return, self.rating):
            _log.info("Lesson %d begins at %s steps.", self._curriculum.lesson + 1, f"{self.steps:,}")
            self._begin_lesson()
        elif self._curriculum.is_random:
            self._send_parameters()
        return figures

    def _rollout_length(self) -> int:
        agents = max(sum(behavior.count_agents() for behavior in self._collector.behaviors.values()), 1)
        if self._settings.rollout_steps is not None:
            return self._settings.rollout_steps * agents
        return max(_DECISIONS_OF_AN_AGENT * agents, _SHORTEST_ROLLOUT)

    def _move_opponents_on(self, self_play: SelfPlay) -> dict[str, float]:
        pool = self._trainees.progress.pool
        self.rating = pool.rate()
        if self.steps - pool.added_at >= self._settings.snapshot_every:
            self._add_past_self(self.steps, self._settings.pool_size)
        self_play.choose_opponent()
        return {} if self.rating is None else {"self_play/rating": self.rating}

    def _add_past_self(self, steps: int, pool_size: int) -> None:
        networks = {name: ppo.actor.export() for name, ppo in self._trainees.ppos.items()}
        self._trainees.progress.pool.add(networks, steps, pool_size)

    def _begin_lesson(self) -> None:
        """Every episode begins again, so that none of an easier lesson counts towards this one's threshold."""
        self._trainees.progress.lesson = self._curriculum.lesson
        self._trainees.progress.lesson_begun_at = self._curriculum.begun_at
        self.lesson = self._curriculum.lesson + 1 if self._settings.curriculum else None
        self.recent_return = None
        self._send_parameters()
        self._collector.reset(int(self._trainees.random.integers(_SEEDS)))

    def _send_parameters(self) -> None:
        for simulator in self.fleet.simulators:
            values = self._curriculum.draw(self._trainees.random)
            if values:
                self.fleet.set_parameters(values, simulator.index)

    def save(self, folder: Path) -> Path:
        """Write the policy and all that resuming needs."""
        return self._trainees.save(folder)

    def save_policy(self, folder: Path) -> Path:
        """Write only the policy."""
        return self._trainees.save_policy(folder)

    def close(self) -> None:
        """Give the simulators back."""
        self.fleet.close()
