"""The API reference and the measured tables are those that the code and the benchmarks give."""

import re
from inspect import isclass, signature

import api
import configuration
import pytest
import record
from examples import ROOT

PUBLIC = {path: (value, source) for path, value, source in api.list_public_names()}


def test_the_api_page_is_up_to_date():
    assert api.PAGE.read_text("utf-8") == api.render_page(), "run `make docs`"


@pytest.mark.parametrize("path", PUBLIC)
def test_a_public_name_describes_each_parameter_and_has_an_example(path):
    value, source = PUBLIC[path]
    sections = {section.kind.value: section.value for section in source.docstring.parsed}
    described = [*sections.get("parameters", []), *sections.get("attributes", [])]
    assert set(signature(value).parameters) <= {each.name.lstrip("*") for each in described}
    assert "examples" in sections
    if isclass(value):
        assert "attributes" in sections
    elif signature(value).return_annotation is not None:
        assert "returns" in sections


@pytest.mark.parametrize("page", sorted(ROOT.glob("docs/*.md")), ids=lambda page: page.name)
def test_measured_tables_are_those_that_the_benchmarks_wrote(page):
    text = page.read_text("utf-8")
    assert record.fill_tables(text) == text
    unmeasured = re.findall(r"measured: (\S+) -->\nThis has not been measured", text)
    assert set(unmeasured) <= {"gpu"}  # the page says that no GPU has been used


def test_the_schema_and_the_config_tables_are_up_to_date():
    assert configuration.SCHEMA_FILE.read_text("utf-8") == configuration.render_schema()
    assert configuration.PAGE.read_text("utf-8") == configuration.render_page(), "run `make docs`"
