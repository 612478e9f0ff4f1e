"""The digest depends on a module's syntax tree and imports, and on nothing else."""

import pytest

from paretovae.replication.execution import digest

CODE = 'def area(side):\n    return side * side, "m²"\n'


@pytest.fixture
def hash_source(tmp_path, monkeypatch):
    monkeypatch.setattr(digest, "PACKAGE", tmp_path / "package")
    digest.PACKAGE.mkdir()
    (digest.PACKAGE / "helper.py").touch()

    def hash_source(text):
        (digest.PACKAGE / "module.py").write_text(text, "utf-8")
        return digest.hash_modules.__wrapped__("package.module")

    return hash_source


@pytest.mark.parametrize(
    "equivalent_source",
    [
        "# a comment\n" + CODE,
        '"""About the module."""\n' + CODE.replace(":\n", ':\n    """About it."""\n'),
        "def area(\n    side,\n):\n\n    return (side*side, 'm²')\n",
    ],
)
def test_digest_ignores_comments_docstrings_and_whitespace(hash_source, equivalent_source):
    assert hash_source(equivalent_source) == hash_source(CODE)


@pytest.mark.parametrize(
    "modified_source",
    [
        CODE.replace("*", "+"),
        CODE.replace("m²", "m"),
        CODE + "if True:\n    import package.helper",
    ],
)
def test_digest_depends_on_operators_strings_and_imports(hash_source, modified_source):
    assert hash_source(modified_source) != hash_source(CODE)


def test_digest_depends_on_function_level_imports(hash_source):
    source = "def load():\n    from package import helper\n"
    before = hash_source(source)
    (digest.PACKAGE / "helper.py").write_text("VALUE = 1")
    assert hash_source(source) != before


def test_a_missing_module_is_an_error():
    with pytest.raises(ModuleNotFoundError, match=r"paretovae\.missing"):
        digest.get_module_file("paretovae.missing")
