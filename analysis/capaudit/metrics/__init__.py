"""Caption metrics behind the common interface of `base.Metric`."""
