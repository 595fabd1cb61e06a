import gc
import weakref
from dataclasses import replace

import pytest

from capaudit.analyses.analysis import list_analyses
from capaudit.evaluation.pairings import Pairings
from support.simulated_studies import QUICK, run_audit, simulate_arena


def run_analyses(audit):
    for analysis in list_analyses():
        if not analysis.get_skip_reason(audit):
            analysis(audit)


@pytest.mark.slow
def test_audit_builds_pairings_once_per_vote_table(monkeypatch):
    instances = []
    initialize = Pairings.__init__

    def record_instance(self, *args):
        instances.append(self)
        initialize(self, *args)

    monkeypatch.setattr(Pairings, "__init__", record_instance)
    audit = run_audit(*simulate_arena(images=30))
    run_analyses(audit)
    expected = (
        audit.outcomes.get_pairings(),
        audit.human_outcomes.get_pairings(),
        audit.human_ranking.pairings,
    )
    assert sorted(map(id, instances)) == sorted(map(id, expected))


@pytest.mark.slow
def test_audit_deletion_frees_outcomes():
    audit = run_audit(*simulate_arena(images=30))
    run_analyses(audit)
    reference = weakref.ref(audit.outcomes)
    del audit
    gc.collect()
    assert reference() is None


def test_audit_copy_ignores_cached_results():
    audit = run_audit(*simulate_arena(images=30))
    fitted = audit.agreement["value"]
    assert (
        not replace(audit, protocol=replace(QUICK, ties="exact")).agreement["value"].equals(fitted)
    )
