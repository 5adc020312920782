"""Counterfactual multi-agent policy gradients (COMA; Foerster et al., 2018) on `demo:skirmish`.

    python examples/coma.py runs/coma                # train, with win-rate tests in TensorBoard
    python examples/coma.py runs/coma --resume --updates 2000
    python examples/coma.py runs/coma --test-only    # play test battles under the sparse reward

The simulator runs in a second process, and each update learns from one battle in each of its arenas.
It needs torch and tensorboard. Tensors are indexed [step, battle, agent, ...].
"""

import argparse
import copy
import io
import pickle
import sys
from collections.abc import Callable
from dataclasses import asdict, dataclass, fields, replace
from pathlib import Path
from typing import Any

import numpy as np
import torch
from gymnasium.spaces import flatdim
from torch import Tensor, nn
from torch.distributions import Categorical
from torch.nn.functional import one_hot
from torch.utils.tensorboard import SummaryWriter

import bridge
from bridge.errors import UsageError

CHECKPOINT_VERSION = 1
SAVED_PARTS = ("actor", "critic", "target", "actor_optimiser", "critic_optimiser")
NO_OP = 0
# Each has seeds of its own, so no test battle was trained on or watched during training.
TRAINING, PERIODIC_TEST, FINAL_TEST = range(3)


@dataclass(frozen=True)
class Settings:
    """Each is a command-line option, and is kept in the checkpoint."""

    seed: int = 0
    arenas: int = 64
    team_size: int = 3
    difficulty: float = 1.0
    hidden_size: int = 64
    actor_rate: float = 2e-3
    critic_rate: float = 2e-3
    critic_steps: int = 4
    target_every: int = 2
    gamma: float = 0.99
    td_lambda: float = 0.8
    entropy_weight: float = 0.005
    epsilon_start: float = 0.5
    epsilon_end: float = 0.02
    epsilon_updates: int = 250

    def epsilon(self, update: int) -> float:
        return float(np.interp(update, (0, self.epsilon_updates), (self.epsilon_start, self.epsilon_end)))


class Episodes:
    """One battle from each arena, padded to the step limit. What a step leads to is at the next index.

    The dead, like the padding, see zeros and are allowed only the no-op.
    """

    def __init__(self, fleet: bridge.Fleet) -> None:
        agents, seen, state, actions = sizes(fleet)
        limit = fleet.spec.max_episode_steps
        battles = fleet.arena_count
        assert limit is not None
        self.observations = torch.zeros(limit + 1, battles, agents, seen)
        self.states = torch.zeros(limit + 1, battles, state)
        self.actions = torch.full((limit + 1, battles, agents), NO_OP)
        self.allowed = one_hot(self.actions, actions).bool()
        self.rewards = torch.zeros(limit, battles)
        self.terminated = torch.zeros(limit, battles, dtype=torch.bool)
        self.real = torch.zeros(limit, battles, dtype=torch.bool)  # The padding mask.
        self.won = torch.zeros(battles, dtype=torch.bool)

    def begin(self, requests: bridge.Snapshot, states: np.ndarray) -> None:
        """Keep what the agents see at the start, and each one's arena's state."""
        battles, agents = torch.tensor(np.stack(np.divmod(requests.ids, self.actions.shape[2])))
        self.observations[0, battles, agents] = torch.tensor(requests.observations)
        self.allowed[0, battles, agents] = torch.tensor(requests.masks == 1)
        self.states[0, battles] = torch.tensor(states)

    def store(self, step: int, transitions: bridge.Transitions) -> None:
        """Keep what this step's actions led to."""
        # A battle's agents all have the same team reward and state, so each counts once however many are alive.
        battles = torch.tensor(transitions.arenas)
        self.real[step, battles] = True
        self.rewards[step, battles] = torch.tensor(transitions.team_rewards, dtype=torch.float32)
        self.terminated[step, battles] = torch.tensor(transitions.arena_terminated)
        self.states[step + 1, battles] = torch.tensor(transitions.next_states)
        living = transitions.take(~transitions.terminated)
        places = step + 1, torch.tensor(living.arenas), torch.tensor(living.seats)
        self.observations[places] = torch.tensor(living.next_observations)
        self.allowed[places] = torch.tensor(living.next_masks == 1)


