"""What `envbridge eval` and `envbridge tournament` share: flags, progress and exit codes."""

import contextlib
import math
import re
import time
import traceback
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Exit, Option

from bridge.cli import options
from bridge.cli.exit_codes import EXIT_INFRASTRUCTURE
from bridge.cli.stopping import EXIT_INTERRUPTED, interruptible
from bridge.errors import BridgeError, UsageError

if TYPE_CHECKING:
    from bridge.evaluation.backends import SimulatorSource
    from bridge.evaluation.progress import Progress

POLICY_FORMS = (
    "A run's folder, a .npz, .onnx, .zip or .json file, MODULE:NAME, or random. A .zip and MODULE:NAME run code."
)

_REDRAW_SECONDS = 0.1
_COMMA_OUTSIDE_QUOTES = re.compile(r',(?=(?:[^"]*"[^"]*")*[^"]*$)')


def flag(panel: str, text: str, *names: str, metavar: str | None = None) -> object:
    """An option in one panel of the help."""
    return Option(*names, metavar=metavar, help=text, rich_help_panel=panel, show_default=False)


Seed = Annotated[int, flag("Budget", "Episode k has this seed + k. Default: 0.")]
MaxEpisodeSteps = Annotated[int | None, flag("Budget", "Truncate episodes after this many steps.")]
Param = Annotated[
    list[str] | None, flag("Budget", "A parameter's values. Every combination is played.", metavar="NAME=A,B")
]
ResetOption = Annotated[list[str] | None, flag("Budget", "An option for each episode's reset.", metavar="NAME=VALUE")]
OtherPolicy = Annotated[
    list[str] | None,
    flag("Policies", "Another policy for a behavior, team or seat.", "--policy", metavar="NAME=POLICY"),
]
Sample = Annotated[bool, flag("Policies", "Draw actions from POLICY's distribution.", "--sample")]
FrameStack = Annotated[int, flag("Policies", "Show POLICY this many observations, as VecFrameStack does.")]
MaxBatch = Annotated[int | None, flag("Policies", "The most rows in a call. 1 repeats a network's bits.")]
OnMasked = Annotated[str | None, flag("Policies", "For a masked action: error, pass or replace.")]
WinKey = Annotated[str | None, flag("Score", "The final info that marks a win.", metavar="KEY[=VALUE]")]
WinReturn = Annotated[float | None, flag("Score", "Or the least return that is a win.")]
DrawKey = Annotated[str | None, flag("Score", "The final info that marks a draw.", metavar="KEY[=VALUE]")]
DrawReturn = Annotated[float | None, flag("Score", "Or the least return that is a draw.")]
Out = Annotated[Path | None, flag("Output", "Journal each episode here, and write the reports here.", metavar="FOLDER")]
Resume = Annotated[bool, flag("Output", "Play only what the journal in --out lacks.", "--resume")]
Json = Annotated[Path | None, flag("Output", "Write the report as JSON; - for standard output.")]
Html = Annotated[Path | None, flag("Output", "Write the report as one page.")]
Label = Annotated[list[str] | None, Option(metavar="NAME=VALUE", help="Use only simulators with this label.")]
Ray = Annotated[str | None, Option(metavar="ADDRESS", help="Launch on Ray: HOST:PORT, auto or local.")]
Workers = Annotated[int | None, Option(help="How many Ray workers, each with --simulators.")]


def sweep(items: list[str] | None) -> dict[str, list[Any]]:
    """Values are separated by commas. A text that holds one, or that looks like a number, goes in double quotes."""
    named = options.pairs(items, "--param")
    if len(named) < len(items or ()):
        raise UsageError("--param names a parameter twice; give all its values at once, as NAME=A,B")
    found = {}
    for name, text in named.items():
        parts = [part.strip() for part in _COMMA_OUTSIDE_QUOTES.split(text)]
        if not all(parts):
            raise UsageError(f"--param {name}={text} has an empty value")
        found[name] = [options.plain_value(part) for part in parts]
    return found


def named_values(items: list[str] | None, name: str) -> dict[str, Any]:
    """A flag's NAME=VALUE items, with each value as JSON or Python writes it."""
    named = options.pairs(items, name)
    if len(named) < len(items or ()):
        raise UsageError(f"{name} has the same name twice")
    return {key: options.plain_value(text) for key, text in named.items()}


def seed_list(text: str | None) -> list[int] | None:
    """The value of --seeds."""
    try:
        return None if text is None else [int(part) for part in text.split(",")]
    except ValueError:
        raise UsageError(f"--seeds takes whole numbers with commas between them, not {text!r:.200}") from None


@contextlib.contextmanager
def exit_codes() -> Iterator[None]:
    """Let a signal stop the run in good order, and let no accident exit with 0 or 1, which are a gate's."""
    from bridge.policies.actor import PolicyError

    try:
        with interruptible():
            yield
    except KeyboardInterrupt:
        raise Exit(EXIT_INTERRUPTED) from None
    except PolicyError as error:
        traceback.print_exception(error.__cause__)
        raise
    except BridgeError:
        raise
    except (Exception, SystemExit):
        traceback.print_exc()
        raise Exit(EXIT_INFRASTRUCTURE) from None


@contextlib.contextmanager
def progress_bar(title: str) -> Iterator[Callable[["Progress"], None]]:
    """Gives the function that moves it."""
    from bridge.cli.progress import Meter

    last_drawn = -math.inf

    def show(progress: "Progress") -> None:
        nonlocal last_drawn
        is_due = time.monotonic() - last_drawn >= _REDRAW_SECONDS or progress.fraction == 1
        if is_due and (progress.fraction or progress.steps_under_way):
            last_drawn = time.monotonic()
            meter.show(progress.fraction, str(progress))

    with Meter(title, 1) as meter:
        yield show


def simulator_source(
    launch: str | None,
    listen: str | None,
    simulators: int,
    label: list[str] | None,
    on_masked: str | None,
    ray: str | None,
    workers: int | None,
    server: dict[str, Any],
) -> "SimulatorSource":
    """The flags that say where simulators come from, as one value."""
    from bridge.evaluation.backends import SimulatorSource

    labels = options.pairs(label, "--label")
    fleet = {"launch": launch, "listen": listen, "simulators": simulators, "labels": labels, "on_masked": on_masked}
    return SimulatorSource(fleet, ray=ray, workers=workers, command_server=server)
