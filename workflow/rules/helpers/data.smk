# The functions behind the inputs and params of ../data.smk.

from paretovae.replication.datasets.checksums import compute_signature
from paretovae.replication.datasets.download import get_expected_checksum

GENERATED = {name for name, dataset in catalogue.datasets.items() if dataset.is_generated}


def get_file(wildcards):
    files = get_dataset(wildcards).files.values()
    return {file.name: file for file in files}[wildcards.file]


def expand_data_files(dataset, pattern="data/{dataset}/{file}"):
    names = [file.name for file in dataset.files.values()]
    return expand(RESULTS / pattern, dataset=dataset.base_name, file=names)
