"""Loads torch and the learners only once a run needs them."""

from bridge.extras import needs_extra
from bridge.training.learner import Learner, Start
from bridge.training.mappo.settings import Settings, parse

with needs_extra("mappo", "--algo mappo"):
    from bridge.training.mappo.cloning_learner import CloningLearner
    from bridge.training.mappo.learner import MappoLearner


def make_learner(start: Start) -> Learner:
    """The learner that the run's settings ask for."""
    settings = parse(Settings, start.settings, "the settings")
    return CloningLearner(start, settings) if settings.clone_only else MappoLearner(start, settings)
