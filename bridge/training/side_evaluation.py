"""Evaluates a frozen copy of the policy on other simulators, on a thread, while training goes on."""

import tempfile
import threading
from collections.abc import Mapping
from concurrent.futures import Future
from pathlib import Path
from typing import Any

from bridge.evaluation.evaluate import evaluate
from bridge.evaluation.results import Evaluation
from bridge.policies.actor import Policy
from bridge.policies.loading import load_policy
from bridge.server.server import Server
from bridge.training.checkpoint import files_in
from bridge.training.learner import Learner


class SideEvaluation:
    """One evaluation, begun at once. What it scores is loaded from the very files that it keeps."""

    def __init__(self, learner: Learner, server: Server, options: Mapping[str, Any]) -> None:
        self.steps = learner.steps
        with tempfile.TemporaryDirectory() as folder:
            # Not on the thread: loading borrows torch's random generator, which training is drawing from.
            policy = load_policy(learner.save(Path(folder)))
            self.files = files_in(Path(folder))
        self.outcome: Future[Evaluation] = Future()
        # An executor's thread would hold up the exit after Ctrl-C.
        self.thread = threading.Thread(target=self._run, args=(policy, server, options), daemon=True)
        self.thread.start()

    def _run(self, policy: Policy, server: Server, options: Mapping[str, Any]) -> None:
        try:
            self.outcome.set_result(evaluate(policy, server, **options))
        except BaseException as error:
            self.outcome.set_exception(error)
