"""Text as a sparse bag of words, with one document for each line."""

import unicodedata
from collections.abc import Mapping, Sequence
from functools import cache
from itertools import filterfalse

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import regex
from scipy import sparse
from sklearn.feature_extraction.text import ENGLISH_STOP_WORDS

from paretovae.errors import InputError

# A word keeps its marks: the vowels of Indian scripts, accents, and Persian's joiners.
WORD = r"[\p{L}\p{N}][\p{L}\p{M}\p{N}\p{Join_Control}]*"
STOP_WORDS = ENGLISH_STOP_WORDS | {""}
BATCH_SIZE = 500
SOFT_HYPHEN = "\N{SOFT HYPHEN}"


def tokenize_line(line: str, token: str = WORD) -> list[str]:
    """Return the lower-case matches of `token`, without English stop words and WikiText's `<unk>`.

    >>> tokenize_line(" The <unk> cat @-@ like cat . ", "[a-z0-9]+")
    ['cat', 'like', 'cat']
    >>> tokenize_line("हिन्दी भाषा")
    ['हिन्दी', 'भाषा']
    """
    normalized = unicodedata.normalize("NFC", line.lower().replace(SOFT_HYPHEN, ""))
    tokens = _compile_token(token).findall(normalized.replace("<unk>", " "), concurrent=False)
    return list(filterfalse(STOP_WORDS.__contains__, tokens))


@cache
def _compile_token(token: str) -> "regex.Pattern[str]":
    """Compile with `regex`, because `\\w` in the standard `re` excludes combining marks."""
    try:
        pattern = regex.compile(token)
    except regex.error as error:
        raise InputError(f"token must be a regular expression, got {token!r}: {error}") from error
    if pattern.groups > 1:
        raise InputError(f"token must have at most one capturing group, got {token!r}")
    return pattern


def count_words(
    splits: Mapping[str, Sequence[str]], token: str, min_count: int
) -> tuple[dict[str, sparse.csr_array], list[str]]:
    """Return each split's count matrix, and the words with at least `min_count` in `train`."""
    tokens = {name: _tokenize_lines(lines, token) for name, lines in splits.items()}
    word_counts = pc.value_counts(tokens["train"].flatten())
    if len(word_counts) == 0:
        raise InputError("the training text has no words")
    vocabulary = (
        word_counts.field("values")
        .filter(pc.greater_equal(word_counts.field("counts"), min_count))
        .sort()
    )

    corpora = {}
    for name, documents in tokens.items():
        word_indices = pc.index_in(documents.flatten(), vocabulary)
        rows = documents.value_parent_indices().filter(word_indices.is_valid()).to_numpy()
        if len(rows) == 0:
            raise InputError(
                f"the {name} text has no word that occurs {min_count} times in training"
            )
        entries = (rows.astype(np.int32), word_indices.drop_null().to_numpy())
        ones, shape = np.ones(len(rows), np.float32), (len(documents), len(vocabulary))
        counts = sparse.csr_array((ones, entries), shape)  # duplicate entries are summed
        corpora[name] = counts[np.diff(counts.indptr) > 0]
    return corpora, vocabulary.to_pylist()


def _tokenize_lines(lines: Sequence[str], token: str) -> pa.ListArray:
    """Tokenize in batches, because Python strings take ten times the memory of Arrow's."""
    batches = (lines[start : start + BATCH_SIZE] for start in range(0, len(lines) or 1, BATCH_SIZE))
    return pa.concat_arrays(
        [
            pa.array([tokenize_line(line, token) for line in batch], pa.list_(pa.string()))
            for batch in batches
        ]
    )
