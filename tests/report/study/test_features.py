import numpy as np
import pytest

from tests.report.simulated import evidence_of, records, simulate
from tradeoff.study.features.report import SAMPLE, sections


def tables(survey):
    [section] = sections(evidence_of(survey))
    return section, *(records(table) for table in section.tables)


def test_cka_pairs_different_seeds_so_that_shared_first_weights_do_not_count(tmp_path):
    def by_seed_but_for_own(step, made):
        if "features" in made:
            seed = 9 if step.labels["mixture"] == "own" else step.labels["seed"]
            made["features"] = np.random.default_rng(seed).normal(size=(2000, 4)).astype(np.float32)

    _, ranks, cka = tables(simulate(tmp_path, change=by_seed_but_for_own))
    assert (cka[0]["own"], cka[1]["plus-a"], cka[1]["plus-b"]) == ("1.00", "0.00", "0.00")
    assert ranks[0]["effective rank"] == "4.0 ± 0.0"


def test_with_one_seed_no_encoder_is_compared_with_itself(tmp_path):
    _, _, cka = tables(simulate(tmp_path, seeds=[0]))
    assert cka[0]["own"] == "" and cka[0]["plus-a"] == cka[1]["own"] != ""


@pytest.mark.slow
def test_damaged_features_are_left_out_with_the_remedy(tmp_path):
    survey = simulate(tmp_path)
    marker = next(marker for marker in survey.markers.values() if marker.kind == "probe")
    survey.store.files.write(f"{marker.folder}/{SAMPLE}", b"damaged")
    section, ranks, _ = tables(survey)
    assert "`own`" in section.paragraphs[0] and "run the sweep again" in section.paragraphs[0]
    assert [row["seeds"] for row in ranks] == ["n = 2", "n = 3", "n = 3", "n = 3"]
