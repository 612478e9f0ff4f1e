"""Agreement between two rankings of the same items, such as words by their counts."""

from collections.abc import Iterable

import numpy as np
from numpy.typing import ArrayLike, NDArray

from paretovae._support.arrays import to_set
from paretovae.errors import InputError


def select_top_indices(scores: ArrayLike, size: int, rng: np.random.Generator) -> NDArray[np.intp]:
    """The indices of the `size` highest scores. Ties are broken at random."""
    values = np.asarray(scores, dtype=np.float64)
    if not 0 < size <= len(values):
        raise InputError(f"size must be between 1 and {len(values)}, got {size}")
    return np.lexsort((rng.random(len(values)), -values))[:size]


def overlap(a: Iterable[object], b: Iterable[object]) -> float:
    """|A ∩ B| / min(|A|, |B|).

    Args:
        a: a non-empty collection, flat array or tensor of items. Duplicates count once.
        b: a second collection, with the same requirements.

    Returns:
        A fraction in [0, 1].

    Examples:
        >>> overlap("abcd", "cdef")
        0.5
    """
    a_items, b_items = to_set(a, "a"), to_set(b, "b")
    return len(a_items & b_items) / min(len(a_items), len(b_items))


def jaccard(a: Iterable[object], b: Iterable[object]) -> float:
    """|A ∩ B| / |A ∪ B|.

    Args:
        a: a non-empty collection, flat array or tensor of items. Duplicates count once.
        b: a second collection, with the same requirements.

    Returns:
        A fraction in [0, 1].

    Examples:
        >>> jaccard("abc", "bcd")
        0.5
    """
    a_items, b_items = to_set(a, "a"), to_set(b, "b")
    common_count = len(a_items & b_items)
    return common_count / (len(a_items) + len(b_items) - common_count)


def r_precision(relevance: NDArray[np.bool_], scores: NDArray[np.floating]) -> NDArray[np.float64]:
    """For each row with R relevant items, the fraction of them among its R highest scores.

    Items that tie at the threshold count by their probability of being selected.
    """
    precisions = np.empty(len(scores))
    for row, (is_relevant, row_scores) in enumerate(zip(relevance, scores, strict=True)):
        relevant_scores = row_scores[is_relevant]
        relevant_count = len(relevant_scores)
        threshold = np.partition(row_scores, -relevant_count)[-relevant_count]
        remaining_count = relevant_count - np.count_nonzero(row_scores > threshold)
        tie_probability = remaining_count / np.count_nonzero(row_scores == threshold)
        tie_count = np.sum(relevant_scores == threshold)
        hit_count = np.sum(relevant_scores > threshold) + tie_probability * tie_count
        precisions[row] = hit_count / relevant_count
    return precisions
