"""The simulator's side: subclass `Simulator`, or bring an environment, and `run` it."""

from bridge.client.behavior import Behavior
from bridge.client.runner import run
from bridge.client.simulator import Simulator
from bridge.protocol.entity_list import EntityList
from bridge.protocol.events import Completion
from bridge.protocol.parameters import Parameter
from bridge.protocol.spec import Seat

__all__ = ["Behavior", "Completion", "EntityList", "Parameter", "Seat", "Simulator", "run"]
