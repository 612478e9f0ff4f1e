"""The README and the docs say what docs/results holds, and what the workflow does."""

import re

import numpy as np
import pandas as pd
import pytest
from examples import ROOT
from project import Project
from scipy import stats
from scipy.sparse.csgraph import shortest_path

from paretovae._support.randomness import use_seed
from paretovae.replication.report.claims import CLAIMS, MIN_PSNR_GAIN, MIN_R2
from paretovae.replication.report.metrics import METRICS
from paretovae.replication.report.publish import render_index, render_readme
from paretovae.replication.report.verdicts import summarise_verdicts

README, RESULTS = (ROOT / "README.md").read_text("utf-8"), ROOT / "docs/results"
PAGES = [ROOT / "README.md", ROOT / "CHANGELOG.md", *sorted(ROOT.glob("docs/**/*.md"))]
GENERATED = re.compile(r"<!-- results.*?<!-- end -->", re.S)


def test_the_readmes_results_are_those_of_the_published_tables():
    assert render_readme(README, RESULTS, "claims") == README
    assert render_index(RESULTS, "claims") == (RESULTS / "README.md").read_text("utf-8")
    assert len(GENERATED.findall(README)) >= 3
    assert "This was not run" not in README


def test_the_readmes_bottleneck_example_learns_its_data():
    (example,) = re.findall(r"```python\n([^`]*Bottleneck[^`]*)```", README)
    assert len(list(filter(None, example.splitlines()))) == 10
    names = {}
    with use_seed(0):
        exec(example, names)
    x, output = names["x"], names["decoder"](names["z"])
    assert (x - output).square().mean() < 0.3 * x.var()


def test_the_readme_names_the_data_sets_that_are_not_published():
    assert set(read_table("denoising")["dataset"]).isdisjoint({"celeba", "svhn"})
    assert re.search(r"CelebA,[^.]* and SVHN are not in these\sresults", README)


def test_the_summary_of_verdicts_has_rechecks_and_margins(tmp_path):
    claim = {"dataset": "d", "rule": "r", "claim": "D: <best>", "against_label": "AE"}
    claim |= {"source": "poster", "without_ae": "holds", "without_ae_against_label": "VAE"}
    claim |= {"without_ae_recheck": "holds", "without_ae_changes": False}
    claim |= {"as_good": False, "without_ae_as_good": True, "ae_is_control": False}
    rows = [
        claim
        | {"verdict": "does not hold", "tuned": False, "recheck": "undecided", "changes": True},
        claim
        | {"verdict": "undecided", "tuned": True, "recheck": "", "changes": False}
        | {"against_label": "LVAE", "as_good": True, "ae_is_control": True},
    ]
    pd.DataFrame(rows).to_csv(tmp_path / "claims.csv")
    filled = summarise_verdicts(tmp_path / "claims.csv")
    changed = "does not hold: AE is ahead; with other seeds, undecided"
    tied = "undecided: as good as LVAE (AE left out)"
    assert rf"| D: \<best\> | {changed} | holds, but within the margin | {tied} |" in filled
    assert "Other seeds checked 2 verdicts, and changed 1." in filled
    assert "Without the AE: hold 1, do not hold 0, undecided 0." in filled
    assert "Tuned: hold 0, do not hold 0, undecided 1." in filled


@pytest.mark.parametrize("name", ["README.md", "docs/findings.md"])
def test_no_figure_is_typed_by_hand(name):
    page = GENERATED.sub("", (ROOT / name).read_text("utf-8"))
    prose = re.sub(r"```.*?```|<img .*?>|Python 3\.14", "", page, flags=re.S)
    assert not re.findall(r"\d\.\d+|\d ?(?:dB|%|×|times)", prose)


@pytest.mark.parametrize("path", sorted(RESULTS.glob("*/*.csv")), ids=lambda path: path.stem)
def test_a_published_table_is_the_same_in_the_csv_and_on_the_page(path):
    table, page = pd.read_csv(path), path.with_name("README.md").read_text("utf-8")
    preceding_text, _ = page.split(f"[CSV]({path.name})")
    plain = preceding_text.split("\n\n")[-2].replace("\\", "")  # the last paragraph is the caption
    for name in {"ours", "answer"} & set(table):
        assert all(text in plain for text in table[name])
    if "model" in table:
        rows = [line for line in plain.splitlines() if re.search(r"\| (ours|control) \|", line)]
        first = next(column for column in table if column in METRICS)
        shown = [
            float(re.search(r"\| (?:ours|control) \| \**([\d.]*)", row)[1] or "nan") for row in rows
        ]
        assert shown == pytest.approx(table[first].tolist(), abs=0.0051, nan_ok=True)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(ROOT)))
def test_links_lead_to_files_and_headings(page):
    text = page.read_text("utf-8")
    assert all((page.parent / file).exists() for file in re.findall(r'<img src="(.*?)"', text))
    for file, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", text):
        target = page.parent / file if file else page
        assert target.exists()
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text("utf-8").lower(), re.M)
            assert anchor in [re.sub(r"[^\w -]", "", each).replace(" ", "-") for each in headings]


