"""What a reviewer asks for beside an export: a short model card, with its table and figures."""

import re
from pathlib import Path
from typing import Any

from tradeoff.evaluation.kinds import in_words
from tradeoff.report import style
from tradeoff.report.intervals import Estimate
from tradeoff.report.review import Review, details_in_words
from tradeoff.report.tables import write_csv
from tradeoff.report.verdict import not_scored

MODEL_CARD = "model-card.md"
MEASURED = {
    "test": "on {:,} test images",
    "validation": "on {:,} validation images",
    "cross-validation": "in a cross-validation over {:,} labelled images",
}


def score_sentence(about: dict[str, Any], review: Review) -> str:
    measured = MEASURED[about["scored_on"]].format(about["num_scored"])
    metric, on = about["metric"], about["scored_on"].removeprefix("cross-")
    words = [
        f"It is fitted on {about['num_labels']:,} labels, and its {in_words(metric)} is "
        f"{Estimate(about[metric], *about['interval'])} {measured}."
    ]
    if abs(about["optimism"]) >= 0.0005:
        words += [
            f"The measured score is {about[metric] + about['optimism']:.1%}. That is likely too "
            "high for new images, because these ones also chose the model, and may be easier than "
            "most. So the first figure is lowered, and is the one to quote."
        ]
    words += details_in_words(review.truth.details(review.predicted))
    return " ".join([*words, *not_scored(about["unscored_classes"], on)])


def write_model_card(
    folder: Path, card: dict[str, Any], title: str, reason: str, review: Review
) -> None:
    about, [table] = card["classifier"], review.tables()
    write_csv(table, folder)
    counts = dict(zip(about["classes"], about["class_counts"], strict=True))
    rows = [[table.header[0], "labels", *table.header[1:]], ["---"] * (len(table.header) + 1)]
    rows += [
        [_text(row[0]), f"{counts.get(row[0], 0):,}", *map(_text, row[1:])] for row in table.rows
    ]
    cautions = [
        *about["cautions"],
        "The scores and confidences hold only for images like those that were scored.",
    ]
    escaped = {"unscored_classes": [_text(name) for name in about["unscored_classes"]]}
    plain = f" Its plain accuracy is {about['accuracy']:.1%}." if "accuracy" in about else ""
    plain += " That is lowered too, but the table is not." * bool(plain and about["optimism"])
    blocks = [
        f"# A classifier for {_text(about['task'])}",
        f"The model is {title}. To label images with it, run `tradeoff predict FOLDER IMAGES --out "
        "answers.csv`, where FOLDER holds this card. To check it on labelled images that it has "
        "not seen, run `tradeoff score FOLDER IMAGES`.",
        f"## Scores\n\n{score_sentence(about | escaped, review)} The best constant answer scores "
        f"{review.truth.chance(about['metric']):.1%}.{plain}",
        "\n".join(f"| {' | '.join(row)} |" for row in rows),
    ]
    with style.applied():
        for figure in review.figures():
            figure.figure.savefig(folder / f"{figure.name}.png")
            blocks.append(f"![{figure.name}]({figure.name}.png)\n\n{figure.caption}")
    blocks += [
        f"## Why this model\n\n{reason}",
        f"## How it is built\n\nImages are first resized to {about['stored_size']} pixels a side. "
        f"The classifier is one linear layer, fitted by `{about['evaluation']}`, on the outputs of "
        "these layers:",
        "\n".join(_encoder_line(own) for own in [card | about, *about["beside"]]),
    ]
    blocks.append("## Cautions\n\n" + "\n".join(f"- {line}" for line in cautions))
    (folder / MODEL_CARD).write_text("\n\n".join(blocks) + "\n", encoding="utf-8")


def _encoder_line(own: dict[str, Any]) -> str:
    return (
        f"- `{'+'.join(own['readout'])}` of the backbone `{own['backbone']}`, which sees images "
        f"at {own['image_size']} pixels. The encoder's key in the store is `{own['key']}`, and "
        f"its weights come from: {_text(own['origin'] or 'unknown')}."
    )


def _text(name: str) -> str:
    """A user's name, which Markdown must not read as mark-up."""
    return re.sub(r"([\\`*_\[\]<>|&#!~$])", r"\\\1", " ".join(name.split()))
