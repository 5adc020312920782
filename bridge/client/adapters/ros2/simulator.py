"""`envbridge sim ros2:FILE.yaml`."""

import contextlib
import time
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path
from typing import Any, TypeVar

from gymnasium import spaces

from bridge.client.adapters.ros2.inputs import ObservedTopic, signal
from bridge.client.adapters.ros2.node import RosNode
from bridge.client.adapters.ros2.outputs import ActionTopic, command
from bridge.client.adapters.ros2.robot_file import RobotFile, read_robot_file
from bridge.client.simulator import Simulator
from bridge.errors import BridgeError, UsageError, printable
from bridge.protocol.events import Completion
from bridge.protocol.limitations import Limitation, as_metadata

_Settings = TypeVar("_Settings")
_Part = TypeVar("_Part")

# An ending can overtake the last reward and observation, which travel on other topics.
_ENDING_SECONDS = 0.02


class Ros2Simulator(Simulator):
    """One robot in real time. It is ready once every topic and service in its file has been found."""

    env_metadata = as_metadata(Limitation.SEEDS)

    def __init__(self, path: str) -> None:
        if not path:
            raise UsageError("write ros2:FILE.yaml, with the file that describes the robot")
        self._path = Path(path).expanduser()
        file = read_robot_file(self._path)
        self.name = file.name
        self.hardware = file.hardware
        self.step_duration = 1 / file.rate
        self.action_timeout = file.action_timeout
        self.max_episode_seconds = file.max_episode_seconds
        self._observe_after = self.step_duration / 2 if file.observe_after is None else file.observe_after
        self._settle = 0.0 if file.reset is None else file.reset.settle
        self._has_new_action = False
        self._completion = Completion.RUNNING
        self._fault: BridgeError | None = None
        self._node = RosNode(file.ros_args, file.start_timeout)
        with contextlib.ExitStack() as on_failure:
            on_failure.callback(self._node.close)
            self._connect(file)
            on_failure.pop_all()

    def _connect(self, file: RobotFile) -> None:
        self._stop = self._part("safe_stop", command, file.safe_stop)
        # An earlier process may have been killed with the robot moving.
        self._stop.send()
        self._action = self._part("action", ActionTopic, file.action)
        self._reset = None if file.reset is None else self._part("reset", command, file.reset)
        self._observed = {
            key: self._part(f"observations: {key}", ObservedTopic, settings)
            for key, settings in file.observations.items()
        }
        self._reward = self._part("reward", signal, file.reward)
        endings = {Completion.TERMINATED: file.terminated, Completion.TRUNCATED: file.truncated}
        self._endings = {
            completion: self._part(completion.name.lower(), signal, settings)
            for completion, settings in endings.items()
            if settings is not None
        }
        self.action_space = self._action.space
        self.observation_space = spaces.Dict([(key, observed.space) for key, observed in self._observed.items()])

    def _part(self, key: str, make: Callable[[RosNode, _Settings], _Part], settings: _Settings) -> _Part:
        """Make what a key of the file describes, with that key in any error."""
        try:
            return make(self._node, settings)
        except BridgeError as error:
            raise type(error)(printable(f"{self._path}: {key}: {error}")) from None

    @contextlib.contextmanager
    def _holding_faults(self) -> Iterator[None]:
        """For what runs in every tick. An error between two steps would reach no trainer, so stop and keep it."""
        try:
            yield
        except BridgeError as error:
            if self._fault is None:
                self._fault = error
                # If the stop fails too, the first cause is the one to tell. It is tried again on the way out.
                with contextlib.suppress(BridgeError):
                    self.safe_stop()

    def _raise_held_fault(self) -> None:
        if self._fault is not None:
            raise self._fault

    def reset(self, agent: int, seed: int | None, options: Mapping[str, Any]) -> None:
        self._raise_held_fault()
        if self._reset is not None:
            self._reset.send()
        # Messages from before the reset may still be on their way, through any number of nodes.
        time.sleep(self._settle)
        settled = time.monotonic()
        signals = [self._reward, *self._endings.values()]
        for source in [*(observed.topic for observed in self._observed.values()), *signals]:
            source.await_message(settled)
        self._node.catch_up()
        for one in signals:
            one.forget()

    def act(self, agent: int, action: Any) -> None:
        self._raise_held_fault()
        self._action.set(action)
        self._has_new_action = True

    def advance(self) -> None:
        with self._holding_faults():
            self._action.repeat()
        if self._has_new_action:
            self._has_new_action = False
            # Observed at once, a step would show nothing of its own action.
            time.sleep(self._observe_after)

    def safe_stop(self) -> None:
        self._action.cancel()
        self._stop.send()

    def reward(self, agent: int) -> float:
        with self._holding_faults():
            return self._read_signals()
        # Nobody is given this, since no row is made without `observe`.
        return 0.0

    def _read_signals(self) -> float:
        # This runs in every tick of an episode, so a robot does not drive on blind while the trainer is busy.
        for observed in self._observed.values():
            observed.topic.require_fresh()
        # The endings are read first, so that the reward which came with one is not left behind.
        self._completion = Completion(sum(completion for completion, one in self._endings.items() if one.take()))
        if self._completion:
            time.sleep(_ENDING_SECONDS)
            self._node.catch_up()
        return self._reward.take()

    def completion(self, agent: int) -> Completion:
        return self._completion

    def observe(self, agent: int) -> dict[str, Any]:
        self._raise_held_fault()
        return {key: observed.read() for key, observed in self._observed.items()}

    def close(self) -> None:
        self._node.close()