def test_the_readmes_dag_orders_the_rules_as_the_workflow_does(tmp_path):
    graph = Project(tmp_path / "project", demo=False).run(
        "studies robustness --rulegraph mermaid-js"
    )
    names = dict(re.findall(r"(id\d+)\[(\w+)\]", graph))
    real = {(names[a], names[b]) for a, b in re.findall(r"(id\d+) --> (id\d+)", graph)}
    real = {edge for edge in real if not {"studies", "robustness"} & set(edge)}
    drawn = {
        (a, b)
        for starts, ends in re.findall(r"(?=\b(\w+(?: & \w+)*) --> (\w+(?: & \w+)*))", README)
        for a in starts.split(" & ")
        for b in ends.split(" & ")
    }
    rules = sorted(set(names.values()) - {"studies", "robustness"})

    def compute_reachability(edges):
        return np.isfinite(
            shortest_path(np.array([[(a, b) in edges for b in rules] for a in rules]))
        )

    assert drawn <= real
    assert np.array_equal(compute_reachability(drawn), compute_reachability(real))


def read_table(name):
    (path,) = RESULTS.glob(f"{name}.csv*" if "/" in name else f"*/{name}.csv*")
    return pd.read_csv(path)


def read_published(name, metric):
    table = read_table(name)
    return table.set_index([key for key in ("dataset", "label") if key in table])[metric]


def read_by_protocol(dataset, metric, repeat=False):
    scores = read_table("protocols")
    scores = scores[(scores["dataset"] == dataset) & (scores["repeat"] == repeat)]
    return scores.pivot(index="protocol", columns="model", values=metric)


def test_the_results_support_what_the_readme_says_of_every_data_set():
    merits = [-read_published("epinions", name) for name in ("swd", "swd_tail")]
    merits += [read_published("wikitext", name) for name in ("head_jaccard", "tail_jaccard", "r2")]
    merits += [
        each.droplevel(0) for _, each in read_published("denoising", "psnr").groupby("dataset")
    ]
    for merit in merits:
        assert merit["AE"] > merit["ParetoVAE"] > merit[["VAE", "LVAE"]].max()
    for name, test in (("epinions", "p_tail"), ("wikitext", "tail_p")):
        assert read_published(name, f"{test}_quadratic_median")["ParetoVAE"] < 0.05


@pytest.mark.parametrize("name", ["epinions", "wikitext", "denoising"])
def test_our_paretovae_is_about_as_good_as_the_papers_or_better(name):
    ours = read_table(name).query("model == 'pareto'")
    reported = [each for each in METRICS.values() if f"{each.name}_paper" in ours]
    gains = pd.concat(
        metric.sign * (ours[metric.name] / ours[f"{metric.name}_paper"] - 1)
        for metric in reported
        if metric.best != "test"
    )
    assert gains.min() > -0.15


def test_the_results_support_what_the_readme_says_of_the_protocols():
    fractions = read_table("robustness").set_index("rule")
    assert fractions[["holds", "holds_without_ae"]].max(axis=None) < 1
    assert (fractions["undecided_without_ae"][["best_head", "best_tail"]] > 0.5).all()
    assert read_table("protocols")["agreement"].max() < 1

    verdicts = read_table("protocol_verdicts")
    outright = verdicts.query("verdict == 'holds' and with_ae and claim != 'tail_test'")
    assert set(outright["protocol"]) == {"p1011"}
    assert set(outright["claim"][outright["repeat"]]) == {"best_head", "best_tail"}
    assert outright["flagged"].all()
    held = verdicts.query("claim == 'best_tail_swd' and verdict == 'holds' and not repeat")
    assert (held["nu"] >= 10).mean() > 0.5
    drawn = verdicts.query("not repeat").drop_duplicates(["dataset", "protocol"])
    assert f"[{len(drawn)} combinations]" in README
    assert "holds" not in set(verdicts.query("dataset == 'omniglot'")["verdict"])
    claims = read_table("all/claims").query("rule == 'best_denoiser' and not tuned")
    assert set(claims["dataset"][claims["without_ae"] == "holds"]) == {"mnist", "cifar10"}
    claims = read_table("all/claims").query("against_label.notna()")
    assert set(claims["without_ae_against_label"]) == {"t³VAE"}
    by_verdict = claims.groupby("without_ae")["dataset"].agg(set)
    assert by_verdict["undecided"] == {"omniglot", "wikitext"}
    assert by_verdict["does not hold"] == {"epinions"}


def test_the_results_support_what_the_readme_says_of_the_tuned_models():
    claims = read_table("studies/claims").query("tuned")
    assert "holds" not in {*claims["verdict"], *claims["without_ae"], *claims["recheck"]}
    levels = [("epinions", "swd_tail", 0.01), ("wikitext", "r2", 0.01), ("denoising", "psnr", 0.5)]
    for name, metric, width in levels:
        table = read_table(f"{name}_tuned").query("not control and model != 'ae'")
        by_dataset = table.groupby("dataset" if "dataset" in table else "recipe")[metric]
        assert by_dataset.agg(np.ptp).max() < width


