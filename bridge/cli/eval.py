"""`envbridge eval`."""

import contextlib
import re
import sys
import traceback
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Exit, Option

from bridge.cli import options
from bridge.cli.stopping import EXIT_INTERRUPTED, interruptible
from bridge.errors import BridgeError, UsageError

if TYPE_CHECKING:
    from bridge.evaluation.evaluator import Progress
    from bridge.evaluation.results import Evaluation

_EXIT_FAILED_GATE = 1
_POLICY = "A .npz, .onnx, .zip or .json file, MODULE:NAME, or random. A .zip and MODULE:NAME run code."


def _in(panel: str, text: str, *names: str, metavar: str | None = None) -> object:
    return Option(*names, metavar=metavar, help=text, rich_help_panel=panel, show_default=False)


def command(
    policy: Annotated[str, Argument(metavar="POLICY", help=_POLICY, show_default=False)],
    episodes: Annotated[int | None, _in("Budget", "Episodes for each scenario in each round.")] = None,
    steps: Annotated[int | None, _in("Budget", "Or env steps. Only finished episodes count.")] = None,
    seed: Annotated[int, _in("Budget", "Episode k has this seed + k. Default: 0.")] = 0,
    max_episode_steps: Annotated[int | None, _in("Budget", "Truncate episodes after this many steps.")] = None,
    param: Annotated[
        list[str] | None, _in("Budget", "A parameter's values. Every combination is played.", metavar="NAME=A,B")
    ] = None,
    rounds: Annotated[int, _in("Budget", "How many times to go through the scenarios. Default: 1.")] = 1,
    side: Annotated[
        list[str] | None,
        _in("Policies", "Another policy for a behavior, team or seat.", "--policy", metavar="NAME=POLICY"),
    ] = None,
    vec_normalize: Annotated[Path | None, _in("Policies", "The VecNormalize statistics of POLICY.")] = None,
    max_batch: Annotated[int | None, _in("Policies", "The most rows in a call. 1 repeats a network's bits.")] = None,
    on_masked: Annotated[str, _in("Policies", "For a masked action: error (the default), pass or replace.")] = "error",
    score: Annotated[str | None, _in("Score", "The behavior, team or seat to score.", metavar="NAME")] = None,
    discount: Annotated[float, _in("Score", "The factor of the discounted return. Default: 1.")] = 1.0,
    win_key: Annotated[str | None, _in("Score", "The final info that marks a win.", metavar="KEY[=VALUE]")] = None,
    win_return: Annotated[float | None, _in("Score", "Or the least return that is a win.")] = None,
    min_return: Annotated[float | None, _in("Gate", "Fail below this mean return.")] = None,
    min_win_rate: Annotated[float | None, _in("Gate", "Fail below this share of wins, from 0 to 1.")] = None,
    baseline: Annotated[str | None, _in("Gate", "Fail if worse than this on the same seeds.", metavar="POLICY")] = None,
    margin: Annotated[float, _in("Gate", "How much worse than the baseline still passes.")] = 0.0,
    confident: Annotated[bool, _in("Gate", "The whole 95% interval must pass.", "--confident")] = False,
    json: Annotated[Path | None, _in("Output", "Write the report as JSON; - for standard output.")] = None,
    html: Annotated[Path | None, _in("Output", "Write the report as one page.")] = None,
    trajectories: Annotated[Path | None, _in("Output", "Write observations, actions and rewards as .npz.")] = None,
    video: Annotated[Path | None, _in("Output", "Write the first episode as MP4.")] = None,
    pace: Annotated[float | None, _in("Output", "Run at this multiple of real time, to watch.")] = None,
    launch: options.Launch = None,
    simulators: options.Simulators = 1,
    listen: options.Listen = None,
    label: Annotated[
        list[str] | None, Option(metavar="NAME=VALUE", help="Use only simulators with this label.")
    ] = None,
    ray: Annotated[str | None, Option(metavar="ADDRESS", help="Launch on Ray: HOST:PORT, auto or local.")] = None,
    workers: Annotated[int | None, Option(help="How many Ray workers, each with --simulators.")] = None,
    tls_certificate: options.TlsCertificate = None,
    tls_key: options.TlsKey = None,
    tls_ca: options.TlsCa = None,
    tls_name: options.TlsName = None,
    insecure: options.Insecure = False,
    connect_timeout: options.ConnectTimeout = 60,
    step_timeout: options.StepTimeout = 60,
    record: options.Record = None,
    prometheus: options.Prometheus = None,
) -> None:
    """Evaluate a policy. Exit 0 for a pass, 1 for a failed gate, 2 for bad usage, 3 for an infrastructure failure."""
    from bridge.evaluation.evaluate import evaluate
    from bridge.evaluation.gate import Gate
    from bridge.evaluation.outputs import Outputs
    from bridge.evaluation.report import make_report
    from bridge.policies.loading import load_policy

    if min_win_rate is not None and win_key is None and win_return is None:
        raise UsageError("--min-win-rate needs --win-key or --win-return, to say what a win is")
    if margin and baseline is None:
        raise UsageError("--margin needs --baseline")
    if confident and min_return is None and min_win_rate is None and baseline is None:
        raise UsageError("--confident needs a gate: --min-return, --min-win-rate or --baseline")
    gate, outputs = Gate(min_return, min_win_rate, margin, confident), Outputs(json, html, trajectories, video)
    others, labels = options.pairs(side, "--policy"), options.pairs(label, "--label")
    outputs.check([policy, baseline, *others.values(), vec_normalize, tls_certificate, tls_key, tls_ca, record])
    settings = options.server_options(
        tls_certificate, tls_key, tls_ca, tls_name, insecure, connect_timeout, step_timeout, record, prometheus
    )

    def conclude(evaluation: "Evaluation", error: str | None) -> bool:
        report = make_report(evaluation, gate, policy=policy, baseline=baseline or "", error=error)
        outputs.write(report, evaluation)
        return report["passed"] is not False

    with interruptible(), _exit_codes(conclude):
        loaded = load_policy(policy, vec_normalize=vec_normalize)
        with _source(launch, listen, simulators, labels, settings, ray) as source, _progress() as on_progress:
            evaluation = evaluate(
                loaded,
                episodes=episodes,
                steps=steps,
                seed=seed,
                simulators=simulators,
                discount=discount,
                max_episode_steps=max_episode_steps,
                scenarios=_sweep(param or []),
                rounds=rounds,
                policies=others,
                score=score,
                baseline=baseline,
                win_key=win_key,
                win_return=win_return,
                trajectories=trajectories is not None,
                video=video,
                pace=pace,
                max_batch=max_batch,
                ray=ray,
                workers=workers,
                on_progress=on_progress,
                labels=labels,
                on_masked=on_masked,
                **source,
            )
        passed = conclude(evaluation, None)
    raise Exit(0 if passed else _EXIT_FAILED_GATE)


