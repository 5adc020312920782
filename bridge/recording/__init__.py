"""Read what `Server(record=FILE)` wrote: as episodes, as a stand-in for the simulator, or against a live one."""

from bridge.recording.comparison import Comparison, compare
from bridge.recording.demonstration import demonstrate
from bridge.recording.differences import Difference
from bridge.recording.episode import Episode
from bridge.recording.exchanges import Exchange, RecordedSimulator
from bridge.recording.minari_export import export_minari
from bridge.recording.recording import Recording
from bridge.recording.stand_in import stand_in
from bridge.recording.summary import summarize
from bridge.server.recorder import RecordingError

__all__ = [
    "Comparison",
    "Difference",
    "Episode",
    "Exchange",
    "RecordedSimulator",
    "Recording",
    "RecordingError",
    "compare",
    "demonstrate",
    "export_minari",
    "stand_in",
    "summarize",
]
