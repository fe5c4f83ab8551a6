"""For each kind of sweep, the `function(survey, results) -> Findings` that analyses it."""

ANALYSES = {
    "contrastive": "tradeoff.analysis.contrastive.findings:findings",
    "hidden_features": "tradeoff.analysis.synthetic.hidden_features:findings",
    "pretext": "tradeoff.analysis.synthetic.pretext:findings",
}
