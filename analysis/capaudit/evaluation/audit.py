"""The inputs of every analysis of a study, and the owner of their caches."""

from dataclasses import dataclass, field, replace
from functools import cached_property

import pandas as pd

from capaudit.evaluation.caching import CacheOwner
from capaudit.evaluation.outcomes import OutcomeMatrix, build_outcome_matrix
from capaudit.evaluation.protocol import Protocol
from capaudit.evaluation.ranking import HumanRanking
from capaudit.evaluation.raters import LABELS
from capaudit.evaluation.ratings import RatingMatrix, build_rating_matrix
from capaudit.evaluation.study_scores import SEEN, StudyScores
from capaudit.study import Study, empty_table


@dataclass(frozen=True, eq=False, repr=False)
class AuditContext(CacheOwner):
    """A study, its computed scores and a protocol. Each derived table is prepared once.

    This is the base of the public `Audit`, which adds the analyses' results.
    """

    study: Study
    protocol: Protocol
    computed: StudyScores = field(default_factory=StudyScores)

    @cached_property
    def scores(self) -> pd.DataFrame:
        """`caption_id, rater, score`: the computed scores, then the study's."""
        tables = [table for table in (self.computed.table, self.study.scores) if len(table)]
        return pd.concat(tables or [self.study.scores], ignore_index=True)

    @cached_property
    def outcomes(self) -> OutcomeMatrix:
        return build_outcome_matrix(self.study, self.computed.table, self.protocol)

    @cached_property
    def ratings(self) -> RatingMatrix:
        return build_rating_matrix(self.study, self.computed.table, self.protocol)

    @cached_property
    def human_outcomes(self) -> OutcomeMatrix:
        """All votes and no rater, so that no gap or leaked reference drops a vote."""
        study = replace(self.study, scores=empty_table("scores"), verdicts=empty_table("verdicts"))
        return build_outcome_matrix(study, None, replace(self.protocol, exclude_humans="none"))

    @cached_property
    def human_ranking(self) -> HumanRanking:
        return HumanRanking(self.study.battles, self.protocol)

    @cached_property
    def labels(self) -> dict[str, str]:
        """The raters' display names. Those in `computed.seen` end in a dagger."""
        computed_labels = {
            name: label + SEEN if name in self.computed.seen else label
            for name, label in self.computed.labels.items()
        }
        return {**LABELS, **self.study.labels, **computed_labels}

    @cached_property
    def supplied_raters(self) -> tuple[str, ...]:
        """The raters that are neither built in nor part of a built-in study."""
        names = [*self.study.scores["rater"].unique(), *self.study.verdicts["rater"].unique()]
        return (*self.computed.own, *(name for name in names if name not in self.study.labels))

    @cached_property
    def user_raters(self) -> tuple[str, ...]:
        """The user's own metrics. A file of verdicts can hold anyone's judges."""
        judges = set(self.study.verdicts["rater"].unique())
        return tuple(name for name in self.supplied_raters if name not in judges)

    @property
    def signature(self) -> str:
        return "|".join(filter(None, (self.protocol.signature, self.computed.signature)))

    def __repr__(self) -> str:
        return f"<Audit of {self.study.title or self.study.name}>"
