import csv
import io
from pathlib import Path

import pytest
from scipy.stats import binomtest

import deltaspeech as ds
from deltaspeech.experiment.comparison import Comparison
from deltaspeech.experiment.evaluation import Outcome
from deltaspeech.experiment.report.table import csv_speakers, csv_table, finding, latex_table
from deltaspeech.experiment.report.verdicts import headline


def made(wrong, note="", speakers=None):
    """Of 100 one-word utterances, each system gets so many of the first ones wrong."""
    test = ds.Corpus(
        ds.Utterance(f"u{i}", Path("x.wav"), "a", speakers and f"s{i * speakers // 100}")
        for i in range(100)
    )
    outcomes = {
        system: [
            Outcome(
                {e.id: ("b" if i < n else "a",) for i, e in enumerate(test)},
                {e.id: int(i < n // 2) for i, e in enumerate(test)},
                {e.id: (-25.0, 10) for e in test},
                "augmented" if system == "hmm" else "statics", 1234, 1.0, 2.0,
            )
        ]
        for system, n in wrong.items()
    }  # fmt: skip
    about = {"note": note, "split": "Split.", "seed": 0}
    about["test_speakers_seen"] = False if speakers else None
    return Comparison(about, test, {e.id: ("a",) for e in test}, outcomes)


@pytest.mark.parametrize(
    ("wrong", "parts"),
    [
        ({"hmm": 20, "lds": 8}, ["lds made the fewest errors, 8 ", "to hmm", "is significant"]),
        ({"hmm": 10, "lds": 8}, ["lds made", "is not significant (p = 0.500)"]),
        ({"hmm": 2, "lds": 30, "arhmm": 4}, ["hmm made", "to arhmm", "not significant"]),
        ({"hmm": 0, "lds": 0}, ["No system won"]),
        ({"lds": 0, "hmm": 0, "arhmm": 9}, ["lds and hmm tied", "from hmm to arhmm"]),
        ({"lds": 3}, ["the only system"]),
        ({"lds": 3, "arhmm": 9, "hmm+z": 50}, ["to arhmm", "not significant (p = 0.094)"]),
    ],
)
def test_the_finding_follows_from_the_numbers(wrong, parts):
    sentence = finding(made(wrong).results)
    assert all(part in sentence for part in parts), sentence


NO_GAIN = "Dynamics bought no significant gain"
NO_WINNER = "No dynamic model is significantly better than hmm."


@pytest.mark.parametrize(
    ("wrong", "expected"),
    [
        (
            {"hmm": 30, "hmm+fa": 20, "lds": 10},
            "Dynamics helped lds (50% fewer errors than hmm+fa). lds beats hmm.",
        ),
        (
            {"hmm": 30, "hmm+fa": 12, "lds": 10},
            f"{NO_GAIN}. lds beats hmm, but that is not shown to come from dynamics.",
        ),
        (
            {"hmm": 10, "arhmm-0": 40, "arhmm": 20, "trajectory": 25},
            "Dynamics helped arhmm (50% fewer errors than arhmm-0), and hurt trajectory "
            f"(150% more errors than hmm). {NO_WINNER}",
        ),
        (
            {"hmm": 0, "hmm+z": 9},
            f"{NO_GAIN}, and hurt hmm+z (9 more errors than hmm). {NO_WINNER}",
        ),
        ({"hmm": 10, "trajectory": 8}, f"{NO_GAIN}. {NO_WINNER}"),
        ({"hmm+fa": 20, "lds": 10}, "Dynamics helped lds (50% fewer errors than hmm+fa)."),
        ({"hmm": 30, "hybrid": 5, "hmm+sat": 9}, ""),
    ],
)
def test_the_headline_credits_dynamics_only_with_the_gain_over_the_control(wrong, expected):
    comparison = made(wrong)
    assert headline(comparison.results) == expected and expected in str(comparison)


def test_each_row_names_its_control_and_the_p_against_it():
    comparison = made({"hmm": 30, "hmm+fa": 16, "lds": 10, "hybrid": 5})
    rows = {
        row["system"]: row for row in csv.DictReader(io.StringIO(csv_table(comparison.results)))
    }
    assert [row["control"] for row in rows.values()] == ["", "", "hmm+fa", "hmm"]
    assert float(rows["lds"]["p_against_control"]) == pytest.approx(binomtest(0, 6).pvalue)
    assert "Controls: hmm+fa for lds; hmm for hybrid." in str(comparison)


def test_a_gain_on_one_of_a_few_unseen_speakers_is_not_significant():
    wrong = {"hmm": 20, "trajectory": 2}
    assert made(wrong).systems["trajectory"]["p_against_hmm"] < 0.001
    results = made(wrong, speakers=5).results
    assert (results["resampled"], results["resampled_count"]) == ("speakers", 5)
    assert results["systems"]["trajectory"]["p_against_hmm"] > 0.3
    assert headline(made(wrong, speakers=1).results).startswith("One test speaker cannot")


def test_the_mmi_systems_are_tested_against_each_other_in_the_same_correction():
    comparison = made({"hmm": 20, "hmm+mmi": 18, "trajectory+mmi": 10})
    assert comparison.results["paired_tests"][-1] == {
        "system": "trajectory+mmi",
        "against": "hmm+mmi",
        "p": pytest.approx(2 * binomtest(0, 8).pvalue),
    }
    assert "trajectory+mmi against hmm+mmi: 10 errors against 18" in str(comparison)
    assert "not comparable even with each other" in str(comparison)


def test_the_csv_keeps_the_spaces_apart_and_formulas_as_text():
    results = made({"hmm": 6, "lds": 4}, '=1+1, "七"').results
    hmm, lds = csv.DictReader(io.StringIO(csv_table(results)))
    assert (hmm["log_density_statics"], hmm["augmented_not_comparable"]) == ("", "-2.5")
    assert (lds["log_density_statics"], lds["oracle_errors"]) == ("-2.5", "2")
    assert lds["note"].startswith('\'=1+1, "七"')
    assert csv_speakers({"hmm": {"@a": (1, 2)}}, "-n").splitlines()[1] == "'@a,hmm,1,2,'-n"


def test_latex_gets_names_and_notes_as_text():
    text = latex_table(made({"hmm": 6, "my_mod:A": 4}, "\\input{x} $5 & 10% <\n\n#").results)
    assert r"\textbackslash{}input\{x\} \$5 \& 10\% \textless{} \#" in text
    assert r"my\_mod:A & 4/100 & 4.00 & 1.00--8.00 & 0.500 & 2 & $-$2.50 &  & 1,234" in text
