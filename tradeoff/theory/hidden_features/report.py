"""What a hidden-feature sweep found: the propositions beside what was measured."""

import pandas as pd

from tradeoff.engine.survey import Survey
from tradeoff.report.content import Findings, Section, Summary, Table
from tradeoff.theory import curves
from tradeoff.theory.hidden_features.figures import (
    error_figures,
    rademacher_figure,
    weights_figure,
)
from tradeoff.theory.hidden_features.plan import MODEL_COLUMNS, TRAINING_COLUMNS

EIGENVALUE_TOLERANCE, SPURIOUS_TOLERANCE = 0.05, 0.05
SHORT_NAMES = {"task_features": "r", "shared_features": "s", "tasks": "T"}
ORDINARY = {"weights": "even", "shared_variance": 1, "private_variance": 1}
ENOUGH_LABELS = (
    "With at least `task_features` labels the fit is exact, however many tasks there are. To see "
    "the trade-off in the downstream error, add smaller values to `labels`."
)
NOTATION = "A task has r features, s of them shared by all T tasks. The first task is the target."


def findings(survey: Survey, results: pd.DataFrame) -> Findings:
    if results.empty:
        return curves.nothing_yet()
    results = results.assign(model=_names(results))
    runs = results.drop_duplicates(["model", "seed"])
    notes = [*_one_beta_notes(runs), *_convergence_notes(runs)]
    main = f"downstream-error-r{results.task_features.iloc[0]}.png"
    if (results.num_labels >= results.task_features).all():
        main = "rademacher.png"
        notes.append(ENOUGH_LABELS)
    weights = _weights_table(runs)
    sections = [
        Section("The representation", [NOTATION, *notes], [weights_figure(results)], [weights]),
        Section(
            "The cost to the target task",
            ["A label is a linear function of the target's features, with coefficients of norm 1."],
            [rademacher_figure(results), *error_figures(results)],
            [_downstream_table(results)],
        ),
    ]
    return Findings(sections, Summary([weights], notes, main))


def _names(results: pd.DataFrame) -> pd.Series:
    others = [name for name in (*MODEL_COLUMNS, *TRAINING_COLUMNS) if results[name].nunique() > 1]
    shown = results[list(dict.fromkeys([*SHORT_NAMES, *others]))]
    unusual = {
        name: shown[name].mask(shown[name] == v) for name, v in ORDINARY.items() if name in shown
    }
    shown = shown.assign(**unusual).rename(columns=SHORT_NAMES)
    return curves.describe(shown, list(shown))


def _weights_table(runs: pd.DataFrame) -> Table:
    columns = ["alpha", "alpha_learned", "beta", "beta_learned", "loss"]
    return Table(
        "optimum",
        "The optimal representation and the learned one",
        ["model", *(name.replace("_", " ") for name in columns), "seeds"],
        [
            [str(name), *(curves.cell(rows[column], 4) for column in columns), str(len(rows))]
            for name, rows in runs.groupby("model", sort=False)
        ],
        f"Beta is the target's, and the loss is the optimum's. {curves.INTERVALS}",
    )


def _downstream_table(results: pd.DataFrame) -> Table:
    columns = [
        "rademacher",
        "rademacher_formula",
        "mse",
        "mse_shared",
        "mse_private",
        "mse_learned",
    ]
    return Table(
        "downstream",
        "Rademacher complexity and downstream error",
        ["model", "labels", *(name.replace("_", " ") for name in columns)],
        [
            [name, f"{count:,}", *(curves.cell(rows[column]) for column in columns)]
            for (name, count), rows in results.groupby(["model", "num_labels"], sort=False)
        ],
        "Unless its name says otherwise, a column is for the optimal representation and a label "
        "on both kinds of feature. An empty cell is infinite, or has no such label. "
        + curves.INTERVALS,
    )


def _one_beta_notes(runs: pd.DataFrame) -> list[str]:
    excess = runs.loss_one_beta / runs.loss - 1
    if excess.max() < 1e-4:
        return []
    return [
        "Proposition B.2 does not hold for uneven weights: one beta for all tasks raises the loss "
        f"by {excess.max():.1%} at {runs.model[excess.idxmax()]}."
    ]


def _convergence_notes(runs: pd.DataFrame) -> list[str]:
    far = runs[
        (runs.eigenvalue_error > EIGENVALUE_TOLERANCE)
        | (runs.spurious_learned > SPURIOUS_TOLERANCE)
    ]
    if far.empty:
        return []
    return [
        f"SGD did not reach the optimum in {len(far)} of {len(runs)} runs, such as "
        f"{far.model.iloc[0]}: see `eigenvalue_error` and `spurious_learned`. Their learned "
        "columns describe an unfinished W. Raise `training.steps` or `training.batch_size`, or "
        "change `training.learning_rate`."
    ]
