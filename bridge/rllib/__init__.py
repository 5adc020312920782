"""Trains on simulators with RLlib. Each env runner launches its own, so training scales over a Ray cluster."""

from bridge.extras import needs_extra

with needs_extra("rllib", "bridge.rllib"):
    from bridge.rllib.configuring import multi_agent, single_agent
    from bridge.rllib.modules import MaskedAPPOModule, MaskedCatalog, MaskedPPOModule
    from bridge.rllib.multi_agent_env import MultiAgentEnv
    from bridge.rllib.runners import fleets, set_parameters
    from bridge.rllib.single_agent_env import SingleAgentEnv

__all__ = [
    "MaskedAPPOModule",
    "MaskedCatalog",
    "MaskedPPOModule",
    "MultiAgentEnv",
    "SingleAgentEnv",
    "fleets",
    "multi_agent",
    "set_parameters",
    "single_agent",
]
