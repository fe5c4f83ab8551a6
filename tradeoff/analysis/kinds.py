"""For each kind of sweep, the `function(survey, results) -> Findings` that analyses it."""

ANALYSES = {
    "contrastive": "tradeoff.analysis.contrastive.findings:findings",
}
