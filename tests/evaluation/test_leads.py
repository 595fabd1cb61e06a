import pytest

from capaudit.evaluation.leads import LeadStatus, build_group_test, find_lead


@pytest.mark.parametrize(
    ("values", "groups", "few_clusters", "status", "rivals"),
    [
        ([3], ["a"], False, LeadStatus.UNOPPOSED, ()),
        ([3, 3, 1], ["a", "a", "b"], False, LeadStatus.TIED, ("y",)),
        ([3, 2, 1], ["", "", ""], False, LeadStatus.NOT_TESTED, ()),
        ([3, 2, 1], ["a", "ab", "b"], False, LeadStatus.NOT_SIGNIFICANT, ("y",)),
        ([3, 2, 1], ["a", "b", "b"], True, LeadStatus.FEW_CLUSTERS, ()),
        ([3, 2, 1], ["a", "b", "b"], False, LeadStatus.SIGNIFICANT, ()),
    ],
)
def test_find_lead_classifies_first_name(values, groups, few_clusters, status, rivals):
    test = build_group_test(dict(zip("xyz", groups, strict=False)))
    lead = find_lead(dict(zip("xyz", values, strict=False)), test, few_clusters=few_clusters)
    assert (lead.leader, lead.status, lead.rivals) == ("x", status, rivals)
