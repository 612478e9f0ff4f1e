"""The text summary that `paretovae fit` prints, and the HTML page that `--report` writes."""

import base64
import io
from collections.abc import Iterable, Sequence
from html import escape

import numpy as np
import pandas as pd

from paretovae._support.arrays import Floats
from paretovae.metrics.tails import hill_index
from paretovae.tabular.diagnostics import Diagnostics, ExceedanceTest

MAX_LIST_ITEMS, MAX_PANELS = 12, 36
SUMMARY_LEVELS = (0.01, 0.5, 0.9, 0.99, 0.999)
SUM_LEVELS = (0.005, 0.05, 0.5, 0.95, 0.99, 0.995)
METHOD_DESCRIPTIONS = {
    "copula": "Method: copula. A mixture of t distributions joins the columns, not the network.",
    "vae": "Method: vae. Samples and scores go through the paper's network.",
}
STYLE = """
body { font: 15px/1.5 system-ui, sans-serif; max-width: 62rem; margin: 2rem auto; padding: 0 1rem }
table { border-collapse: collapse; font-variant-numeric: tabular-nums }
th, td { padding: 0.15rem 0.8rem; border-bottom: 1px solid #ddd; text-align: left }
img { max-width: 100% }
.failed { color: #a33b00; font-weight: 600 }
"""


def format_fit_summary(
    data: pd.DataFrame,
    samples: pd.DataFrame,
    method: str,
    rules: Sequence[str],
    diagnostics: Diagnostics,
) -> str:
    """Return the text that `paretovae fit` prints: method, quantiles, rules and failed tests."""
    sections = [METHOD_DESCRIPTIONS[method]]
    if data.shape[1]:
        sections.append(_format_quantiles(data, samples))
    if rules:
        sections.append(_format_list("All rows satisfy these rules, and so do samples:", rules))
    failures, likelihood = diagnostics.format_failures(), diagnostics.likelihood
    train_count, test_count = diagnostics.train_row_count, len(diagnostics.held_out)
    summary = (
        f"A second fit, to {train_count:,} rows, was checked on {test_count:,}"
        f" others. Their mean log-density is {likelihood.model:.3f},"
        f" and a t copula's {likelihood.t_copula:.3f}.\n"
    )
    if failures:
        return "\n\n".join([*sections, _format_list(summary + "These checks FAILED:", failures)])
    return "\n\n".join([*sections, summary + "Tails, joint extremes and row sums agree with them."])


def render_report(title: str, method: str, diagnostics: Diagnostics, notes: Sequence[str]) -> str:
    """Return the HTML page. `notes` list the excluded columns and the rules."""
    failures, (model, t_copula, error) = diagnostics.format_failures(), diagnostics.likelihood
    status = ("These checks failed:", "failed") if failures else ("All checks passed.", "")
    elements = [
        _render_tag("h1", f"Check of the fit to {title}"),
        _render_tag("p", METHOD_DESCRIPTIONS[method]),
        _render_tag(
            "p",
            f"A second model was fitted to {diagnostics.train_row_count:,} random rows."
            f" Its samples are compared with {len(diagnostics.held_out):,} held-out rows.",
        ),
        _render_tag("p", *status),
        _render_list(failures),
        *([_render_tag("h2", "Columns and rules"), _render_list(notes)] if notes else []),
        _render_tag("h2", "Likelihood"),
        _render_table(
            ["this model", "a t copula with the same marginals and rules", "difference, nats/row"],
            [[f"{model:.3f}", f"{t_copula:.3f}", f"{model - t_copula:+.3f} ± {error:.3f}"]],
        ),
        *_render_joint_sections(diagnostics),
        *_render_column_sections(diagnostics),
    ]
    head = f'<meta charset="utf-8">{_render_tag("title", title)}<style>{STYLE}</style>'
    return f'<!doctype html>\n<html lang="en">\n{head}\n' + "\n".join(elements) + "\n</html>\n"


def _format_list(heading: str, items: Sequence[str]) -> str:
    overflow_lines = (
        [f"and {len(items) - MAX_LIST_ITEMS:,} more"] if len(items) > MAX_LIST_ITEMS else []
    )
    return "\n  ".join([heading, *items[:MAX_LIST_ITEMS], *overflow_lines])


