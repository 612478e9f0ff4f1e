include: "helpers/data.smk"


rule download:
    """One file of a real data set, from PARETOVAE_DATA or one of its URLs."""
    input:
        check_outputs("download", may_be_deleted=True, is_verified=True),
    output:
        file=RESULTS / "data/{dataset}/{file}",
        record=RESULTS / "data/sources/{dataset}/{file}.json",
    log:
        RESULTS / "logs/download/{dataset}/{file}.log",
    wildcard_constraints:
        dataset=match_any(catalogue.datasets.keys() - GENERATED),
    localrule: True
    conda:
        ENVIRONMENT
    threads: 0  # a slow server must not keep a core from the other data sets
    params:
        # The checksum determines the result, so the code has no digest.
        step=lambda w: Step("paretovae.replication.datasets.download:download_file", code=""),
        name="{dataset}/{file}",
        urls=lambda w, output: get_file(w).urls,  # with `output`, a new mirror reruns nothing
        official_checksum=lambda w: get_file(w).checksum,
        expected_checksum=lambda w: get_expected_checksum(
            f"{w.dataset}/{w.file}",
            get_file(w).checksum,
            Path(rules.download.output.record.format(**w)),
        ),
    script:
        "../scripts/run_step.py"


rule generate:
    """One file of a demo data set."""
    input:
        check_outputs("generate", may_be_deleted=True),
    output:
        file=RESULTS / "data/{dataset}/{file}",
        record=RESULTS / "data/sources/{dataset}/{file}.json",
    log:
        RESULTS / "logs/generate/{dataset}/{file}.log",
    wildcard_constraints:
        dataset=match_any(GENERATED),
    localrule: True
    conda:
        ENVIRONMENT
    params:
        step=track_step("datasets.generated:generate_file"),
        generator=lambda w: get_file(w).generator,
        size=lambda w: get_file(w).size,
        seed=lambda w: get_file(w).seed,
    script:
        "../scripts/run_step.py"


rule prepare:
    """The training, validation and test splits."""
    input:
        check_outputs("prepare", may_be_deleted=True),
        files=lambda w: expand_data_files(get_dataset(w), "data/{dataset}/{file}"),
        records=lambda w: expand_data_files(get_dataset(w), "data/sources/{dataset}/{file}.json"),
    output:
        prepared=directory(RESULTS / "prepared/{splits}"),
    log:
        RESULTS / "logs/prepare/{splits}.log",
    conda:
        ENVIRONMENT
    resources:
        mem_mb=request_resource("prepare", "mem_mb"),
        runtime=request_resource("prepare", "runtime"),
    params:
        step=track_step("prepare:prepare_splits", get_dataset),
        kind=lambda w: get_dataset(w).kind,
        roles=lambda w: list(get_dataset(w).files),
        options=lambda w: get_dataset(w).splits_options,
        official_rows=lambda w: get_dataset(w).config.official_rows,
        # A user's file is tracked by its checksum, and a directory by its files' sizes and times.
        user_path=lambda w: get_dataset(w).config.path,
        user_signature=lambda w: (path := get_dataset(w).config.path)
        and compute_signature(Path(path)),
    script:
        "../scripts/run_step.py"
