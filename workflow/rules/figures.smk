include: "helpers/figures.smk"


rule illustrate:
    """The numbers behind the figures about the symPareto distribution."""
    input:
        check_outputs("illustrate"),
    output:
        illustrations=directory(RESULTS / "illustrations"),
    log:
        RESULTS / "logs/illustrate.log",
    localrule: True
    conda:
        ENVIRONMENT
    params:
        **catalogue.config.illustrations.model_dump(),
        step=track_step("illustrate:compute_illustrations"),
    script:
        "../scripts/run_step.py"


rule examples:
    """The few outputs of each model that a figure shows."""
    input:
        check_outputs("examples"),
        prepared=lambda w: RESULTS / "prepared" / get_plotted_dataset(w).splits_name,
        runs=expand_plotted_runs,
    output:
        examples=RESULTS / "examples/{figure}.npz",
    log:
        RESULTS / "logs/examples/{figure}.log",
    localrule: True
    conda:
        ENVIRONMENT
    params:
        step=track_step("reconstruct:save_examples", get_plotted_dataset),
        kind=lambda w: get_plotted_dataset(w).kind,
        noise=lambda w: get_plotted_dataset(w).noise,
        variants=lambda w: [bundles.get_runs(variant) for variant in get_plotted_variants(w)],
        plugins=lambda w: track_plugins(get_plotted_variants(w)),
        views=lambda w: [view for _, view in list_plotted_outputs(catalogue, w.figure)],
    script:
        "../scripts/run_step.py"


rule curves:
    """The tail SWD on validation data during training."""
    input:
        check_outputs("curves"),
        prepared=lambda w: RESULTS / "prepared" / get_plotted_dataset(w).splits_name,
        runs=expand_plotted_runs,
    output:
        curves=RESULTS / "curves/{figure}.json",
    log:
        RESULTS / "logs/curves/{figure}.log",
    localrule: True
    conda:
        ENVIRONMENT
    params:
        step=track_step("modalities.table.curves:compute_curves"),
        kind=lambda w: get_plotted_dataset(w).kind,
        variants=lambda w: [bundles.get_runs(variant) for variant in get_plotted_variants(w)],
        plugins=lambda w: track_plugins(get_plotted_variants(w)),
        options=lambda w: get_plotted_dataset(w).evaluate_options,
    script:
        "../scripts/run_step.py"


rule figure:
    """One notebook, executed. As a log, it is kept when it fails."""
    input:
        check_outputs("figure"),
        unpack(get_notebook_inputs),
    output:
        png=report(
            RESULTS / "figures/{figure}.png", caption="../report/figure.rst", category="Figures"
        ),
        pdf=RESULTS / "figures/{figure}.pdf",
    log:
        RESULTS / "logs/figure/{figure}.log",
        notebook=RESULTS / "notebooks/{figure}.ipynb",
    localrule: True
    conda:
        ENVIRONMENT
    params:
        step=track_step("notebook:execute_notebook"),
        source=read_notebook,
        imported_code=lambda w: hash_modules(*find_imports(read_notebook(w))),
        parameters=lambda w: build_notebook_parameters(catalogue, w.figure),
        caption=lambda w: format_caption(catalogue.figures[w.figure], read_captions()),
    script:
        "../scripts/run_step.py"
