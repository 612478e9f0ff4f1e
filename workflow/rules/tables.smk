# `{table}` is a data set's own table, such as `epinions`, or an entry under `tables` or `studies`.
# A block is a table's rows on one data set.


include: "helpers/tables.smk"


rule table:
    """Our scores beside the paper's, as CSV, Markdown and LaTeX."""
    input:
        check_outputs("table"),
        # prepared/{splits}, scores/{dataset}/{scoring}.json and scores/{dataset}/controls.json
        scores=lambda w: expand_scores(get_table_blocks(w.table)),
        figures=lambda w: expand_figures(get_own_data_figures(w)),
    output:
        table=declare_table("tables/{table}"),
    log:
        RESULTS / "logs/table/{table}.log",
    localrule: True
    conda:
        ENVIRONMENT
    params:
        step=track_step("report.tables:write_table"),
        results=RESULTS,
        # As a table of images does, that of the latents always has the column `dataset`.
        kind=lambda w: "images" if w.table == LATENTS_TABLE else get_comparison(w).kind,
        blocks=lambda w: get_table_blocks(w.table),
        metrics=lambda w: [catalogue.metrics[name] for name in get_comparison(w).columns],
        changes=get_study_changes,
        paper_values=lambda w: read_source("config/paper_values.csv"),
        with_paper=lambda w: w.table in catalogue.tables or bool(get_comparison(w).config.choose),
        missing=lambda w: catalogue.format_missing_notice(
            dataset.name for dataset in get_comparison(w).config.datasets
        ),
    script:
        "../scripts/run_step.py"


rule claims:
    """The verdict on each of the paper's claims."""
    input:
        check_outputs("claims"),
        scores=lambda w: expand_scores(*get_claim_blocks()),
    output:
        table=declare_table(f"tables/{catalogue.claims_table}"),
    log:
        RESULTS / "logs/claims.log",
    localrule: True
    conda:
        ENVIRONMENT
    params:
        step=track_step("report.verdicts:write_claims"),
        results=RESULTS,
        blocks=lambda w: get_claim_blocks()[0],
        rechecks=lambda w: get_claim_blocks()[1],
        claims={dataset.name: dataset.config.claims for dataset in catalogue.datasets_with_claims},
        paper_values=lambda w: read_source("config/paper_values.csv"),
        missing=lambda w: catalogue.format_missing_notice(catalogue.config.missing),
    script:
        "../scripts/run_step.py"


rule findings:
    """Each study's answer to its question."""
    input:
        check_outputs("findings"),
        scores=lambda w: expand_scores(*(question.blocks for question in get_questions())),
    output:
        table=declare_table("tables/study_findings"),
    log:
        RESULTS / "logs/findings.log",
    localrule: True
    conda:
        ENVIRONMENT
    params:
        step=track_step("report.findings:write_findings"),
        results=RESULTS,
        questions=lambda w: get_questions(),
        missing=lambda w: catalogue.format_missing_notice(catalogue.config.missing),
    script:
        "../scripts/run_step.py"


rule protocols:
    """The verdicts under every protocol, and the choices that decide them."""
    input:
        check_outputs("protocols"),
        scores=lambda w: expand_scores(
            protocol.block for design in get_designs() for protocol in design.protocols
        ),
    output:
        scores_csv=RESULTS / "tables/protocols.csv",
        verdicts_csv=RESULTS / "tables/protocol_verdicts.csv",
        fractions=expand_tables("robustness"),
        choices=expand_tables("robustness_choices"),
        findings=expand_tables("robustness_findings"),
        closest=expand_tables([f"robustness_{dataset}" for dataset in catalogue.designs]),
    log:
        RESULTS / "logs/protocols.log",
    localrule: True
    conda:
        ENVIRONMENT
    params:
        step=track_step("report.robustness:write_protocols"),
        results=RESULTS,
        designs=lambda w: get_designs(),
        paper_values=lambda w: read_source("config/paper_values.csv"),
        missing=lambda w: catalogue.format_missing_notice(catalogue.config.robustness),
    script:
        "../scripts/run_step.py"


rule runs:
    """Every seed's scores, in one tidy table."""
    input:
        check_outputs("runs"),
        scores=lambda w: expand_scores(*map(dict.values, get_run_tables().values())),
    output:
        csv=RESULTS / "tables/runs.csv",
    log:
        RESULTS / "logs/runs.log",
    localrule: True
    conda:
        ENVIRONMENT
    params:
        step=track_step("report.tables:write_runs"),
        results=RESULTS,
        tables=lambda w: get_run_tables(),
        metrics=list(catalogue.metrics),
    script:
        "../scripts/run_step.py"