def sizes(fleet: bridge.Fleet) -> tuple[int, int, int, int]:
    """The number of agents in an arena, the lengths of an observation and a state, and the number of actions."""
    unit = fleet.spec.behavior()
    arenas = fleet.spec.arenas
    assert arenas is not None
    assert arenas.state_space is not None
    return len(arenas.roster), flatdim(unit.observation_space), flatdim(arenas.state_space), flatdim(unit.action_space)


def with_agent_ids(*parts: Tensor) -> Tensor:
    """Join each agent's inputs, and tell it which agent it is, since all share one network."""
    ids = torch.eye(parts[0].shape[2]).expand(*parts[0].shape[:2], -1, -1)
    return torch.cat([*parts, ids], dim=-1)


class Actor(nn.Module):
    """Chooses from what one agent has seen and done so far. It never sees the global state."""

    def __init__(self, agents: int, seen: int, actions: int, hidden: int) -> None:
        super().__init__()
        self.encoder = nn.Sequential(nn.Linear(seen + actions + agents, hidden), nn.ReLU())
        self.memory = nn.GRU(hidden, hidden)
        self.head = nn.Linear(hidden, actions)

    def forward(self, episodes: Episodes, start: int, stop: int, memory: Tensor | None = None) -> tuple[Tensor, Tensor]:
        """The logits for these steps, and the memory after them."""
        previous = one_hot(episodes.actions[torch.arange(start - 1, stop - 1)], self.head.out_features)
        if start == 0:
            previous[0] = 0
        inputs = with_agent_ids(episodes.observations[start:stop], previous)
        outputs, memory = self.memory(self.encoder(inputs).flatten(1, 2), memory)
        return self.head(outputs).unflatten(1, inputs.shape[1:3]), memory


class Critic(nn.Module):
    """For each agent, the value of each of its actions, given the global state and what the others did."""

    def __init__(self, agents: int, seen: int, state: int, actions: int, hidden: int) -> None:
        super().__init__()
        inputs = state + seen + agents * actions + agents
        self.action_count = actions
        self.layers = nn.Sequential(
            nn.Linear(inputs, hidden), nn.ReLU(), nn.Linear(hidden, hidden), nn.ReLU(), nn.Linear(hidden, actions)
        )

    def forward(self, inputs: Tensor) -> Tensor:
        values: Tensor = self.layers(inputs)
        return values

    def inputs(self, episodes: Episodes, stop: int) -> Tensor:
        actions = one_hot(episodes.actions[:stop], self.action_count)
        agents = actions.shape[2]
        others = actions[:, :, None] * (1 - torch.eye(agents))[:, :, None]
        states = episodes.states[:stop, :, None].expand(-1, -1, agents, -1)
        return with_agent_ids(states, episodes.observations[:stop], others.flatten(3))


def explore(logits: Tensor, allowed: Tensor, epsilon: float) -> Tensor:
    """Probabilities that give a share of `epsilon` evenly to the allowed actions, and nothing to the others."""
    learned = logits.masked_fill(~allowed, -torch.inf).softmax(-1)
    return (1 - epsilon) * learned + epsilon * allowed / allowed.sum(-1, keepdim=True)


def chosen(values: Tensor, actions: Tensor) -> Tensor:
    return values.gather(-1, actions[..., None])[..., 0]


def counterfactual_advantages(values: Tensor, policy: Tensor, actions: Tensor) -> Tensor:
    """How much better each agent's action was than its policy's average, with the others' actions held fixed."""
    return chosen(values, actions) - (policy * values).sum(-1)


def td_lambda_targets(
    rewards: Tensor, terminated: Tensor, real: Tensor, next_values: Tensor, gamma: float, td_lambda: float
) -> Tensor:
    """The λ-return of each step. A battle that the limit cut off goes on with the value of its last state."""
    targets = torch.zeros_like(next_values)
    for step in reversed(range(len(rewards))):
        future = next_values[step]
        if step + 1 < len(rewards):
            future = torch.where(real[step + 1, :, None], future.lerp(targets[step + 1], td_lambda), future)
        targets[step] = rewards[step, :, None] + gamma * future * ~terminated[step, :, None]
    return targets


