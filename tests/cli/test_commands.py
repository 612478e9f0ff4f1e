import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from bs4 import BeautifulSoup
from examples import generate_claims
from PIL import Image

from paretovae import ParetoVAE
from paretovae.cli import main
from paretovae.replication.datasets.generated import generate_power_law_graph


@pytest.fixture
def run_cli(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    generate_claims(300).assign(note=[f"note {i}" for i in range(300)]).to_csv(
        "claims.csv", index=False
    )

    def run_cli(line, exit_code=0):
        assert main(line.split()) == exit_code
        output = "".join(capsys.readouterr())
        assert "Traceback" not in output
        return output

    return run_cli


def test_commands_match_estimator(run_cli):
    summary = run_cli("fit claims.csv -o model")
    for part in (
        "'note' is left out",
        "300 rows and 3 columns",
        "99.9%",
        "tail index",
        "agree with them",
        "Method: copula",
    ):
        assert part in summary
    run_cli("sample model -n 50 -o new.csv --seed 4")
    run_cli("reconstruct model claims.csv -o back.csv")
    run_cli("score model claims.csv -o scores.csv")

    data = generate_claims(300)
    model = ParetoVAE(random_state=0).fit(data)
    pd.testing.assert_frame_equal(pd.read_csv("new.csv"), model.sample(50, 4))
    pd.testing.assert_frame_equal(
        pd.read_csv("back.csv"), model.inverse_transform(model.transform(data))
    )
    assert pd.read_csv("scores.csv")["log_density"].tolist() == pytest.approx(
        model.score_samples(data)
    )


def test_method_is_passed_to_the_estimator_and_reported(run_cli, tmp_path):
    summary = run_cli("fit claims.csv -o model --method vae --report fit.html")
    assert "Method: vae" in summary
    assert "Method: vae" in (tmp_path / "fit.html").read_text("utf-8")
    assert ParetoVAE.load("model").method_ == "vae"


def test_every_estimator_option_is_passed_to_the_estimator(run_cli):
    options = "--method copula --bounds loss<=1e7 --categorical claims --device cpu --seed 3"
    run_cli(f"fit claims.csv -o model {options}")
    assert ParetoVAE.load("model").get_params() == {
        **ParetoVAE(method="copula", device="cpu", random_state=3).get_params(),
        "bounds": {"loss": (-np.inf, 1e7)},
        "categorical": ["claims"],
    }


def test_plot_ignores_an_invalid_matplotlib_backend(run_cli, monkeypatch):
    monkeypatch.setenv("MPLBACKEND", "no such backend")
    program = "from paretovae.cli import main; raise SystemExit(main())"
    arguments = ["fit", "claims.csv", "-o", "model", "--columns", "loss", "--plot", "tails.png"]
    subprocess.run([sys.executable, "-c", program, *arguments], check=True)
    assert Image.open("tails.png").width > 400


def test_columns_are_selected_by_name_and_names_are_escaped(run_cli, tmp_path):
    names = {"loss": "=1+1", "expense": r"$\oops_<b>$"}
    generate_claims(100).rename(columns=names).to_csv("odd.csv", index=False)
    run_cli(r"fit odd.csv -o model --columns $\oops_<b>$,=1+1 --plot tails.png --report fit.html")
    run_cli("sample model -o new.csv")
    assert (tmp_path / "new.csv").read_text().startswith("$\\oops_<b>$,'=1+1\n")
    run_cli("score model new.csv -o scores.csv")
    assert Image.open("tails.png").width > 800
    page = BeautifulSoup((tmp_path / "fit.html").read_text("utf-8"), "html.parser")
    assert r"$\oops_<b>$" in page.get_text()
    assert not page.find_all(["b", "script", "link"])
    assert len(page.find_all("h2")) == 5
    assert "no columns named" in run_cli("score model claims.csv -o other.csv", 1)


def test_commands_handle_labels_missing_values_and_conditions(run_cli):
    rng, table = np.random.default_rng(0), generate_claims(200).round(2)
    table = table.assign(
        note=[f"note {i}" for i in range(200)],
        zone=rng.choice(["1", "2", "a<b"], 200),
        claims=table["claims"].mask(rng.random(200) < 0.2),
        total=(table["loss"] + table["expense"]).round(2),
    )
    table.to_csv("input.csv", index=False)
    assert "total = loss + expense" in run_cli(
        "fit input.csv -o model --text zone --bounds loss<=1e7"
    )
    run_cli(
        "sample model -o new.csv --given loss>1e4 --given loss<=2e4 --given claims>1 --given zone=2"
    )
    new = pd.read_csv("new.csv")
    assert new["loss"].between(1e4, 2e4).all()
    assert (new["claims"].dtype, new["claims"].min(), set(new["zone"])) == (np.int64, 2, {2})
    run_cli("score model new.csv -o scores.csv")
    assert pd.read_csv("scores.csv")["log_density"].min() > -50

    run_cli("impute model input.csv -o filled.csv")
    filled = pd.read_csv("filled.csv")
    assert (filled["claims"] % 1 == 0).all()
    assert filled.mask(table.isna()).equals(table)

    for condition, message in {
        "zone=3": "one of its labels (1, 2, a<b)",
        "zone>1": "contains labels",
        "loss<0": "never takes",
        "loss>many": "must end in a number",
    }.items():
        assert message in run_cli(f"sample model -o other.csv --given {condition}", 1)


def test_edge_list_is_fitted_as_degrees(run_cli, tmp_path):
    (tmp_path / "edges.txt").write_bytes(generate_power_law_graph(300, np.random.default_rng(0)))
    run_cli("fit edges.txt --edges -o model")
    run_cli("sample model -o new.csv")
    assert pd.read_csv("new.csv").dtypes.to_dict() == {
        "in_degree": np.int64,
        "out_degree": np.int64,
    }


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("fit claims.csv -o claims.csv", "would overwrite"),
        ("fit claims.csv -o link.csv", "would overwrite"),
        ("fit claims.csv -o a.png --plot a.png", "would overwrite"),
        ("fit claims.csv -o model --plot a.txt", "must end in"),
        ("fit claims.csv -o nowhere/model", "does not exist"),
        ("fit claims.csv -o .", "not a regular file"),
        ("fit absent.csv -o model", "absent.csv"),
        ("fit claims.csv -o model --columns note", "no column to model"),
        ("fit claims.csv -o model --report a.pdf", "must end in"),
        ("fit claims.csv -o model --bounds loss<5", "outside its bounds"),
        ("fit claims.csv -o model --bounds size<5", "The columns are loss"),
        ("sample claims.csv -o new.csv", "not a paretovae model"),
        ("score absent claims.csv -o claims.csv", "would overwrite"),
        ("denoise . -o out", "no PNG or JPEG"),
    ],
)
def test_failed_command_modifies_no_file(run_cli, line, message, tmp_path):
    (tmp_path / "link.csv").symlink_to("claims.csv")
    before = {path: path.read_bytes() for path in tmp_path.iterdir()}
    assert message in run_cli(line, 1)
    assert {path: path.read_bytes() for path in tmp_path.iterdir()} == before
