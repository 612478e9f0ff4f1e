include: "helpers/report.smk"


rule page:
    """All results on one self-contained page."""
    input:
        check_outputs("page"),
        unpack(get_outline_inputs),
    output:
        report=report(RESULTS / "report.html", category="Report"),
    log:
        RESULTS / "logs/page.log",
    localrule: True
    conda:
        ENVIRONMENT
    params:
        step=track_step("report.pages:write_report"),
        results=RESULTS,
        outline=lambda w: get_outline(),
        template=lambda w: read_source("workflow/report/page.html"),
        documents=lambda w: {"method": read_source("docs/method.md")},
        has_studies=lambda w: bool(get_selection().studies),
        has_robustness=lambda w: get_selection().has_robustness,
        skipped=lambda w: list_omissions(get_selection()),
        missing=lambda w: catalogue.format_missing_notice(catalogue.config.missing),
        generated=catalogue.is_demo,
        recipe=lambda w: catalogue.format_recipe(catalogue.used_variants),
    script:
        "../scripts/run_step.py"


rule publish:
    """Publish `all`, and each other part that is complete. Without an output, it always runs."""
    input:
        lambda w: list_part_inputs(list_complete_parts()),
    log:
        RESULTS / "logs/publish.log",
    localrule: True
    conda:
        ENVIRONMENT
    params:
        step=track_step("report.publish:publish_results"),
        results=RESULTS,
        parts=lambda w: list(map(get_part, list_complete_parts())),
        claims_table=catalogue.claims_table,
        claims={dataset.name: dataset.config.claims for dataset in catalogue.datasets_with_claims},
        paper_values=lambda w: read_source("config/paper_values.csv"),
        metrics=list(catalogue.metrics),
        directory=Path("docs/results"),
        readme=Path("README.md"),
    script:
        "../scripts/run_step.py"


# Each of these builds and publishes one part, and keeps the published files of the others.
use rule publish as publish_all with:
    input:
        lambda w: list_part_inputs(["all"]),
    log:
        RESULTS / "logs/publish_all.log",
    params:
        parts=lambda w: [get_part("all")],


use rule publish as publish_studies with:
    input:
        lambda w: list_part_inputs(["studies"]),
    log:
        RESULTS / "logs/publish_studies.log",
    params:
        parts=lambda w: [get_part("studies")],


use rule publish as publish_robustness with:
    input:
        lambda w: list_part_inputs(["robustness"]),
    log:
        RESULTS / "logs/publish_robustness.log",
    params:
        parts=lambda w: [get_part("robustness")],
