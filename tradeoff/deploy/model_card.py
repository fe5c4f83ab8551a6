"""What a reviewer asks for beside an export: a short model card, with its table and figures."""

import re
from pathlib import Path
from typing import Any

from tradeoff.report import style
from tradeoff.report.review import Review
from tradeoff.report.tables import write_csv

MODEL_CARD = "model-card.md"
MEASURED = {
    "test": "on {:,} test images",
    "validation": "on {:,} validation images",
    "cross-validation": "in a cross-validation over {:,} labelled images",
}


def score_sentence(about: dict[str, Any]) -> str:
    measured = MEASURED[about["scored_on"]].format(about["num_scored"])
    return (
        f"It is fitted on {about['num_labels']:,} labels, and scores "
        f"{about['balanced_accuracy']:.1%} in balanced accuracy {measured}."
    )


def write_model_card(
    folder: Path, card: dict[str, Any], title: str, reason: str, review: Review
) -> None:
    about, [table] = card["classifier"], review.tables()
    write_csv(table, folder)
    counts = dict(zip(about["classes"], about["class_counts"], strict=True))
    rows = [["class", "labels", *table.header[1:]], ["---"] * (len(table.header) + 1)]
    rows += [
        [_text(row[0]), f"{counts.get(row[0], 0):,}", *map(_text, row[1:])] for row in table.rows
    ]
    cautions = [*about["cautions"], "The scores and confidences hold only for images like these."]
    blocks = [
        f"# A classifier for {_text(about['task'])}",
        f"The encoder is {title}, with the key `{card['key']}` and the backbone "
        f"`{card['backbone']}`. Its weights come from: {_text(card['origin'] or 'unknown')}. It "
        f"sees {card['image_size']} pixels a side, from images that are stored at "
        f"{about['stored_size']}. A linear layer that weights all classes alike reads it at "
        f"`{'+'.join(about['readout'])}`.",
        f"## Why this encoder\n\n{reason}",
        f"## Scores\n\n{score_sentence(about)} Chance gives "
        f"{review.truth.chance('balanced_accuracy'):.1%}. "
        f"Its plain accuracy is {about['accuracy']:.1%}.",
        "\n".join(f"| {' | '.join(row)} |" for row in rows),
    ]
    with style.applied():
        for figure in review.figures():
            figure.figure.savefig(folder / f"{figure.name}.png")
            blocks.append(f"![{figure.name}]({figure.name}.png)\n\n{figure.caption}")
    blocks.append("## Cautions\n\n" + "\n".join(f"- {line}" for line in cautions))
    (folder / MODEL_CARD).write_text("\n\n".join(blocks) + "\n", encoding="utf-8")


def _text(name: str) -> str:
    """A user's name, which Markdown must not read as mark-up."""
    return re.sub(r"([\\`*_\[\]<>|&#!~$])", r"\\\1", " ".join(name.split()))
