"""`envbridge eval`."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Exit

from bridge.cli import evaluating as shared
from bridge.cli import options
from bridge.cli.evaluating import flag
from bridge.cli.exit_codes import EXIT_FAILED_GATE


def command(
    policy: Annotated[str, Argument(metavar="POLICY", help=shared.POLICY_FORMS, show_default=False)],
    episodes: Annotated[int | None, flag("Budget", "Episodes for each scenario in each round.")] = None,
    steps: Annotated[int | None, flag("Budget", "Or env steps. Only finished episodes count.")] = None,
    seeds: Annotated[str | None, flag("Budget", "Or the seeds of the episodes to play.", metavar="3,17,40")] = None,
    seed: shared.Seed = 0,
    max_episode_steps: shared.MaxEpisodeSteps = None,
    param: shared.Param = None,
    paired: Annotated[
        bool, flag("Budget", "Give every scenario the same seeds, and compare them.", "--paired")
    ] = False,
    rounds: Annotated[int, flag("Budget", "How many times to go through the scenarios. Default: 1.")] = 1,
    reset_option: shared.ResetOption = None,
    other: shared.OtherPolicy = None,
    vec_normalize: Annotated[Path | None, flag("Policies", "The VecNormalize statistics of POLICY, or none.")] = None,
    sample: shared.Sample = False,
    frame_stack: shared.FrameStack = 1,
    max_batch: shared.MaxBatch = None,
    on_masked: shared.OnMasked = None,
    score: Annotated[str | None, flag("Score", "The behavior, team or seat to score.", metavar="NAME")] = None,
    discount: Annotated[float, flag("Score", "The factor of the discounted return. Default: 1.")] = 1.0,
    win_key: shared.WinKey = None,
    win_return: shared.WinReturn = None,
    draw_key: shared.DrawKey = None,
    draw_return: shared.DrawReturn = None,
    min_return: Annotated[float | None, flag("Gate", "Fail below this mean return.")] = None,
    min_median: Annotated[float | None, flag("Gate", "Fail below this median return.")] = None,
    min_iqm: Annotated[float | None, flag("Gate", "Fail below this interquartile mean of the returns.")] = None,
    min_win_rate: Annotated[float | None, flag("Gate", "Fail below this share of wins, from 0 to 1.")] = None,
    max_loss_rate: Annotated[float | None, flag("Gate", "Fail above this share of losses, from 0 to 1.")] = None,
    min_info: Annotated[
        list[str] | None, flag("Gate", "Fail below this mean of a final info.", metavar="KEY=X")
    ] = None,
    max_info: Annotated[
        list[str] | None, flag("Gate", "Fail above this mean of a final info.", metavar="KEY=X")
    ] = None,
    baseline: Annotated[
        str | None, flag("Gate", "Fail if worse than this on the same seeds.", metavar="POLICY")
    ] = None,
    margin: Annotated[float, flag("Gate", "How much worse than the baseline still passes.")] = 0.0,
    confident: Annotated[bool, flag("Gate", "The whole 95% interval must pass.", "--confident")] = False,
    out: shared.Out = None,
    resume: shared.Resume = False,
    json: shared.Json = None,
    html: shared.Html = None,
    junit: Annotated[Path | None, flag("Output", "Write the gate's checks as JUnit XML.")] = None,
    trajectories: Annotated[Path | None, flag("Output", "Write observations, actions and rewards as .npz.")] = None,
    video: Annotated[Path | None, flag("Output", "Write the first episode as MP4.")] = None,
    pace: Annotated[float | None, flag("Output", "Run at this multiple of real time, to watch.")] = None,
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
    """Evaluate a policy. Exit 0 for a pass, 1 for a failed gate, 2 for bad usage, 3 for an infrastructure failure."""
    from bridge.evaluation.evaluate import run_evaluation
    from bridge.evaluation.gate import Gate
    from bridge.evaluation.outputs import Outputs
    from bridge.evaluation.plan import Plan, expand, sorted_seeds
    from bridge.evaluation.policy_choice import PolicyChoice
    from bridge.training.sampling_advice import advise_sampling_of_run

    plan = Plan(
        episodes=episodes,
        steps=steps,
        seeds=sorted_seeds(shared.seed_list(seeds)),
        seed=seed,
        max_episode_steps=max_episode_steps,
        scenarios=expand(shared.sweep(param)),
        paired=paired,
        rounds=rounds,
        reset_options=shared.named_values(reset_option, "--reset-option"),
        max_batch=max_batch,
        score=score,
        discount=discount,
        win_key=win_key,
        win_return=win_return,
        draw_key=draw_key,
        draw_return=draw_return,
        trajectories=trajectories is not None,
        video=video is not None,
        pace=pace,
    )
    gate = Gate(
        min_return=min_return,
        min_median=min_median,
        min_iqm=min_iqm,
        min_win_rate=min_win_rate,
        max_loss_rate=max_loss_rate,
        min_info=shared.named_values(min_info, "--min-info"),
        max_info=shared.named_values(max_info, "--max-info"),
        margin=margin,
        confident=confident,
    )
    outputs = Outputs(
        folder=out,
        resume=resume,
        json=json,
        html=html,
        junit=junit,
        trajectories=trajectories,
        video=video,
        table=True,
        other_files=[tls_certificate, tls_key, tls_ca, record],
    )
    chosen = PolicyChoice(policy, options.pairs(other, "--policy"), baseline, vec_normalize, sample, frame_stack)
    server = options.server_options(
        tls_certificate, tls_key, tls_ca, tls_name, insecure, connect_timeout, step_timeout, record, prometheus
    )
    source = shared.simulator_source(launch, listen, simulators, label, on_masked, ray, workers, server)
    with shared.exit_codes():
        evaluation = run_evaluation(plan, chosen, source, outputs, gate, shared.progress_bar("Evaluating"))
    if not sample:
        advise_sampling_of_run(policy, evaluation)
    raise Exit(0 if gate.passes(evaluation) else EXIT_FAILED_GATE)
