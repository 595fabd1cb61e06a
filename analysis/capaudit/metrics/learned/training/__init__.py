"""Training of the networks and the calibrator of `facts`."""
