"""The public functions of the notebooks that are not about one study."""

from capaudit.analyses.general.across import analyse_across
from capaudit.analyses.general.auto import analyse_auto
from capaudit.analyses.general.calibration import SCENARIOS, analyse_calibration
from capaudit.analyses.general.paragraphs import analyse_paragraphs
from capaudit.analyses.general.probes import analyse_probes
from capaudit.analyses.general.training import analyse_training
from capaudit.evaluation.favouritism import estimate_favouritism
from capaudit.evaluation.outcomes import build_outcome_matrix
from capaudit.evaluation.protocol import Protocol
from capaudit.paper.claim_tables import format_claim_details, format_claim_list, read_claims
from capaudit.plots.expected import plot_expected_win_rates
from capaudit.probes.captioner import FEATURES, create_task, train_captioner
from capaudit.probes.captions import load_coco_captions
from capaudit.probes.estimation import score_rows, select_metrics
from capaudit.probes.pairs import build_minimal_pairs, estimate_pair_effects
from capaudit.report.stored import ResultStore
from capaudit.studies.registry import load_study

__all__ = [
    "FEATURES",
    "SCENARIOS",
    "Protocol",
    "ResultStore",
    "analyse_across",
    "analyse_auto",
    "analyse_calibration",
    "analyse_paragraphs",
    "analyse_probes",
    "analyse_training",
    "build_minimal_pairs",
    "build_outcome_matrix",
    "create_task",
    "estimate_favouritism",
    "estimate_pair_effects",
    "format_claim_details",
    "format_claim_list",
    "load_coco_captions",
    "load_study",
    "plot_expected_win_rates",
    "read_claims",
    "score_rows",
    "select_metrics",
    "train_captioner",
]