def _format_quantiles(data: pd.DataFrame, samples: pd.DataFrame) -> str:
    """Tabulate quantiles, and Hill's index from the √n largest magnitudes of the data's n rows."""
    tail_fraction, rows = int(np.sqrt(len(data))) / len(data), {}
    for name in data:
        for source, frame in (("data", data), ("samples", samples)):
            values = frame[name].dropna().to_numpy(np.float64)
            index = hill_index(values, tail_fraction) if len(values) > 2 else np.nan
            rows[name, source] = [*np.quantile(values, SUMMARY_LEVELS), index]
    headings = [*(f"{100 * level:g}%" for level in SUMMARY_LEVELS), "tail index"]
    table = pd.DataFrame(rows.values(), pd.MultiIndex.from_tuples(rows), headings)
    return table.to_string(float_format="{:.4g}".format, na_rep="-")


def _render_joint_sections(diagnostics: Diagnostics) -> list[str]:
    if diagnostics.row_sums is None:
        return []
    rows = zip(
        SUM_LEVELS, *(np.quantile(sums, SUM_LEVELS) for sums in diagnostics.row_sums), strict=True
    )
    cells = [[f"{level:.1%}", f"{actual:.4g}", f"{sampled:.4g}"] for level, actual, sampled in rows]
    return [
        _render_tag("h2", "Joint exceedances"),
        _render_tests(diagnostics, diagnostics.joint_tests),
        _render_tag("h2", "Quantiles of the row sum"),
        _render_table(["level", "held out", "samples"], cells),
        _render_figure([("the row sum", *diagnostics.row_sums)]),
        _render_tests(diagnostics, diagnostics.sum_tests),
    ]


def _render_column_sections(diagnostics: Diagnostics) -> list[str]:
    columns = zip(diagnostics.names, diagnostics.held_out.T, diagnostics.samples.T, strict=True)
    panels = [column for column in columns if not np.isnan(column[1]).all()]
    if not panels:
        return []
    failed = {test.subject for test in diagnostics.tail_tests if diagnostics.is_failed(test)}
    panels.sort(key=lambda panel: panel[0] not in failed)
    indices = [
        [subject, side, f"{held_out:.2f}", f"{low:.2f} to {high:.2f}", f"{sampled:.2f}"]
        for subject, side, held_out, low, high, sampled in diagnostics.estimate_tail_indices()
        if np.isfinite(held_out)
    ]
    tests = _render_tests(diagnostics, diagnostics.tail_tests)
    return [
        _render_tag("h2", "Both tails of each column"),
        _render_tag(
            "p",
            "Quantiles against their levels, with the model's pointwise 95% band."
            f" Up to {MAX_PANELS} columns are plotted, those with a failed check first.",
        ),
        _render_figure(panels[:MAX_PANELS]),
        f"<details><summary>Exceedance counts</summary>{tests}</details>",
        _render_tag("h2", "Tail indices"),
        _render_tag("p", "Hill's estimates. The lower the index, the heavier the tail."),
        _render_table(["column", "tail", "held out", "95% interval", "samples"], indices),
    ]


def _render_tests(diagnostics: Diagnostics, tests: Sequence[ExceedanceTest]) -> str:
    rows = []
    for test in tests:
        status = "failed" if diagnostics.is_failed(test) else ""
        rows.append(
            [test.subject, test.event, f"{test.observed:,}", f"{test.expected:,.1f}", status]
        )
    return _render_table(["", "", "held-out rows", "expected", ""], rows)


def _render_figure(panels: Sequence[tuple[str, Floats, Floats]]) -> str:
    # Imported here, so that the text summary does not load matplotlib.
    from paretovae.plots.tails import plot_quantiles

    buffer, figure = io.BytesIO(), plot_quantiles(panels)
    figure.savefig(buffer, format="png", dpi=130)
    source = f"data:image/png;base64,{base64.b64encode(buffer.getvalue()).decode()}"
    width = round(96 * figure.get_figwidth())
    return f'<p><img alt="Held-out and sampled quantiles" width="{width}" src="{source}"></p>'


def _render_table(headings: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    lines = ["".join(_render_tag("th", heading) for heading in headings)]
    for row in rows:
        css_class = "failed" if row[-1] == "failed" else ""
        lines.append("".join(_render_tag("td", cell, css_class) for cell in row))
    return "<table>" + "".join(f"<tr>{line}</tr>\n" for line in lines) + "</table>"


def _render_list(items: Sequence[str]) -> str:
    return f"<ul>{''.join(_render_tag('li', item) for item in items)}</ul>" if items else ""


def _render_tag(name: str, text: str, css_class: str = "") -> str:
    attribute = f' class="{css_class}"' if css_class else ""
    return f"<{name}{attribute}>{escape(text)}</{name}>"
