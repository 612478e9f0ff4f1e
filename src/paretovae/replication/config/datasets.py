"""A data set of the config, or one that a study prepares with other options."""

import hashlib
import json
import re
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Self

from paretovae.errors import InputError
from paretovae.replication.config.loader import require_known_names
from paretovae.replication.config.schema import DatasetConfig, FileConfig, KindConfig
from paretovae.replication.report.metrics import CLAIM_METRICS, get_all_metrics
from paretovae.replication.runs import Kind, Noise, Options

# The roles of the files that each kind of data, or each image format, is read from.
FILE_ROLES = {
    "graph": ["edges"],
    "table": ["table"],
    "text": ["test", "train", "validation"],
    "idx": ["test", "train"],
    "omniglot": ["test", "train"],
    "svhn": ["test", "train"],
    "cifar": ["archive"],
    "celeba": ["archive", "partition"],
    "photos": ["archive", "credits"],
}
NOISE_OPTIONS = ("noise", "noise_kind", "targets", "seed")  # of images, in the order of `Noise`
IDENTIFIER_PATTERN = re.compile(r"[a-z][a-z_]{0,19}")
MAX_SUFFIX_LENGTH = 120  # well below the limit of a file name


@dataclass(frozen=True)
class Dataset:
    """`base_name` is its key under `datasets`, and `changes` are a study's `prepare` options."""

    base_name: str
    config: DatasetConfig
    kind_config: KindConfig
    changes: Options = field(default_factory=dict)

    def validate_config(self) -> None:
        key = f"datasets.{self.base_name}"
        require_known_names(f"{key}.prepare", self.config.prepare, self.kind_config.prepare)
        require_known_names(f"{key}.evaluate", self.config.evaluate, self.kind_config.evaluate)
        if bool(self.config.path) == bool(self.files):
            raise InputError(f"{key} requires exactly one of `path` and `files`")
        for claim in self.config.claims:
            if CLAIM_METRICS[claim] not in get_all_metrics(self.kind):
                raise InputError(f"{key}.claims has {claim}, which is not for the kind {self.kind}")
        roles = FILE_ROLES[self.prepare_options.get("format", self.kind)]
        if self.files and list(self.files) != roles:
            raise InputError(f"{key}.files must have the roles {', '.join(roles)}")

    def change_options(self, options: Mapping[str, Any]) -> Self:
        defaults = self.prepare_options
        require_known_names(f"prepare for {self.name}", options, defaults)
        changes = {key: value for key, value in options.items() if defaults[key] != value}
        return replace(self, changes=changes)

    @cached_property
    def name(self) -> str:
        return format_name(self.base_name, self.changes)

    @property
    def kind(self) -> Kind:
        return self.config.kind

    @property
    def label(self) -> str:
        return self.config.label or self.base_name

    @property
    def table_name(self) -> str:
        """The name of the data set's own table."""
        is_denoising = self.kind == "images" and not self.config.path
        return f"denoising_{self.name}" if is_denoising else self.name

    @property
    def files(self) -> dict[str, FileConfig]:
        """The files by role, sorted so that the config's key order has no effect."""
        return dict(sorted(self.config.files.items()))

    @property
    def is_generated(self) -> bool:
        return any(file.generator for file in self.files.values())

    @property
    def local_files(self) -> list[str]:
        """The names of the files without a URL, which only the data directory can supply."""
        return [file.name for file in self.files.values() if not (file.url or file.generator)]

    @property
    def prepare_options(self) -> Options:
        return {**self.kind_config.prepare, **self.config.prepare, **self.changes}

    @property
    def evaluate_options(self) -> Options:
        return {**self.kind_config.evaluate, **self.config.evaluate}

    @property
    def noise(self) -> Noise | None:
        if self.kind != "images":
            return None
        level, *other_options = (self.prepare_options[key] for key in NOISE_OPTIONS)
        return Noise(float(level), *other_options)

    @property
    def splits_name(self) -> str:
        """Data sets that differ only in their noise share their prepared splits."""
        return format_name(self.base_name, self._drop_noise(self.changes))

    @property
    def splits_options(self) -> Options:
        return self._drop_noise(self.prepare_options)

    def _drop_noise(self, options: Options) -> Options:
        excluded_keys = NOISE_OPTIONS if self.kind == "images" else ()
        return {key: value for key, value in options.items() if key not in excluded_keys}


def format_name(base_name: str, changes: Mapping[str, Any]) -> str:
    """Return a name such as `vae+ramp-0_0+weight-0.1`, valid as a path, wildcard or job name."""
    suffix = "".join(f"+{key}-{_format_value(changes[key])}" for key in sorted(changes))
    return base_name + (suffix if len(suffix) <= MAX_SUFFIX_LENGTH else f"+{hash_text(suffix)}")


def hash_text(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()[:10]


def _format_value(value: Any) -> str:
    """Format numbers and identifiers literally, and hash any other string."""
    items = value if isinstance(value, list) else [value]
    has_text = any(isinstance(item, str) for item in items)
    if has_text and not (isinstance(value, str) and IDENTIFIER_PATTERN.fullmatch(value)):
        return hash_text(json.dumps(value))
    return "_".join(map(str, items))