class Learner:
    """The networks, their optimisers, and how far training has come."""

    def __init__(self, fleet: bridge.Fleet, settings: Settings) -> None:
        agents, seen, state, actions = sizes(fleet)
        torch.manual_seed(settings.seed)
        self.settings = settings
        self.updates = 0
        self.steps = 0
        self.actor = Actor(agents, seen, actions, settings.hidden_size)
        self.critic = Critic(agents, seen, state, actions, 2 * settings.hidden_size)
        self.target = copy.deepcopy(self.critic)
        self.actor_optimiser = torch.optim.Adam(self.actor.parameters())
        self.critic_optimiser = torch.optim.Adam(self.critic.parameters())

    def learn(self, episodes: Episodes, epsilon: float) -> dict[str, float]:
        """One update, from episodes that were played with this `epsilon`."""
        length = int(episodes.real.any(dim=1).sum())  # Past the longest battle there is only padding.
        real = episodes.real[:length]
        inputs = self.critic.inputs(episodes, length + 1)
        with torch.no_grad():
            next_values = chosen(self.target(inputs[1:]), episodes.actions[1 : length + 1])
        outcomes = episodes.rewards[:length], episodes.terminated[:length], real
        targets = td_lambda_targets(*outcomes, next_values, self.settings.gamma, self.settings.td_lambda)
        inputs = inputs[:-1][real]
        actions = episodes.actions[:length][real]
        critic_loss = self._fit_critic(inputs, actions, targets[real])
        logits = self.actor(episodes, 0, length)[0][real]
        actor_loss = self._improve_actor(logits, episodes.allowed[:length][real], inputs, actions, epsilon)
        self.updates += 1
        self.steps += int(real.sum())
        if self.updates % self.settings.target_every == 0:
            self.target.load_state_dict(self.critic.state_dict())
        return {"critic_loss": critic_loss, "actor_loss": actor_loss}

    def _fit_critic(self, inputs: Tensor, actions: Tensor, targets: Tensor) -> float:
        losses = []
        for part in torch.randperm(len(inputs)).chunk(self.settings.critic_steps):
            loss = (chosen(self.critic(inputs[part]), actions[part]) - targets[part]).square().mean()
            descend(self.critic_optimiser, loss, self.settings.critic_rate)
            losses.append(loss.item())
        return float(np.mean(losses))

    def _improve_actor(self, logits: Tensor, allowed: Tensor, inputs: Tensor, actions: Tensor, epsilon: float) -> float:
        policy = explore(logits, allowed, epsilon)
        with torch.no_grad():
            advantages = counterfactual_advantages(self.critic(inputs), policy, actions)
        # Without this bonus the softmax saturates on the first fair tactic, and no gradient is left to improve it.
        entropy: Tensor = Categorical(logits=logits.masked_fill(~allowed, -torch.inf)).entropy()  # type: ignore[no-untyped-call]
        loss = -(advantages * chosen(policy, actions).log() + self.settings.entropy_weight * entropy).mean()
        descend(self.actor_optimiser, loss, self.settings.actor_rate)
        return loss.item()

    def save(self, path: Path) -> None:
        parts = {name: getattr(self, name).state_dict() for name in SAVED_PARTS}
        progress = {"settings": asdict(self.settings), "updates": self.updates, "steps": self.steps}
        # Written beside it first, so that an interruption leaves the previous checkpoint whole.
        unfinished = path.with_suffix(".part")
        torch.save({"version": CHECKPOINT_VERSION, **progress, **parts}, unfinished)
        unfinished.replace(path)

    def restore(self, checkpoint: dict[str, Any]) -> None:
        for name in SAVED_PARTS:
            getattr(self, name).load_state_dict(checkpoint[name])
        self.updates = checkpoint["updates"]
        self.steps = checkpoint["steps"]


def descend(optimiser: torch.optim.Optimizer, loss: Tensor, rate: float) -> None:
    (group,) = optimiser.param_groups
    group["lr"] = rate
    optimiser.zero_grad()
    torch.autograd.backward(loss)
    nn.utils.clip_grad_norm_(group["params"], 10.0)
    optimiser.step()


