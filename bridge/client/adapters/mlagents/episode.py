"""One agent's episode, as the game plays it."""

from dataclasses import dataclass

from bridge.protocol.events import Completion
from bridge.protocol.generated import mlagents_pb2 as pb


@dataclass
class Episode:
    """It begins with the agent's first request, and ends with its final row."""

    row: pb.Row
    """Its latest."""
    is_asking: bool = True
    action: pb.Action | None = None
    """The trainer's answer to the open request."""
    reward: float = 0.0
    """Not yet collected."""
    group_reward: float = 0.0
    """Since the last action."""
    group_return: float | None = None
    """In an arena: all that its group had earned at the last action, if that is known."""
    missed_steps: int = 0
    """Requests that were answered with the idle action."""
    was_shown: bool = False
    was_driven: bool = False

    @property
    def can_be_joined(self) -> bool:
        """Whether the trainer may take it for a new one. NEXT_STEP autoreset has no action for its first step."""
        return not self.was_driven and self.missed_steps <= 1

    @property
    def completion(self) -> Completion:
        """How it has ended, if it has."""
        if not self.row.done:
            return Completion.RUNNING
        return Completion.TRUNCATED if self.row.is_truncated else Completion.TERMINATED


def group_of(row: pb.Row) -> tuple[int, int]:
    """A key that sorts groups as the game made them. An agent that is in none is a group of its own."""
    return (row.group_id, 0) if row.group_id else (0, row.agent_id)
