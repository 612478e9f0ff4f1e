import unicodedata

import pytest

from paretovae.data.text import WORD, count_words, tokenize_line
from paretovae.errors import InputError


def test_words_are_counted_with_the_training_vocabulary():
    splits = {
        "train": [" The <unk> cat @-@ like cat . ", " the of", " Dog like"],
        "test": ["zebra zebra", "CAT dog zebra"],
    }
    corpora, vocabulary = count_words(splits, "[a-z0-9]+", min_count=2)
    assert vocabulary == ["cat", "like"]
    assert corpora["train"].toarray().tolist() == [[2, 1], [0, 1]]
    assert corpora["test"].toarray().tolist() == [[1, 0]]


@pytest.mark.parametrize("token", [WORD, r"[^\W_]+", r"\w+"])
@pytest.mark.parametrize("form", ["NFC", "NFD"])
@pytest.mark.parametrize(
    "line", ["हिन्दी भाषा", "résumé naïve", "தமிழ் மொழி", "مُحَمَّد", "می\u200cخواهم", "한국어 tiếng"]
)
def test_words_are_not_split_at_combining_marks(line, form, token):
    expected = unicodedata.normalize("NFC", line).split()
    assert tokenize_line(unicodedata.normalize(form, line) + ".", token) == expected


def test_invisible_characters_are_ignored():
    assert tokenize_line("hy\N{SOFT HYPHEN}phen 👩\u200d🔬 ❤\ufe0f") == ["hyphen"]


@pytest.mark.parametrize("token", ["[a-z", "(a)(b)"])
def test_invalid_token_pattern_is_rejected(token):
    with pytest.raises(InputError, match="token must"):
        count_words({"train": ["ab"]}, token, 1)