@torch.no_grad()
def play(fleet: bridge.Fleet, actor: Actor, seed: tuple[int, ...], epsilon: float | None) -> Episodes:
    """One battle in every arena. With no `epsilon`, each agent takes its likeliest action."""
    arena_seed, torch_seed = np.random.SeedSequence(seed).generate_state(2, np.uint64) >> np.uint64(2)
    torch.manual_seed(int(torch_seed))
    builder = bridge.TransitionBuilder(fleet)
    builder.add(fleet.reset(seed=int(arena_seed)))
    requests = fleet.requests()
    episodes = Episodes(fleet)
    episodes.begin(requests, *builder.states(requests.ids))
    memory = None
    for step in range(len(episodes.states)):
        logits, memory = actor(episodes, step, step + 1, memory)
        policy = explore(logits[0], episodes.allowed[step], epsilon or 0).flatten(0, 1)
        actions = policy.argmax(-1) if epsilon is None else policy.multinomial(1)[:, 0]
        # Those chosen after a battle's end are never sent: they let the critic value a state cut off by the limit.
        episodes.actions[step] = actions.view(fleet.arena_count, -1)
        requests = fleet.requests()
        if not len(requests):
            break
        sent = actions.numpy()[requests.ids]
        builder.decide(requests, sent)
        update = fleet.step({"unit": sent})
        if update.lost:  # The simulator crashed and was launched again, so these battles have no outcome.
            return play(fleet, actor, seed, epsilon)
        builder.add(update)
        episodes.store(step, builder.take())
        for arenas in update.arenas():
            episodes.won[torch.tensor(arenas.ids)] = torch.tensor(arenas.info["battle_won"])
    return episodes


def score(batches: list[Episodes], battles: int | None = None) -> dict[str, float]:
    """Means over the first `battles`. They are fixed in advance, so short ones are not favoured."""
    outcomes = torch.cat([torch.stack([one.won, one.rewards.sum(0), one.real.sum(0)], dim=1) for one in batches])
    return dict(zip(("win_rate", "return", "length"), outcomes[:battles].double().mean(0).tolist(), strict=True))


def run_test(
    fleet: bridge.Fleet, learner: Learner, battles: int, purpose: int, epsilon: float | None = None
) -> dict[str, float]:
    seeds = [(learner.settings.seed, purpose, start) for start in range(0, battles, fleet.arena_count)]
    return score([play(fleet, learner.actor, seed, epsilon) for seed in seeds], battles)


def train(fleet: bridge.Fleet, learner: Learner, folder: Path, updates: int, test_every: int, battles: int) -> None:
    # What an interrupted run logged after its last checkpoint is hidden, since those updates are made again.
    with SummaryWriter(folder, purge_step=learner.steps + 1) as writer:

        def log(group: str, values: dict[str, float]) -> None:
            for name, value in values.items():
                writer.add_scalar(f"{group}/{name}", value, learner.steps)

        while learner.updates < updates:
            epsilon = learner.settings.epsilon(learner.updates)
            episodes = play(fleet, learner.actor, (learner.settings.seed, TRAINING, learner.updates), epsilon)
            losses = learner.learn(episodes, epsilon)
            log("train", {**score([episodes]), **losses, "epsilon": epsilon})
            if learner.updates % test_every == 0 or learner.updates == updates:
                result = run_test(fleet, learner, battles, PERIODIC_TEST)
                log("test", result)
                writer.flush()
                learner.save(folder / "checkpoint.pt")
                print(f"update {learner.updates}, step {learner.steps}: {summary(result, battles)}", flush=True)


def summary(result: dict[str, float], battles: int) -> str:
    wins = round(result["win_rate"] * battles)
    return f"won {wins} of {battles} test battles ({result['win_rate']:.1%}), mean return {result['return']:.3f}"


def launch(settings: Settings) -> bridge.Fleet:
    command = [sys.executable, "-m", "bridge", "sim", "demo:skirmish", "--copies", str(settings.arenas)]
    return bridge.Fleet(
        launch=[*command, "--arg", f"team_size={settings.team_size}"],
        parameters={"difficulty": settings.difficulty},
        autoreset_mode="disabled",
    )


