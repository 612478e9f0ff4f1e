"""Type inference for columns, and numbers in their written forms: 1.234,5, $5, 12% and (7)."""

import unicodedata
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from decimal import Decimal
from functools import cached_property
from pathlib import Path
from typing import Any, Literal, Self

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from paretovae.errors import InputError

type Floats = NDArray[np.float64]
type Mask = NDArray[np.bool_]

SAMPLE_ROWS = 200
MAX_EXACT_INTEGER = 2**53
MAX_VERSION_COUNT = 100

MISSING = r"(?i:|na|n/a|nan|null|none|#n/a|<na>|\\n|\.|\?)"
DASH = "[-–—]|--"  # zero in accounts and a missing value elsewhere, so neither is assumed
BOOLEAN = "(?i:true|false)"
FORMULA_START = r"('*[=+\-@\t\r])"
SPACE = r"[\s\pZ]"
CURRENCY = (
    r"(?:US|AU?|CA?|NZ|HK|R)?\p{Sc}|kr\.?|zł|Kč"
    "|USD|EUR|GBP|CHF|JPY|CNY|INR|CAD|AUD|NZD|SEK|NOK|DKK|PLN|CZK|BRL|MXN|ZAR"
)
UNIT = f"%|{CURRENCY}"
AFFIX = f"(?:[-−–+()]|{SPACE}|{UNIT})*"
SIGNED = r"^[-−–+]\s*(.*)$|^(.*?)\s*[-−–]$|^\(\s*(.*?)\s*\)$"
ACCOUNTING_ZERO = f"^((?:{CURRENCY}){SPACE}*)-$|^-({SPACE}*(?:{CURRENCY}))$"
INTEGER_DOLLARS = r"[-(]?[$£¥₹] ?[-(]?[\d,]+\)?"  # these currencies take no decimal comma


