"""The voting site that collects human pairwise votes."""
