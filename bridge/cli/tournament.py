"""`envbridge tournament`."""

from typing import Annotated

from typer import Argument

from bridge.cli import evaluating as shared
from bridge.cli import options
from bridge.cli.evaluating import flag


def command(
    policies: Annotated[list[str], Argument(metavar="POLICY...", help=shared.POLICY_FORMS, show_default=False)],
    episodes: Annotated[int, flag("Budget", "Seeds for each pair. Each is played from both sides.")],
    seed: shared.Seed = 0,
    max_episode_steps: shared.MaxEpisodeSteps = None,
    param: shared.Param = None,
    reset_option: shared.ResetOption = None,
    checkpoints: Annotated[
        int | None, flag("Policies", "Enter this many of a run's checkpoints. Default: 10 for a run on its own.")
    ] = None,
    other: shared.OtherPolicy = None,
    sample: shared.Sample = False,
    frame_stack: shared.FrameStack = 1,
    max_batch: shared.MaxBatch = None,
    on_masked: shared.OnMasked = None,
    teams: Annotated[
        str | None, flag("Score", "The two sides, if the game has not just two teams or seats.", metavar="NAME,NAME")
    ] = None,
    win_key: shared.WinKey = None,
    win_return: shared.WinReturn = None,
    draw_key: shared.DrawKey = None,
    draw_return: shared.DrawReturn = None,
    out: shared.Out = None,
    resume: shared.Resume = False,
    json: shared.Json = None,
    html: shared.Html = None,
    launch: options.Launch = None,
    simulators: options.Simulators = 1,
    listen: options.Listen = None,
    label: shared.Label = None,
    ray: shared.Ray = None,
    workers: shared.Workers = None,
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
    """Play each pair of policies, or of a run's checkpoints, on both sides of a game, and rate them.

    The side with the higher return wins, unless a rule for the first side's wins or draws is given.
    """
    from bridge.evaluation.entrants import Entrants
    from bridge.evaluation.outputs import Outputs
    from bridge.evaluation.plan import Plan, expand
    from bridge.evaluation.tournament import run_tournament

    plan = Plan(
        is_tournament=True,
        episodes=episodes,
        seed=seed,
        max_episode_steps=max_episode_steps,
        scenarios=expand(shared.sweep(param)),
        reset_options=shared.named_values(reset_option, "--reset-option"),
        max_batch=max_batch,
        teams=None if teams is None else tuple(name.strip() for name in teams.split(",")),
        win_key=win_key,
        win_return=win_return,
        draw_key=draw_key,
        draw_return=draw_return,
    )
    other_files = [tls_certificate, tls_key, tls_ca, record]
    outputs = Outputs(folder=out, resume=resume, json=json, html=html, table=True, other_files=other_files)
    entrants = Entrants(policies, checkpoints, options.pairs(other, "--policy"), sample, frame_stack)
    server = options.server_options(
        tls_certificate, tls_key, tls_ca, tls_name, insecure, connect_timeout, step_timeout, record, prometheus
    )
    source = shared.simulator_source(launch, listen, simulators, label, on_masked, ray, workers, server)
    with shared.exit_codes():
        run_tournament(plan, entrants, source, outputs, shared.progress_bar("Playing"))