@dataclass(frozen=True)
class Column:
    """One column of a file: as stored, as numbers and as text."""

    name: str  # empty if the header has none
    index: int
    kind: Literal["numbers", "boolean", "text", "empty"]
    stored: Any  # a 1-D array of the file's own cells, for writing them back
    values: Floats  # NaN where a cell is not a number; 1 for true and 0 for false
    cells: pa.Array  # strings, which may be dictionary-encoded, or Parquet's numbers
    units: Sequence[str] = ()

    @classmethod
    def from_texts(
        cls, name: str, index: int, texts: pa.Array, decimal: str, unescape: bool = False
    ) -> Self:
        """Infer the kind that most cells have. `find_invalid` reports the other cells."""
        stored = pd.arrays.ArrowExtensionArray(texts)
        with suppress(pa.ArrowInvalid):
            if not np.isnan(values := _cast_plain_numbers(texts, decimal)).all():
                return cls(name, index, "numbers", stored, values, texts)
        labels = encode_labels(texts.fill_null(""), unescape)
        distinct_values, units = parse_numbers(labels.dictionary, decimal)
        values = distinct_values[labels.indices.to_numpy()]
        if _is_mostly_numeric(labels, ~np.isnan(values)):
            return cls(name, index, "numbers", stored, values, labels, units)
        if not match_cells(labels, f"{MISSING}|{BOOLEAN}").all():
            return cls(name, index, "text", stored, values, labels)
        is_missing = match_cells(labels, MISSING)
        values = np.where(is_missing, np.nan, match_cells(labels, "(?i)true"))
        return cls(name, index, "empty" if is_missing.all() else "boolean", stored, values, labels)

    @classmethod
    def from_arrow(cls, name: str, index: int, array: pa.ChunkedArray) -> Self:
        """Convert a typed column to the values and labels that its CSV export would give."""
        stored = pd.arrays.ArrowExtensionArray(array)
        if pa.types.is_dictionary(array.type):
            array = array.cast(array.type.value_type)
        is_empty = array.is_null(nan_is_null=True).to_numpy().all()
        if (pa.types.is_integer(array.type) or array.type == pa.float64()) and not is_empty:
            values = array.cast("float64", safe=False).to_numpy()
            if not ((values > np.floor(values)) | (abs(values) >= MAX_EXACT_INTEGER)).any():
                array = pa.array(values, "int64", from_pandas=True)  # an id is not 7e+10
            return cls(name, index, "numbers", stored, values, array)
        if (series := array.to_pandas()).dtype == object:
            series = series.map(str, na_action="ignore")
        # Arrow formats a float32 as 1.035, and not as its float64 value 1.034999966621399.
        texts = array if array.type == pa.float32() else pa.array(series.astype("string"))
        column = replace(cls.from_texts(name, index, texts.cast("string"), "."), stored=stored)
        is_string = pa.types.is_string(array.type) or pa.types.is_large_string(array.type)
        return replace(column, kind="text") if is_string and not is_empty else column

    @cached_property
    def labels(self) -> pa.DictionaryArray:
        """The cells as text. A missing value is the empty string."""
        if isinstance(self.cells, pa.DictionaryArray):
            return self.cells
        return encode_labels(self.cells.cast("string").fill_null(""))

    def select_rows(self, mask: Mask) -> Self:
        cells = self.cells.filter(mask)
        return replace(self, stored=self.stored[mask], values=self.values[mask], cells=cells)

    def find_invalid(self, allow_missing: bool) -> Mask:
        """Find the cells that a numeric column must not contain."""
        if not allow_missing:
            return ~np.isfinite(self.values)
        if not isinstance(self.cells, pa.DictionaryArray):
            return np.isinf(self.values)  # every cell parsed as a number or as missing
        return ~np.isfinite(self.values) & ~match_cells(self.cells, MISSING)

    def has_fractions(self) -> bool:
        parts = (self.values[:SAMPLE_ROWS], self.values)  # the sample usually suffices
        return any((part > np.floor(part)).any() for part in parts)

    def has_digit_labels(self) -> bool:
        """Test for zero-padded postcodes, and for ids beyond the precision of float64."""
        if self.kind != "numbers" or self.has_fractions():
            return False
        # Labels have a fixed width, so a short cell spares a column of counts the full search.
        has_short_cell = match_cells(self.cells[:SAMPLE_ROWS].cast("string"), r"\d\d?").any()
        texts = self.cells[: SAMPLE_ROWS if has_short_cell else None].cast("string")
        is_padded = match_cells(texts.filter(pc.starts_with(texts, "0")), r"0\d{2,}").any()
        is_long = (self.values >= MAX_EXACT_INTEGER).any() and np.nanmedian(self.values) >= 1e15
        return bool((is_padded or is_long) and match_cells(self.labels, rf"\d+|{MISSING}").all())

    def has_version_labels(self) -> bool:
        """Test for a few repeated labels such as 1.1 and 1.10, which are equal as numbers."""
        if len(np.unique(self.values[: 10 * MAX_VERSION_COUNT])) > MAX_VERSION_COUNT:
            return False
        if self.kind != "numbers" or not self.has_fractions():
            return False
        labels = set(self.labels.dictionary.to_pylist())
        return (
            len(labels) <= min(MAX_VERSION_COUNT, len(self.values) / 2)
            and any(f"{label}0" in labels for label in labels)
            and bool(match_cells(self.labels, rf"\d+\.(?:0|[1-9]\d*)|{MISSING}").all())
        )

    def convert_to_identifiers(self) -> Self:
        """Convert numbers to labels. NA is missing, and 7.0 is 7: pandas exports it either way."""
        texts = pc.replace_substring_regex(
            self.labels.dictionary, rf"^{MISSING}$|^(\d+)\.0$", r"\1"
        )
        return replace(self, kind="text", cells=texts.dictionary_encode().take(self.labels.indices))

    def to_series(self, numbers_only: bool) -> pd.Series:
        if self.kind == "text":
            texts = pc.if_else(pc.equal(self.labels.dictionary, ""), None, self.labels.dictionary)
            return texts.cast("large_string").take(self.labels.indices).to_pandas()
        if self.kind == "boolean" and not numbers_only:
            return pd.Series(self.values).map({0: False, 1: True})
        return pd.Series(self.values, copy=not self.values.flags.writeable)


