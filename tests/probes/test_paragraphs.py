from dataclasses import replace

import pytest

from capaudit.analyses.general import paragraphs as analysis
from capaudit.errors import NotTestedError, UnavailableError
from capaudit.studies import controlled
from support.probe_tables import score_brevity


@pytest.mark.slow
def test_paragraphs_saved_result_omits_captions(monkeypatch, tmp_path):
    study = controlled.build_controlled(scenes=12)
    models = study.captions.groupby("image").cumcount().map("system {}".format)
    study = replace(study, captions=study.captions.assign(model=models))

    monkeypatch.setattr(analysis, "load_study", lambda name: study)
    result = analysis.analyse_paragraphs(["rouge-l", score_brevity], pairs=12, images=5, padded=10)
    raised = result["raised"].query("rater == 'score_brevity'")
    assert raised["value"].tolist() == [0] * 8
    counts = raised.set_index(["study", "change"])["n"]
    assert (
        counts["imageinwords", "repetition"] == counts["imageinwords", "unrelated sentence"] == 12
    )
    assert counts["imageinwords", "padding"] == counts["opera", "unrelated sentence"] == 10
    assert "a sentence about another image in" in result.finding
    result.save(tmp_path)
    saved = "".join(path.read_text() for path in tmp_path.glob("*.[cj]s*"))
    assert "system 4" in saved
    assert not any(caption[:25] in saved for caption in study.captions["caption"])


def test_paragraphs_unavailable_study_raises_not_tested(monkeypatch):
    def raise_unavailable(name):
        raise UnavailableError("It is offline.")

    monkeypatch.setattr(analysis, "load_study", raise_unavailable)
    with pytest.raises(NotTestedError, match="It is offline"):
        analysis.analyse_paragraphs(["bleu1"])
