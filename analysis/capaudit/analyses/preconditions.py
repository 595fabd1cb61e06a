"""What analyses require of a study. Each check returns the reason to skip, or an empty string."""

from capaudit.evaluation.audit import AuditContext
from capaudit.evaluation.pairings import is_between_models
from capaudit.report.notes import describe_status


def check_votes(audit: AuditContext) -> str:
    return "there are no votes on pairs of captions" if audit.study.battles.empty else ""


def check_models(audit: AuditContext) -> str:
    has_models = is_between_models(audit.study.battles).any()
    return check_votes(audit) or ("" if has_models else "no vote is between two named models")


def check_ranking(audit: AuditContext) -> str:
    return check_models(audit) or describe_status(audit.human_ranking.pairings.problem)


def check_texts(audit: AuditContext) -> str:
    has_texts = audit.study.captions["caption"].notna().any()
    return "" if has_texts else "the captions' texts are not given"


def check_ratings(audit: AuditContext) -> str:
    return "there are no ratings of single captions" if audit.study.ratings.empty else ""


def check_scores(audit: AuditContext) -> str:
    return "no metric has scored the captions" if audit.scores.empty else ""


def check_raters(audit: AuditContext) -> str:
    has_raters = not (audit.scores.empty and audit.study.verdicts.empty)
    reason = "" if has_raters else "no metric or judge has a verdict on the battles"
    return check_votes(audit) or reason