@dataclass(frozen=True)
class SourceTable:
    """The data rows of a file, with the format details that `write_filled_table` preserves."""

    path: Path
    columns: list[Column]
    lines: NDArray[np.int64]  # each row's 1-based line number, or row number in Parquet
    notes: list[str]
    has_header: bool = True
    separator: str | None = None  # delimited text only
    decimal: str = "."
    schema: pa.Schema | None = None  # Parquet only

    def locate_row(self, index: int | np.intp) -> str:
        return f"{'line' if self.schema is None else 'row'} {self.lines[index]}"


def to_mask(booleans: pa.BooleanArray) -> Mask:
    return booleans.fill_null(False).to_numpy(zero_copy_only=False)


def match_cells(texts: pa.Array, pattern: str) -> Mask:
    """Find the cells that fully match the RE2 `pattern`."""
    if isinstance(texts, pa.DictionaryArray):
        if len(texts) >= len(texts.dictionary):
            return match_cells(texts.dictionary, pattern)[texts.indices.to_numpy()]
        texts = texts.dictionary_decode()
    return to_mask(pc.match_substring_regex(texts, f"^(?:{pattern})$"))


def encode_labels(texts: pa.Array | pa.ChunkedArray, unescape: bool = False) -> pa.DictionaryArray:
    """Dictionary-encode trimmed, NFC-normalized cells. `unescape` reverts `escape_formula`."""
    encoded = texts.dictionary_encode()
    if isinstance(encoded, pa.ChunkedArray):
        encoded = encoded.combine_chunks()
    labels = pc.utf8_trim_whitespace(encoded.dictionary)
    if unescape and pc.starts_with(labels, "'").true_count:
        labels = pc.replace_substring_regex(labels, f"^'{FORMULA_START}", r"\1")
    if not to_mask(pc.string_is_ascii(labels)).all():
        labels = pa.array([unicodedata.normalize("NFC", label) for label in labels.to_pylist()])
    if labels.equals(encoded.dictionary):
        return encoded
    return labels.dictionary_encode().take(encoded.indices)


def format_number(value: float) -> str:
    """Format `value` so that it parses back exactly. An integer gets no point or exponent."""
    return str(int(value)) if value % 1 == 0 and abs(value) < 1e21 else repr(value)


def _build_digits_pattern(decimal: str) -> str:
    group = "," if decimal == "." else "."
    thousands = rf"[1-9]\d{{0,2}}(?:(?:[{group}'’]|{SPACE})\d{{3}})+"
    lakhs = rf"[1-9]\d?(?:[{group}]\d\d)+[{group}]\d{{3}}"
    return rf"(?:(?:{thousands}|{lakhs}|\d+)(?:[{decimal}]\d*)?|[{decimal}]\d+)(?:[eE][-+]?\d+)?"


def is_number(texts: pa.Array, decimals: str = ".,") -> Mask:
    """Find the cells that are numbers with any of the decimal marks in `decimals`."""
    digits = "|".join(map(_build_digits_pattern, decimals))
    return match_cells(texts, f"{AFFIX}(?:{digits}){AFFIX}")


def _is_mostly_numeric(texts: pa.Array, is_numeric: Mask) -> bool:
    count = is_numeric.sum()
    return bool(count and 2 * count >= (~match_cells(texts, f"{MISSING}|{DASH}")).sum())


def _cast_plain_numbers(texts: pa.ChunkedArray, decimal: str) -> Floats:
    """Parse a column of only bare numbers, NA and empty cells, or raise ArrowInvalid."""
    if len(texts) > SAMPLE_ROWS:
        _cast_plain_numbers(texts[:SAMPLE_ROWS], decimal)  # a failing cast is slow
    if decimal == ",":
        texts = pc.replace_substring(pc.replace_substring(texts, ".", "_"), ",", ".")
    try:
        numbers = texts.cast("float64")
    except pa.ArrowInvalid:
        is_missing = pc.or_(pc.equal(texts, ""), pc.equal(texts, "NA"))
        numbers = pc.if_else(is_missing, None, texts).cast("float64")
    return numbers.to_numpy(zero_copy_only=False)


