"""Train `facts` again: python -m capaudit.pipeline.fit_facts [--calibrator-only]."""

import json

import click
import numpy as np

from capaudit.filesystem import write_atomically
from capaudit.metrics.learned.calibration import CALIBRATOR_FILE
from capaudit.metrics.learned.networks import WEIGHTS_FILE
from capaudit.metrics.learned.training.calibrator import fit_calibrator
from capaudit.metrics.learned.training.networks import fit_networks


@click.command()
@click.option("--calibrator-only", is_flag=True, help="Keep the networks, which need PyTorch.")
def fit_facts(calibrator_only: bool) -> None:
    """Train the networks of `facts` on COCO's captions, then its calibrator on half of FactVC."""
    if not calibrator_only:
        weights = {
            name: array.astype(np.float16) if array.dtype.kind == "f" else array
            for name, array in fit_networks().items()
        }
        with write_atomically(WEIGHTS_FILE) as temporary_path:
            np.savez_compressed(temporary_path, **weights)
    calibrator = fit_calibrator()
    with write_atomically(CALIBRATOR_FILE) as temporary_path:
        temporary_path.write_text(json.dumps(calibrator, indent=1) + "\n", encoding="utf-8")


if __name__ == "__main__":
    fit_facts()