def test_the_results_support_what_the_docs_say_of_the_papers_baselines():
    scores = read_table("protocols").query("model == 'pareto' and not repeat")
    close = scores[scores["distance"] < np.log(1.3)]
    graph, text = (close[close["dataset"] == name] for name in ("epinions", "wikitext"))
    assert (set(graph["batch_norm"]), set(text["schedule"])) == ({"yes"}, {"constant"})
    assert graph["swd_tail"].min() > 1.3 * graph["swd_tail_paper"].max()
    assert text["tail_jaccard"].max() < 0.5 * text["tail_jaccard_paper"].min()
    assert set(graph["scaling"]) == {"z_scores"}
    narrow = scores.query("dataset == 'epinions' and batch_norm == 'no' and latent == 1")
    assert narrow["distance"].min() < np.log(1.4)


def test_the_results_support_what_the_docs_say_of_the_labs_image_network():
    psnr = read_by_protocol("omniglot", "psnr")
    mean_image = read_published("denoising", "psnr")["omniglot", "Mean image"]
    blank = (psnr < mean_image).stack()
    assert set(blank.index[blank]) == {("lab", "pareto"), ("p111", "pareto")}
    assert psnr.filter(regex="lab|p1", axis=0).max(axis=None) < mean_image + MIN_PSNR_GAIN


def test_each_published_lead_follows_from_the_published_runs():
    runs = read_table("robustness/runs").set_index(["table", "dataset", "metric"]).sort_index()
    verdicts = read_table("protocol_verdicts").dropna(subset="against")
    for row in verdicts[::7].itertuples():
        metric, table = CLAIMS[row.claim].metric, "repeats" if row.repeat else "protocols"
        own = runs.loc[f"{table}/{row.protocol}", row.dataset, metric.name]
        merits = metric.sign * own.pivot(index="seed", columns="model", values="value")
        test = stats.ttest_rel(merits["pareto"], merits[row.against], nan_policy="omit")
        ends = pytest.approx(test.confidence_interval(), abs=1e-4 * row.larger)
        assert (row.lead_low, row.lead_high) == ends


def test_the_protocols_example_gives_the_published_interval(monkeypatch, capsys):
    (example,) = re.findall(
        r"```python(.*?)```", (ROOT / "docs/method.md").read_text("utf-8"), re.S
    )
    monkeypatch.chdir(ROOT)
    exec(example, {})
    printed = list(map(float, re.findall(r"-?\d+\.\d+", capsys.readouterr().out)))
    claims = read_table("all/claims").query("dataset == 'mnist' and not tuned")
    ends = claims[["without_ae_effect_low", "without_ae_effect_high"]].squeeze()
    assert printed == pytest.approx(ends.tolist(), abs=1e-3)


def test_the_results_support_what_the_readme_says_of_the_gain():
    images, text = (
        read_published("study_causes_images", "psnr")["mnist"],
        read_published("study_causes_text", "r2"),
    )
    for scores, names in (
        (images, ["ParetoVAE, ℓ1", "LVAE, ℓ1, matched weight", "LVAE, ℓ2", "AE, ℓ2"]),
        (text, ["ParetoVAE", "LVAE, matched weight", "LVAE", "AE"]),
    ):
        pareto, matched, elbo, plain = scores[names]
        assert elbo < pareto < plain
        assert matched - elbo > 0.9 * (pareto - elbo)


def test_the_results_support_the_docs_advice():
    with_l1 = ["ParetoVAE", "LVAE, ℓ1, matched weight"]
    by_noise = read_published("study_noise", "psnr").filter(like="targets-noisy").groupby("dataset")
    assert len(by_noise) == 3
    for psnr in (each.droplevel(0) for _, each in by_noise):
        assert psnr[with_l1].min() > psnr.drop(with_l1).max()
        assert np.ptp(psnr[with_l1]) < METRICS["psnr"].margin
    for name in ("cifar10", "flowers"):
        assert read_published("denoising", "psnr")[name].idxmax() == "Fill from neighbours"
    for name in ("wikitext", "wikitext_tuned"):
        assert read_published(name, "r2").idxmax().startswith("PCA")
    r2 = read_by_protocol("wikitext", "r2")["pareto"]
    assert r2["p0001"] < MIN_R2 < r2["default"]  # without the ramp, and with it
    assert read_published("wikitext", "tail_jaccard")["Mean document"] == 1
    for name in ("study_samples_epinions", "study_samples_known"):
        errors = read_published(name, "swd_tail")
        excess = errors / errors["Other rows of the data"]
        assert excess.filter(like="mixture").max() < 1.5
        assert excess.filter(like="prior").min() > 2
