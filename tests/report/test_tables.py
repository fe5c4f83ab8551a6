import csv

import pandas as pd
import pytest

from tradeoff.report.content import Table
from tradeoff.report.tables import inert, latex, write_results, write_table


@pytest.mark.parametrize("cell", ["=1+1", "+SUM(A1)", "-2+3", "@x", "\t1", " =1"])
def test_a_formula_stays_text(cell):
    assert inert(cell) == f"'{cell}"


@pytest.mark.parametrize("cell", ["-1.50", "+0.25", "-3%", "-1e-05", "a=b", "", -2.0, None])
def test_numbers_and_plain_names_are_left_alone(cell):
    assert inert(cell) == cell


def test_results_are_exact_but_for_formulas(tmp_path):
    frame = pd.DataFrame(
        {
            "method": ["=cmd()", 'a,"b"\nc'],
            "seed": pd.array([3, None], "Int64"),
            "accuracy": [1 / 3, -0.1 - 0.2],
        }
    )
    write_results(frame, tmp_path / "results.csv")
    with (tmp_path / "results.csv").open(newline="") as file:
        assert list(csv.reader(file))[1:] == [
            ["'=cmd()", "3", repr(1 / 3)],
            ['a,"b"\nc', "", repr(-0.1 - 0.2)],
        ]
    assert frame.method[0] == "=cmd()"


def test_a_tables_csv_guards_its_header_too(tmp_path):
    write_table(Table("t", "Title", ["=a", "b"], [["@c", "-1.0"]]), tmp_path)
    assert (tmp_path / "t.csv").read_text().split() == ["'=a,b", "'@c,-1.0"]


def test_latex_shows_every_character_as_text():
    rows = [[r"\input{x} & $_#%", "1.0 ± 0.1"], ["[a]\n\n<~^>", "2.0"]]
    text = latex(Table("t", "100% of a_b", ["name", "value"], rows))
    assert r"\caption{100\% of a\_b.}" in text
    assert r"\begin{tabular}{lr}" in text
    assert r"\textbackslash{}input\{x\} \& \$\_\#\% & 1.0 $\pm$ 0.1 \\" in text
    assert r"{[}a]  \textless{}\textasciitilde{}\textasciicircum{}\textgreater{} & 2.0 \\" in text