def parse_numbers(texts: pa.StringArray, decimal: str) -> tuple[Floats, list[str]]:
    """Return the values, with NaN where a cell is not a number, and the distinct units.

    >>> parse_numbers(pa.array(["$1,234.5", "($7)", "2020_01"]), ".")
    (array([1234.5,   -7. ,    nan]), ['$'])
    """
    values = np.full(len(texts), np.nan)
    is_numeric = is_number(texts, decimal) | match_cells(texts, ACCOUNTING_ZERO)
    texts = pc.replace_substring_regex(texts.filter(is_numeric), ACCOUNTING_ZERO, r"\10\2")
    units = pc.extract_regex(texts, f"(?P<unit>{UNIT})").flatten()[0].fill_null("")
    signed = pc.replace_substring_regex(
        texts, f"{SPACE}*(?:{UNIT}){SPACE}*", "", max_replacements=1
    )
    digits = pc.replace_substring_regex(signed, SIGNED, r"\1\2\3")
    digits = pc.if_else(match_cells(digits, _build_digits_pattern(decimal)), digits, None)
    digits = pc.replace_substring_regex(digits, rf"[^-+eE\d{decimal}]", "")
    parsed = pc.replace_substring(digits, decimal, ".").cast("float64").to_numpy(False, True)
    parsed[match_cells(signed, "[-−–(].*|.*[-−–]")] *= -1
    is_percent = to_mask(pc.equal(units, "%"))  # in Decimal, because 1.1 / 100 != 0.011
    parsed[is_percent] = [float(Decimal(repr(x)) / 100) for x in parsed[is_percent].tolist()]
    values[is_numeric] = parsed
    distinct_units = set(units.filter(np.abs(parsed) > 0).unique().to_pylist())
    # Ledgers print the currency in their first row only, so bare numbers may accompany it.
    return values, sorted(distinct_units if "%" in distinct_units else distinct_units - {""})


def detect_decimal(
    columns: Sequence[pa.ChunkedArray], lines: NDArray[np.int64], separator: str | None, path: Path
) -> str:
    """Detect the file's decimal mark. 1,234 and 1.234 are ambiguous, so other cells must decide."""
    samples = [pc.utf8_trim_whitespace(column[:SAMPLE_ROWS]).fill_null("") for column in columns]
    columns = [
        column
        for column, sample in zip(columns, samples, strict=True)
        if _is_mostly_numeric(sample, is_number(sample)) or match_cells(sample, MISSING).all()
    ]

    def describe_cell(cells: pa.StringArray) -> str:
        rows = [column.index(cells[0]).as_py() for column in columns]
        return f"{cells[0]} in line {lines[min(row for row in rows if row >= 0)]}"

    remedy = "Pass the decimal mark with --decimal"
    for row_count in (SAMPLE_ROWS, None) if columns else ():
        punctuated = [_filter_punctuated(column[:row_count]) for column in columns]
        cells = pa.concat_arrays(punctuated)
        fits_point = is_number(cells, ".")
        fits_comma = is_number(cells, ",") & ~match_cells(cells, INTEGER_DOLLARS)
        points = cells.filter(fits_point & ~fits_comma)
        commas = cells.filter(fits_comma & ~fits_point)
        if len(points) and len(commas):
            conflict = f"{describe_cell(points)} and {describe_cell(commas)}"
            raise InputError(f"{path} has {conflict}. {remedy}")
        if len(points) or len(commas):
            return "." if len(points) else ","
    for index, column in enumerate(columns):
        cells = punctuated[index].filter(is_number(punctuated[index]))
        # Between commas 1.035 has a decimal point, unless its column also has a bare 616.
        if len(cells) and (separator != "," or match_cells(column, "[^.]*[1-9][^.]*|.*,.*").any()):
            cell = describe_cell(cells)
            raise InputError(f"{path}: {cell} may have decimals or thousands. {remedy}")
    return "."


def _filter_punctuated(texts: pa.ChunkedArray) -> pa.StringArray:
    """Return the distinct cells that contain a point or a comma."""
    distinct = texts.filter(pc.invert(pc.ascii_is_decimal(texts))).unique()
    return distinct.filter(pc.match_substring_regex(distinct, "[.,]"))