def read_checkpoint(path: Path) -> dict[str, Any]:
    try:
        checkpoint = torch.load(io.BytesIO(path.read_bytes()), weights_only=True)
    except OSError as error:
        raise UsageError(f"cannot read the checkpoint {path}: {error.strerror}") from None
    except (RuntimeError, EOFError, LookupError, ValueError, pickle.UnpicklingError):
        checkpoint = None
    if not isinstance(checkpoint, dict) or not isinstance(checkpoint.get("version"), int):
        raise UsageError(f"{path} is damaged, or is not a checkpoint of this script")
    if checkpoint["version"] > CHECKPOINT_VERSION:
        raise UsageError(f"{path} has format {checkpoint['version']}; this script reads up to {CHECKPOINT_VERSION}")
    return checkpoint


def choose_settings(options: argparse.Namespace, checkpoint: dict[str, Any] | None) -> Settings:
    """The checkpoint's or the defaults, changed by those on the command line."""
    known = Settings(**checkpoint["settings"]) if checkpoint else Settings()
    settings = replace(known, **{name: value for name, value in vars(options).items() if name in asdict(known)})
    if checkpoint and (settings.team_size, settings.hidden_size) != (known.team_size, known.hidden_size):
        raise UsageError(f"the checkpoint needs --team-size {known.team_size} and --hidden-size {known.hidden_size}")
    return settings


def within(kind: type, low: float, high: float = np.inf) -> Callable[[str], Any]:
    def number(text: str) -> Any:
        value = kind(text)
        if not low <= value <= high:
            raise argparse.ArgumentTypeError(f"must be from {low} to {high}")
        return value

    return number


def parse(arguments: list[str] | None) -> argparse.Namespace:
    parser = argparse.ArgumentParser(description="Train COMA on demo:skirmish, and test it under the sparse reward.")
    count = within(int, 1)
    parser.add_argument("folder", type=Path, nargs="?", default=Path("runs/coma"), help="for the checkpoint and logs")
    mode = parser.add_mutually_exclusive_group()
    mode.add_argument("--resume", action="store_true", help="go on from the folder's checkpoint")
    mode.add_argument("--test-only", action="store_true", help="only test the folder's checkpoint")
    mode.add_argument("--random", action="store_true", help="only test random play")
    parser.add_argument("--updates", type=count, default=1000, help="train until this many are made (%(default)s)")
    parser.add_argument("--test-every", type=count, default=50, help="updates between tests (%(default)s)")
    parser.add_argument("--battles", type=count, default=200, help="battles in a test (%(default)s)")
    special = {"seed": within(int, 0, 2**32 - 1), "team_size": within(int, 1, 16), "difficulty": float}
    for field in fields(Settings):
        kind = special.get(field.name, count if field.type is int else within(float, 0, 1))
        flag = "--" + field.name.replace("_", "-")
        parser.add_argument(flag, type=kind, default=argparse.SUPPRESS, metavar="N", help=f"({field.default})")
    return parser.parse_args(arguments)


def main(arguments: list[str] | None = None) -> None:
    options = parse(arguments)
    path = options.folder / "checkpoint.pt"
    checkpoint = read_checkpoint(path) if options.resume or options.test_only else None
    if not (checkpoint or options.random) and path.exists():
        raise UsageError(f"{path} exists; add --resume to go on from it, or name another folder")
    settings = choose_settings(options, checkpoint)
    torch.set_num_threads(1)  # The networks are small, and the simulator needs a core.
    with launch(settings) as fleet:
        learner = Learner(fleet, settings)
        if checkpoint:
            learner.restore(checkpoint)
        if not (options.test_only or options.random):
            train(fleet, learner, options.folder, options.updates, options.test_every, options.battles)
        fleet.set_parameters({"sparse_reward": True})
        result = run_test(fleet, learner, options.battles, FINAL_TEST, epsilon=1.0 if options.random else None)
    print(f"under the sparse reward: {summary(result, options.battles)}")


if __name__ == "__main__":
    try:
        main()
    except (bridge.BridgeError, OSError) as error:
        sys.exit(f"error: {error}")
