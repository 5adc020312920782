"""Points an AlgorithmConfig at a simulator."""

from collections.abc import Mapping, Sequence
from typing import Any, TypeVar

from ray.rllib.algorithms.algorithm_config import AlgorithmConfig
from ray.rllib.core.rl_module.rl_module import RLModuleSpec

from bridge.envs.vector_env import VectorEnv
from bridge.errors import UsageError
from bridge.protocol.spec import BehaviorSpec
from bridge.rllib.modules import masked_version
from bridge.rllib.multi_agent_env import MultiAgentEnv
from bridge.rllib.policy_map import PolicyMap, PolicyPer
from bridge.rllib.single_agent_env import SingleAgentEnv, refuse_unfit_options
from bridge.rllib.translation import Masks, Translation
from bridge.rollout.named_actions import refuses_masked

Config = TypeVar("Config", bound=AlgorithmConfig)


def single_agent(
    config: Config, *, simulators: int | None = None, preprocess: bool = True, masks: Masks = True, **options: Any
) -> Config:
    """Make `config` train one policy, with each agent of each simulator as a sub-environment, and return it.

    One simulator is started here and ended again, to learn what it declares. Each env runner then starts its own.

    Args:
        config: Any algorithm's config. It is changed in place, as its own methods change it.
        simulators: How many each env runner has. `num_envs_per_env_runner` becomes the number of their slots.
            The default is one, or as many as that setting needs if it was already raised.
        preprocess: Make observations what RLlib's default models take: a float32 vector, or with three axes a
            float32 image, from 0 to 1 if it was uint8.
        masks: If the simulator has action masks, put them in the observation and use a model that obeys them.
            "advisory" does so for those of a served Gymnasium environment too.
        options: Any of `bridge.VectorEnv`'s arguments, such as `launch`, `parameters` and `max_episode_steps`.
    """
    _check_options(simulators, options)
    with VectorEnv(simulators=1, **options) as probe:
        behavior = probe.behavior
        slots = probe.num_envs
    _choose_model(config, [behavior], options, preprocess=preprocess, masks=masks)
    _set_environment(config, SingleAgentEnv, {**options, "preprocess": preprocess, "masks": masks})
    if simulators is not None or config.num_envs_per_env_runner == 1:
        config.env_runners(num_envs_per_env_runner=(simulators or 1) * slots)
    config.env_runners(gym_env_vectorize_mode="vector_entry_point")
    return config


def multi_agent(
    config: Config,
    *,
    policy_per: PolicyPer = "behavior",
    simulators: int | None = None,
    max_lives: int = 1,
    preprocess: bool = True,
    masks: Masks = True,
    **options: Any,
) -> Config:
    """Make `config` train the agents of an arena, with one simulator for each sub-environment, and return it.

    One simulator is started here and ended again, to learn what it declares. Each env runner then starts its own.

    Args:
        config: Any algorithm's config. It is changed in place, as its own methods change it.
        policy_per: Which agents share a policy: those of a "behavior", those of a "team", or none ("seat").
            The policy takes that name. Or a function from a `Seat` to a policy's name.
        simulators: How many each env runner has. It sets `num_envs_per_env_runner`.
        max_lives: The most lives that a seat has in one episode, unless `deaths="keep"`.
        preprocess: As for `single_agent`.
        masks: As for `single_agent`.
        options: Any of `bridge.ParallelEnv`'s arguments, such as `launch`, `deaths` and `parameters`.
    """
    _check_options(simulators, options)
    env_config = {**options, "max_lives": max_lives, "preprocess": preprocess, "masks": masks}
    with MultiAgentEnv(env_config) as probe:
        mapping = PolicyMap(probe.seats, policy_per)
        mapping.check_sharing(probe)
        behaviors = [probe.fleet.spec.behavior(name) for name in {seat.behavior for seat in probe.seats.values()}]
    _choose_model(config, behaviors, options, preprocess=preprocess, masks=masks)
    _set_environment(config, MultiAgentEnv, env_config)
    config.multi_agent(policies=list(dict.fromkeys(mapping.policies.values())), policy_mapping_fn=mapping)
    config.env_runners(num_envs_per_env_runner=simulators or config.num_envs_per_env_runner)
    config.env_runners(gym_env_vectorize_mode="sync")
    # RLlib's check takes a random action, which may be masked, and may move something real.
    config.environment(disable_env_checking=True)
    return config


def _check_options(simulators: int | None, options: Mapping[str, Any]) -> None:
    refuse_unfit_options(options)
    if simulators is not None and simulators < 1:
        raise UsageError(f"simulators must be at least 1, not {simulators}")
    if "server" in options:
        raise UsageError("RLlib makes environments in other processes, so give launch= or listen=, not a server")
    if "num_envs" in options:
        raise UsageError("RLlib sets num_envs; use simulators=, or config.env_runners(num_envs_per_env_runner=)")


def _set_environment(config: AlgorithmConfig, env: type, env_config: dict[str, Any]) -> None:
    # RLlib merges a new env_config into the old, which would keep the options of an earlier call.
    config.env_config = {}
    config.environment(env, env_config=env_config)


def _choose_model(
    config: AlgorithmConfig,
    behaviors: Sequence[BehaviorSpec],
    options: Mapping[str, Any],
    *,
    preprocess: bool,
    masks: Masks,
) -> None:
    """Put the model that obeys masks in the default's place. One that the user chose stays."""
    translations = [Translation(behavior, preprocess=preprocess, masks=masks) for behavior in behaviors]
    if not masks and any(refuses_masked(behavior, options.get("on_masked")) for behavior in behaviors):
        raise UsageError('with masks=False the policy will choose masked actions; give on_masked="replace" or "pass"')
    default: Any = config.get_default_rl_module_spec()
    chosen = config.rl_module_spec
    is_default = isinstance(chosen, RLModuleSpec) and chosen.module_class is default.module_class
    if not (is_default and any(translation.has_masks for translation in translations)):
        return
    module = masked_version(default.module_class)
    if module is None:
        raise UsageError(
            f"the simulator has action masks, which {type(config).__name__}'s model ignores. Use PPO, APPO or IMPALA; "
            'set an RLModule of your own first; or give masks=False and on_masked="replace"'
        )
    chosen.module_class = module
    config.rl_module(rl_module_spec=chosen)
