# A variant is all seeds of a model, with what a study changes in it. A bundle is the variants that
# one job trains, and a scoring is a bundle in one view, such as on the validation split.
# Outside the studies, both wildcards are the name of a model, such as `pareto`.


include: "helpers/models.smk"


rule train:
    """All seeds of one model on one data set, or of many rows of a study that can be stacked."""
    input:
        check_outputs("train"),
        prepared=lambda w: RESULTS / "prepared" / get_dataset(w).splits_name,
        choice=get_choice_file,
    output:
        runs=directory(RESULTS / "runs/{dataset}/{bundle}"),
        # Empty, unless the models are needed only until they are scored.
        temporary_runs=temp(directory(RESULTS / "temporary_runs/{dataset}/{bundle}")),
    log:
        RESULTS / "logs/train/{dataset}/{bundle}.log",
    conda:
        ENVIRONMENT
    resources:
        mem_mb=request_resource("train", "mem_mb"),
        runtime=request_resource("train", "runtime"),
        gpu=request_training_gpu,
    params:
        step=track_step("train:train_bundle"),
        dataset="{dataset}",
        kind=lambda w: get_dataset(w).kind,
        noise=lambda w: get_dataset(w).noise,
        variants=exit_on_error(lambda w: get_bundle(w).build_specs()),
        is_study=lambda w: not get_bundle(w).variants[0].is_default,
        has_temporary_models=lambda w: has_temporary_models(w.dataset, get_bundle(w)),
        options=get_train_options,
        plugins=lambda w: track_plugins(get_bundle(w).variants),
    script:
        "../scripts/run_step.py"


rule reconstruct:
    """Each run's outputs on held-out data. They are deleted once scored, unless with --notemp."""
    input:
        check_outputs("reconstruct", may_be_deleted=True),
        prepared=lambda w: RESULTS / "prepared" / get_dataset(w).splits_name,
        runs=get_scored_runs,
    output:
        reconstructions=temp(directory(RESULTS / "reconstructions/{dataset}/{scoring}")),
    log:
        RESULTS / "logs/reconstruct/{dataset}/{scoring}.log",
    group:
        "score"
    conda:
        ENVIRONMENT
    resources:
        mem_mb=request_resource("reconstruct", "mem_mb"),
        runtime=request_resource("reconstruct", "runtime"),
        gpu=request_reconstruction_gpu,
    params:
        step=track_step("reconstruct:reconstruct_runs", get_dataset),
        kind=lambda w: get_dataset(w).kind,
        noise=lambda w: get_dataset(w).noise,
        variants=lambda w: get_scoring(w).variants,
        view=lambda w: get_scoring(w).view,
        metrics=lambda w: get_scoring(w).metrics,
        plugins=lambda w: track_plugins(get_scoring(w).bundle.variants),
    script:
        "../scripts/run_step.py"


rule evaluate:
    """Each run's metrics."""
    input:
        check_outputs("evaluate"),
        prepared=lambda w: RESULTS / "prepared" / get_dataset(w).splits_name,
        reconstructions=RESULTS / "reconstructions/{dataset}/{scoring}",
    output:
        scores=RESULTS / "scores/{dataset}/{scoring}.json",
    log:
        RESULTS / "logs/evaluate/{dataset}/{scoring}.log",
    priority: 1  # so that reconstructions are deleted as early as possible
    group:
        "score"
    conda:
        ENVIRONMENT
    resources:
        mem_mb=request_resource("evaluate", "mem_mb"),
        runtime=request_resource("evaluate", "runtime"),
    params:
        step=track_step("evaluate:evaluate_runs", get_dataset),
        # Snakemake forgets the params of a deleted temporary output, so they are tracked here.
        previous_step=track_step("reconstruct:reconstruct_runs", get_dataset),
        kind=lambda w: get_dataset(w).kind,
        noise=lambda w: get_dataset(w).noise,
        variants=lambda w: get_scoring(w).variants,
        view=lambda w: get_scoring(w).view,
        metrics=lambda w: get_scoring(w).metrics,
        plugins=lambda w: track_plugins(metrics=get_scoring(w).metrics),
        options=lambda w: get_dataset(w).evaluate_options,
    script:
        "../scripts/run_step.py"


rule controls:
    """The same metrics for outputs that need no model."""
    input:
        check_outputs("controls"),
        prepared=lambda w: RESULTS / "prepared" / get_dataset(w).splits_name,
    output:
        scores=RESULTS / "scores/{dataset}/controls.json",
    log:
        RESULTS / "logs/controls/{dataset}.log",
    conda:
        ENVIRONMENT
    resources:
        mem_mb=request_resource("evaluate", "mem_mb"),
        runtime=request_resource("evaluate", "runtime"),
    params:
        step=track_step("evaluate:evaluate_controls", get_dataset),
        kind=lambda w: get_dataset(w).kind,
        noise=lambda w: get_dataset(w).noise,
        metrics=lambda w: bundles.get_control_metrics(get_dataset(w)),
        plugins=lambda w: track_plugins(metrics=bundles.get_control_metrics(get_dataset(w))),
        options=lambda w: get_dataset(w).evaluate_options,
    script:
        "../scripts/run_step.py"


rule choose:
    """A tuned model's settings, from its trials on validation data."""
    input:
        check_outputs("choose"),
        scores=lambda w: [
            RESULTS / f"scores/{row.variant.dataset.name}/{bundles.get_scoring_name(row)}.json"
            for row in get_trials(w)
        ],
    output:
        choice=RESULTS / "choices/{study}/{model}.json",
    log:
        RESULTS / "logs/choose/{study}/{model}.log",
    localrule: True
    conda:
        ENVIRONMENT
    params:
        step=track_step("evaluate:choose_trial"),
        search=lambda w: get_choice(w).among,
        trials=lambda w: [(row.variant.name, row.trial_settings) for row in get_trials(w)],
        metric=lambda w: get_choice(w).metric,
        minimize=lambda w: get_choice(w).lowest is not None,
        max_information_rate=lambda w: get_choice(w).most_rate,
    script:
        "../scripts/run_step.py"
