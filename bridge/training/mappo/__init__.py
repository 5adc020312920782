"""Multi-agent PPO (Yu et al., 2022) for any population that the protocol can describe. Begin with `ppo.py`."""