def _sweep(items: list[str]) -> dict[str, list[Any]]:
    """Values are separated by commas. A text that holds one, or that looks like a number, goes in double quotes."""
    if len(named := options.pairs(items, "--param")) < len(items):
        raise UsageError("--param names a parameter twice; give all its values at once, as NAME=A,B")
    sweep = {}
    for name, text in named.items():
        parts = [part.strip() for part in re.split(r',(?=(?:[^"]*"[^"]*")*[^"]*$)', text)]
        if not all(parts):
            raise UsageError(f"--param {name}={text} has an empty value")
        sweep[name] = [options.plain_value(part) for part in parts]
    return sweep


@contextlib.contextmanager
def _source(
    launch: str | None,
    listen: str | None,
    count: int,
    labels: dict[str, str],
    settings: dict[str, Any],
    ray: str | None,
) -> Iterator[dict[str, Any]]:
    """Where the simulators come from. On an address that others can dial, they play beside the launched ones."""
    from bridge.server.server import Server
    from bridge.transport.address import DEFAULT_ADDRESS

    if ray is not None or (launch is not None and listen is None):
        yield {"launch": launch, "listen": listen, **settings}
        return
    with Server(listen or DEFAULT_ADDRESS, **settings) as server:
        print(f"Listening on {server.address} (gRPC) and {server.tcp_address}", file=sys.stderr, flush=True)
        if server.prometheus_url is not None:
            print(f"Statistics are at {server.prometheus_url}", file=sys.stderr, flush=True)
        if launch is not None:
            server.launch(launch, count, labels=labels)
        yield {"server": server}


@contextlib.contextmanager
def _progress() -> Iterator[Callable[["Progress"], None]]:
    from bridge.cli.progress import Meter

    def show(progress: "Progress") -> None:
        if progress.fraction or progress.steps_under_way:
            meter.show(progress.fraction, str(progress))

    with Meter("Evaluating", 1) as meter:
        yield show


@contextlib.contextmanager
def _exit_codes(conclude: Callable[["Evaluation", str], bool]) -> Iterator[None]:
    """Report what finished before a stop, and let no accident exit with 0 or 1, which are the gate's."""
    from bridge.cli.main import EXIT_INFRASTRUCTURE
    from bridge.evaluation.cast import PolicyError

    try:
        yield
    except (KeyboardInterrupt, BridgeError) as error:
        evaluation = getattr(error, "evaluation", None)
        if evaluation is not None and (evaluation.episodes or not isinstance(error, UsageError)):
            conclude(evaluation, str(error) or "Interrupted.")
        if isinstance(error, PolicyError):
            traceback.print_exception(error.__cause__)
        if isinstance(error, KeyboardInterrupt):
            raise Exit(EXIT_INTERRUPTED) from None
        raise
    except (Exception, SystemExit):
        traceback.print_exc()
        raise Exit(EXIT_INFRASTRUCTURE) from None
