"""Proximal policy optimisation (Schulman et al., 2017) for all the agents of one behavior, with a central critic."""

import math
from collections.abc import Mapping, Sequence

import numpy as np
import torch
from torch import Tensor

from bridge.errors import UsageError, printable
from bridge.fleet.update import Snapshot
from bridge.protocol.events import is_terminated
from bridge.protocol.spec import SimulatorSpec
from bridge.protocol.tensors import Array
from bridge.rollout.seating import ALONE
from bridge.rollout.transitions import Decisions, Transitions
from bridge.training.mappo.actor import ActorNetwork
from bridge.training.mappo.advantages import advantages
from bridge.training.mappo.batches import Choices, Shuffler
from bridge.training.mappo.critic import TEAM, Critic, Situations
from bridge.training.mappo.demonstrations import Demonstrations
from bridge.training.mappo.settings import BehaviorSettings
from bridge.training.mappo.teammates import latest_teammates, teammate_columns
from bridge.training.mappo.tensors import to_array, to_tensor, to_tensors

_MINIBATCHES = 2
_LARGEST_DEFAULT_BATCH = 2048
# Past this, a ratio is clipped anyway, and its exponential would overflow.
_MAX_LOG_RATIO = 20.0


class Ppo:
    """One behavior's actor, critic and optimiser."""

    def __init__(
        self, spec: SimulatorSpec, behavior: str, settings: BehaviorSettings, device: torch.device, seed: int
    ) -> None:
        self.behavior = spec.behavior(behavior)
        self.settings = settings
        self.random = np.random.default_rng(seed)
        self.demonstrations: Demonstrations | None = None
        self._device = device
        self._noise = torch.Generator(device).manual_seed(seed)
        # Layers draw their first weights from torch's global generator, which belongs to the caller.
        with torch.random.fork_rng(devices=[]):
            torch.default_generator.manual_seed(seed)
            self.actor = ActorNetwork(self.behavior, settings).to(device)
            self.critic = Critic(spec, behavior, settings).to(device)
        self._groups = [list(self.actor.parameters()), list(self.critic.parameters())]
        parameters = [parameter for group in self._groups for parameter in group]
        self.optimizer = torch.optim.Adam(parameters, eps=1e-5, fused=device.type in ("cpu", "cuda"))

    @property
    def run_length(self) -> int | None:
        """For how many decisions gradients flow back through the memory; None without memory."""
        return self.settings.sequence_length if self.settings.memory else None

    # Acting

    @torch.inference_mode()
    def act(self, requests: Snapshot, memories: Array) -> tuple[list[Array], dict[str, Array]]:
        """Sampled actions, a column for each leaf; and the extras that `learn` needs back with each decision."""
        masks = to_tensors(requests.mask_columns, self._device)
        observations = to_tensors(requests.columns, self._device)
        outputs, next_memories = self.actor.forward(observations, to_tensor(memories, self._device))
        draws = self.actor.distribution.sample(outputs, masks, self._noise)
        log_chances, _ = self.actor.distribution.score(outputs, masks, draws)
        extras = {"draws": to_array(draws), "log_chances": to_array(log_chances)}
        if not np.isfinite(extras["log_chances"]).all():
            raise self._not_finite(requests.columns)
        extras["memories"] = memories
        extras["next_memories"] = to_array(next_memories)
        return self.actor.distribution.actions_of(extras["draws"]), extras

    # Learning

    def learn(self, batch: Transitions, still_open: Decisions, steps: int, total_steps: int) -> dict[str, float]:
        """One update, from finished transitions. Returns figures for the log."""
        settings = self.settings
        situations = self.situations(batch)
        masks = to_tensors(batch.mask_columns, self._device)
        choices = Choices(situations.observations, masks, situations.memories, self._tensor(batch.extras["draws"]))
        old_log_chances = self._tensor(batch.extras["log_chances"])

        values, gains = self.estimate(batch, still_open, situations)
        returns = self._tensor(values + gains)
        totals = gains.sum(axis=1)
        weights = self._tensor((totals - totals.mean()) / (totals.std() + 1e-8))

        # This moves the policy a little. The ratios below count that too, so the clipping holds for it.
        self.actor.encoder.adapt(situations.observations)
        self.critic.adapt(situations)
        self.critic.returns.add(returns)
        targets = self.critic.returns.forward(returns)

        rate = self.learning_rate(steps, total_steps)
        cloning_weight = 0 if self.demonstrations is None else self.cloning_weight(steps, total_steps)
        shuffler = Shuffler(batch.following(), self._batch_size(len(batch)), self.run_length, self._device)
        figures = {}
        for minibatch in shuffler.epochs(self.random, settings.epochs):
            rows = minibatch.rows
            log_chances, entropies, _ = choices.score(self.actor, minibatch)
            log_ratios = (log_chances - old_log_chances[rows]).clamp(max=_MAX_LOG_RATIO)
            ratios = log_ratios.exp()
            clipped = ratios.clamp(1 - settings.clip_range, 1 + settings.clip_range)
            policy_loss = -torch.minimum(ratios * weights[rows], clipped * weights[rows]).mean()
            value_loss = (self.critic.forward(situations.take(rows)) - targets[rows]).square().mean()
            entropy = entropies.mean()
            loss = policy_loss + value_loss - settings.entropy * entropy
            if self.demonstrations is not None and cloning_weight > 0:
                figures["cloning_loss"] = self.demonstrations.loss()
                loss = loss + cloning_weight * figures["cloning_loss"]
            self.descend(loss, rate, batch.columns)

            # Clipping alone does not hold a policy back at a high rate. Cloning is meant to move it far.
            divergence = (ratios.detach() - 1 - log_ratios.detach()).mean()
            if divergence > settings.max_kl and not cloning_weight:
                break

        # These are of the last minibatch, where the policy has moved furthest.
        figures |= {"policy_loss": policy_loss, "value_loss": value_loss, "entropy": entropy, "approx_kl": divergence}
        figures["clip_fraction"] = (ratios != clipped).float().mean()
        return {"learning_rate": rate, **{name: value.item() for name, value in figures.items()}}

    def estimate(self, batch: Transitions, still_open: Decisions, situations: Situations) -> tuple[Array, Array]:
        """Each decision's value, and its advantage. Both have a column for the agent's rewards and its team's."""
        size = self._batch_size(len(batch))
        values = to_array(self.critic.values(situations, size))

        following = batch.following()
        next_values = values[following]
        last = batch.take(following < 0)
        estimates = to_array(self.critic.values(self.next_situations(last, still_open), size))
        after_death = self._values_after_death(last, estimates)
        next_values[following < 0] = np.where(last.terminated[:, None], after_death, estimates)

        # Time is the simulator's, so a decision that lasts longer is discounted more.
        discounts = self.settings.gamma ** batch.ticks[:, None]
        rewards = np.stack([batch.rewards, batch.team_rewards + batch.late_rewards], axis=1)
        errors = rewards + discounts * next_values - values
        return values, advantages(errors, discounts * self.settings.gae_lambda, following)

    def _values_after_death(self, last: Transitions, estimates: Array) -> Array:
        """Nothing, unless the agent's late rewards were cut short. Then, what its team could still expect."""
        values = np.zeros_like(estimates)
        is_cut_short = last.terminated & (last.arenas != ALONE) & ~is_terminated(last.arena_completions)
        if not (self.settings.credit_after_death and is_cut_short.any()):
            return values
        # The critic never learns from the dead, so teammates who lived to the cut are the better witnesses.
        _, teams = np.unique(np.stack([last.arena_episodes, last.teams]), axis=1, return_inverse=True)
        teams = teams.ravel()
        is_survivor = last.truncated & ~last.terminated & (last.arena_completions != 0)
        survivors = np.bincount(teams, is_survivor)[teams]
        means = np.bincount(teams, is_survivor * estimates[:, TEAM])[teams] / np.maximum(survivors, 1)
        expected = np.where(survivors > 0, means, estimates[:, TEAM])
        values[:, TEAM] = is_cut_short * self.settings.gamma**last.late_ticks * expected
        return values

    def learning_rate(self, steps: int, total_steps: int) -> float:
        """The rate after this many agent steps of the run's total."""
        return self.settings.learning_rate * (max(1 - steps / total_steps, 0) if self.settings.anneal else 1)

    def cloning_weight(self, steps: int, total_steps: int) -> float:
        """The weight of the demonstrations' loss, which fades in a straight line."""
        return self.settings.cloning_weight * max(1 - steps / (self.settings.cloning_steps or total_steps / 2), 0)

    def descend(self, loss: Tensor, rate: float, observations: Sequence[Array] = ()) -> None:
        """One step of the optimiser. A gradient that is not finite is refused before it can spoil the weights."""
        self.optimizer.zero_grad()
        torch.autograd.backward(loss)
        for group in self._groups:
            if not torch.nn.utils.clip_grad_norm_(group, self.settings.max_gradient_norm, foreach=True).isfinite():
                raise self._not_finite(observations)
        self.optimizer.param_groups[0]["lr"] = rate
        self.optimizer.step()

    def _batch_size(self, rows: int) -> int:
        return self.settings.batch_size or min(math.ceil(rows / _MINIBATCHES), _LARGEST_DEFAULT_BATCH)

    # What the critic is shown

    def situations(self, batch: Decisions) -> Situations:
        """At these decisions."""
        return self._situations(batch.columns, batch.extras["memories"], batch.seats, batch.state_columns, batch.extras)

    def next_situations(self, last: Transitions, still_open: Decisions) -> Situations:
        """After these transitions, of which no two are of one life."""
        memories = last.extras["next_memories"]
        teammates = latest_teammates(last, still_open)
        return self._situations(last.next_columns, memories, last.seats, last.next_state_columns, teammates)

    def _situations(
        self, columns: list[Array], memories: Array, seats: Array, states: list[Array], extras: Mapping[str, Array]
    ) -> Situations:
        return Situations(
            to_tensors(columns, self._device),
            self._tensor(memories),
            self._tensor(seats),
            [] if self.critic.state_encoder is None else to_tensors(states, self._device),
            [to_tensors(teammate_columns(extras, one), self._device) for one in self.critic.teammate_behaviors],
        )

    def _tensor(self, array: Array) -> Tensor:
        return to_tensor(array, self._device)

    def _not_finite(self, columns: Sequence[Array]) -> UsageError:
        advice = "Lower the learning rate, or look for huge observations and rewards"
        for leaf, column in zip(self.behavior.observations.leaves, columns, strict=False):
            if np.isinf(column).any():
                advice = f"The {leaf.field('observation')} holds inf, which only `normalize` clips, and not in images"
        problem = f"the network of {self.behavior.name!r} gives numbers that are not finite"
        return UsageError(printable(f"{problem}. {advice}. Any earlier checkpoint is kept"))
