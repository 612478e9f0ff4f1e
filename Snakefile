from snakemake.utils import min_version

min_version("9.27")


include: "workflow/rules/common.smk"
include: "workflow/rules/machine.smk"
include: "workflow/rules/data.smk"
include: "workflow/rules/models.smk"
include: "workflow/rules/tables.smk"
include: "workflow/rules/figures.smk"
include: "workflow/rules/report.smk"
include: "workflow/rules/missing.smk"


rule all:
    """Every table and figure of the paper, the verdicts on its claims, and the report."""
    input:
        expand_tables(catalogue.used_tables),
        expand_figures(catalogue.used_figures),
        RESULTS / "report.html",


rule studies:
    """The studies, and the verdicts and the report that include them."""
    input:
        expand_tables(catalogue.used_studies),
        expand_figures(name for name in catalogue.used_studies if name in catalogue.figures),
        RESULTS / "report.html",


rule robustness:
    """The paper's claims under many protocols, and the report that includes them."""
    input:
        expand_tables(catalogue.robustness_tables),
        expand_figures(catalogue.design_figures),
        RESULTS / "report.html",


rule data:
    """Every data file, for a cluster whose nodes have no internet access."""
    input:
        [expand_data_files(dataset) for dataset in catalogue.used_datasets],
