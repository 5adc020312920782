"""Runs a policy for a budget of episodes or steps, and reports how it did."""

from bridge.evaluation.episode import Episode, Trajectory
from bridge.evaluation.gate import Gate
from bridge.evaluation.page import write_html
from bridge.evaluation.report import make_report, read_report, write_json
from bridge.evaluation.results import Evaluation, Summary
from bridge.evaluation.trajectories import read_trajectories, write_trajectories

__all__ = [
    "Episode",
    "Evaluation",
    "Gate",
    "Summary",
    "Trajectory",
    "make_report",
    "read_report",
    "read_trajectories",
    "write_html",
    "write_json",
    "write_trajectories",
]
