"""The declaration of an analysis of one study, and the list of all of them."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from importlib import import_module
from pkgutil import iter_modules
from typing import Any

import pandas as pd

from capaudit.errors import NotTestedError
from capaudit.evaluation.audit import AuditContext
from capaudit.evaluation.caching import cache_on_owner
from capaudit.report.result import Result

# Returns the reason to skip an analysis, or an empty string.
Precondition = Callable[[AuditContext], str]
Compute = Callable[[AuditContext], Result]


@dataclass(frozen=True)
class Analysis:
    """Call it with an audit to get its `Result`. `order` is its position in the report."""

    question: str
    order: int
    preconditions: tuple[Precondition, ...]
    compute: Compute

    @property
    def name(self) -> str:
        return self.compute.__module__.rpartition(".")[2]

    def get_skip_reason(self, audit: AuditContext) -> str:
        """Return why `audit` cannot answer the question, or an empty string."""
        return _find_skip_reason(audit, self)

    def check(self, audit: AuditContext) -> None:
        """Raise `NotTestedError` if `audit` cannot answer the question."""
        if reason := self.get_skip_reason(audit):
            raise NotTestedError(f"Not tested on {audit.study.name}: {reason}.")

    def __call__(self, audit: AuditContext) -> Result:
        self.check(audit)
        # A copy has no figures yet, so one caller's changes to a figure do not reach another.
        return replace(_compute_result(audit, self))


def define_analysis(
    question: str, order: int, *preconditions: Precondition
) -> Callable[[Compute], Analysis]:
    """Decorate a module's `analyse`, which `list_analyses` then finds."""
    return lambda compute: Analysis(question, order, preconditions, compute)


def list_analyses() -> list[Analysis]:
    """List the `analyse` of each module in this package, in the report's order."""
    names = [module.name for module in iter_modules(import_module("capaudit.analyses").__path__)]
    modules = [import_module(f"capaudit.analyses.{name}") for name in names]
    analyses = [module.analyse for module in modules if hasattr(module, "analyse")]
    return sorted(analyses, key=lambda analysis: analysis.order)


@cache_on_owner
def build_metadata(audit: AuditContext) -> dict[str, Any]:
    """Build the description of the study that is stored with each result."""
    study = audit.study
    models = pd.concat(
        [study.battles["model_a"], study.battles["model_b"], study.captions["model"]]
    )
    counts = {
        "models": models.nunique() or study.model_scores["model"].nunique(),
        "captions": study.captions["caption"].count(),
        "references": len(study.references),
        "votes": len(study.battles),
        "ratings": len(study.ratings),
    }
    return {
        "title": study.title or study.name,
        "credit": study.credit,
        "counts": {name: int(count) for name, count in counts.items()},
        "notes": list(study.notes),
        "checksums": dict(sorted(study.checksums.items())),
        "left_out": list(audit.computed.left_out),
        "remarks": list(audit.computed.notes),
        "own": list(audit.user_raters),
        "seen": list(audit.computed.seen),
    }


@cache_on_owner
def _find_skip_reason(audit: AuditContext, analysis: Analysis) -> str:
    reasons = (precondition(audit) for precondition in analysis.preconditions)
    return next(filter(None, reasons), "")


@cache_on_owner
def _compute_result(audit: AuditContext, analysis: Analysis) -> Result:
    return replace(
        analysis.compute(audit),
        labels=audit.labels,
        user_raters=audit.user_raters,
        seen_raters=audit.computed.seen,
        signature=audit.signature,
        simulated=audit.study.simulated,
        metadata=build_metadata(audit),
    )
