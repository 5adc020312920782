"""A Unity game in lockstep: its handshake, and then commands that are answered with rows."""

import logging
import re
from collections.abc import Mapping, Sequence
from typing import Any, TypeAlias

from bridge.client.adapters.game_process import GameProcess
from bridge.client.adapters.mlagents.brain import Brain
from bridge.client.adapters.mlagents.communicator import Communicator
from bridge.client.adapters.mlagents.side_channels import read_statistics
from bridge.errors import ProtocolError, UsageError
from bridge.protocol.generated import mlagents_pb2 as pb
from bridge.version import __version__

log = logging.getLogger("bridge.client")

API_VERSION = "1.5.0"

Rows: TypeAlias = dict[str, list[pb.Row]]
"""By the behavior's name, in the order that the game made them."""

# Versions before 1.3 announce their actions in another way.
_KNOWN_VERSIONS = re.compile(r"1\.([3-9]|[1-9]\d+)\.\d+")
_STEP, _RESET = range(2)
_CAPABILITIES = pb.Capabilities(
    base=True,
    concatenated_pngs=True,
    channel_mapping=True,
    hybrid_actions=True,
    variable_length_observations=True,
    groups=True,
)


class Game:
    """Between commands, the game waits in a call for the actions of the agents that asked.

    Args:
        program: A path or a command line. If it is empty, the user starts the game.
        flags: For the program, besides the port.
        port: Where to listen. 0 picks a free one.
    """

    def __init__(self, program: str, flags: Sequence[str], port: int) -> None:
        self.brains: dict[str, Brain] = {}
        """Those announced so far, by the game's own names."""
        self.statistics: dict[str, Any] = {}
        """What the game has recorded since this was cleared."""
        self.side_channels = b""
        """Messages that go with the next command."""
        self.takes_new_behaviors = True
        self._asking: dict[str, list[pb.Row]] = {}
        self._package_version = ""
        self._has_connected = False
        self._communicator = Communicator(port)
        try:
            self._process = GameProcess(program, [*flags, "--mlagents-port", str(self._communicator.port)])
        except BaseException:
            self._communicator.close()
            raise
        if not program:
            log.warning("Waiting for the Unity editor on port %d. Press Play.", self._communicator.port)

    def greet(self, *, seed: int, areas: int, seconds: float | None) -> None:
        """Wait for the game to connect, and agree on the protocol. It then waits for its first reset."""
        waits = self._process.waiting("connect as an ML-Agents game does", seconds)
        hello = self._communicator.receive(self._process, waits).announcement
        if not _KNOWN_VERSIONS.fullmatch(hello.api_version):
            raise ProtocolError(
                f"the game speaks version {hello.api_version!r:.100} of ML-Agents' API, and envbridge speaks "
                f"{API_VERSION}. It needs 1.3 or a later 1.x, as com.unity.ml-agents has from its version 1.7"
            )
        self._has_connected = True
        self._package_version = hello.package_version
        welcome = pb.Welcome(
            seed=seed, api_version=API_VERSION, package_version=__version__, capabilities=_CAPABILITIES, areas=areas
        )
        self._communicator.answer(pb.TrainerMessage(input=pb.Input(welcome=welcome)))
        self._communicator.receive(self._process, self._process.waiting("ask for its first command", seconds))

    def reset(self, seconds: float | None = None) -> Rows:
        """Begin every agent's episode again. Those under way get no final rows."""
        message = pb.TrainerMessage()
        message.input.orders.command = _RESET
        return self._command(message, seconds)

    def step(self, actions: Mapping[tuple[str, int], pb.Action], seconds: float | None = None) -> Rows:
        """Answer the open requests. `actions` go by the behavior's name and the agent's id; the others idle."""
        message = pb.TrainerMessage()
        orders = message.input.orders
        orders.command = _STEP
        for brain_name, rows in self._asking.items():
            brain = self.brains[brain_name]
            answers = [actions.get((brain.name, row.agent_id)) or brain.idle_action(row) for row in rows]
            orders.actions[brain_name].actions.extend(answers)
        return self._command(message, seconds)

    def _command(self, message: pb.TrainerMessage, seconds: float | None) -> Rows:
        """Let the game run until an agent asks for a decision.

        An ending is sent at once, even between two rounds of decisions. Taking it together with the next round
        keeps agents that decide at one rate in step.
        """
        message.input.orders.side_channels = self.side_channels
        self.side_channels = b""
        self._asking = {}
        rows: Rows = {}
        side_channels = b""
        # One deadline for all, since agents with no Decision Requester may go on sending only endings.
        waits = self._process.waiting("ask for a decision", seconds)
        while not self._asking:
            self._communicator.answer(message)
            output = self._communicator.receive(self._process, waits)
            self._read(output, rows)
            side_channels += output.report.side_channels
            message = pb.TrainerMessage(input=pb.Input(orders=pb.Orders(command=_STEP)))
        self.statistics.update(read_statistics(side_channels))
        return rows

    def _read(self, output: pb.Output, found: Rows) -> None:
        """Add a message's rows to `found`, and note its requests and new behaviors."""
        if not output.HasField("report"):
            raise ProtocolError("a message with no agents came in mid-game, as when a second game connects")
        for brain_name, listed in output.report.rows.items():
            rows = list(listed.rows)
            if not rows:
                continue
            if brain_name not in self.brains:
                self._add_brain(brain_name, output.announcement, rows[0])
            found.setdefault(self.brains[brain_name].name, []).extend(rows)
            asking = [row for row in rows if not row.done]
            if asking:
                self._asking[brain_name] = asking

    def _add_brain(self, name: str, announcement: pb.Announcement, first: pb.Row) -> None:
        announced = next((brain for brain in announcement.brains if brain.name == name), None)
        if announced is None:
            raise ProtocolError(f"the game has agents of {name!r:.200}, but never announced it")
        brain = Brain(announced, first, self._package_version)
        if not self.takes_new_behaviors:
            raise UsageError(
                f"the behavior {brain.name!r:.200} first appeared after the warm-up, too late to be declared. "
                "Raise --arg warmup"
            )
        self.brains[name] = brain

    def close(self) -> None:
        """End a game that was launched. The editor leaves Play mode."""
        self._communicator.close()
        self._process.close(was_told_to_quit=self._has_connected)
