"""RLlib's default models, made to obey action masks."""

from typing import Any

import torch
from gymnasium import spaces
from ray.rllib.algorithms.appo.torch.default_appo_torch_rl_module import DefaultAPPOTorchRLModule
from ray.rllib.algorithms.ppo.ppo_catalog import PPOCatalog
from ray.rllib.algorithms.ppo.torch.default_ppo_torch_rl_module import DefaultPPOTorchRLModule
from ray.rllib.core.columns import Columns
from ray.rllib.core.rl_module.apis import TARGET_NETWORK_ACTION_DIST_INPUTS

from bridge.rllib.translation import ACTION_MASK, OBSERVATIONS

# Its probability is exactly 0. Minus infinity would make the entropy NaN.
_FORBIDDEN_LOGIT = -1e9

Batch = dict[str, Any]


class MaskedCatalog(PPOCatalog):
    """Builds the networks for what an agent sees, without its mask."""

    def __init__(self, observation_space: Any, action_space: Any, model_config_dict: dict[str, Any]) -> None:
        seen = observation_space[OBSERVATIONS] if _has_masks(observation_space) else observation_space
        super().__init__(seen, action_space, model_config_dict)


class MaskedPPOModule(DefaultPPOTorchRLModule):
    """The default model of PPO and IMPALA, which never chooses a masked action, in sampling or in the loss.

    It takes the same `model_config`. For a behavior with no masks, it is the default model.
    """

    def __init__(self, *arguments: Any, catalog_class: Any = None, **options: Any) -> None:
        options["catalog_class"] = catalog_class or MaskedCatalog
        super().__init__(*arguments, **options)  # type: ignore[no-untyped-call]

    def setup(self) -> None:
        """Build the default networks."""
        super().setup()  # type: ignore[no-untyped-call]
        self._is_masked = _has_masks(self.observation_space)

    def _forward(self, batch: Batch, **options: Any) -> Batch:
        return self._masked(super()._forward(self._seen(batch), **options), batch)

    def _forward_train(self, batch: Batch, **options: Any) -> Batch:
        return self._masked(super()._forward_train(self._seen(batch), **options), batch)

    def compute_values(self, batch: Batch, embeddings: Any = None) -> Any:
        """The value of each observation, without its mask."""
        return super().compute_values(self._seen(batch), embeddings)

    def _seen(self, batch: Batch) -> Batch:
        return {**batch, Columns.OBS: batch[Columns.OBS][OBSERVATIONS]} if self._is_masked else batch

    def _masked(self, output: Batch, batch: Batch, key: str = Columns.ACTION_DIST_INPUTS) -> Batch:
        if self._is_masked:
            output[key] = torch.masked_fill(output[key], batch[Columns.OBS][ACTION_MASK] == 0, _FORBIDDEN_LOGIT)
        return output


class MaskedAPPOModule(MaskedPPOModule, DefaultAPPOTorchRLModule):
    """The same for APPO, whose target network obeys the masks too."""

    def forward_target(self, batch: Batch) -> Batch:
        """The target network's logits, masked."""
        return self._masked(super().forward_target(self._seen(batch)), batch, TARGET_NETWORK_ACTION_DIST_INPUTS)


def masked_version(default: type) -> type[MaskedPPOModule] | None:
    """What takes the place of an algorithm's default model, if anything does."""
    if issubclass(default, DefaultAPPOTorchRLModule):
        return MaskedAPPOModule
    return MaskedPPOModule if issubclass(default, DefaultPPOTorchRLModule) else None


def _has_masks(space: Any) -> bool:
    return isinstance(space, spaces.Dict) and set(space.keys()) == {ACTION_MASK, OBSERVATIONS}
