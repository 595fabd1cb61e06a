"""Kernels give the same results interpreted, compiled, and after their cache is damaged."""

import os
import subprocess
import sys

import numpy as np
import pytest

from capaudit.metrics import compiled, workload
from capaudit.metrics.classic import FAMILIES
from capaudit.metrics.classic.overlap import score_tokenized
from capaudit.metrics.ptb import tokenize
from capaudit.studies.coco_sentences import load_coco_sentences

HASH = """
from capaudit.metrics.classic.encoding import hash_words
print(hash_words(["a", "dog"]))
"""
SMALL_JOB = """
import sys
from capaudit.metrics.classic.overlap import score_tokenized
score_tokenized(["a dog", "a cat"], [["dogs"], ["a cat"]], ["bleu4", "rouge-l", "cider"])
print("numba" in sys.modules)
"""


def run_python(code, **env):
    command = [sys.executable, "-c", code]
    return subprocess.check_output(command, env=os.environ | env, text=True)


@pytest.mark.slow
def test_kernels_interpreted_equal_compiled(monkeypatch):
    images = [tokenize(texts) for texts in list(load_coco_sentences().values())[:30]]
    captions, references = [texts[0] for texts in images], [texts[1:] for texts in images]
    # Positions above 255 would overflow the 8-bit fields of a match.
    captions.append(" ".join(captions[20:]))
    references.append([" ".join(texts[0] for texts in references)])
    monkeypatch.setattr(compiled, "_INTERPRETED_SECONDS", np.inf)
    results = []
    for limit in (np.inf, -1):
        monkeypatch.setattr(workload, "SMALL_JOB", limit)
        results.append(score_tokenized(captions, references, FAMILIES))
    for name in FAMILIES:
        np.testing.assert_array_equal(results[0][name].values, results[1][name].values, name)


def test_small_job_does_not_import_numba():
    assert run_python(SMALL_JOB) == "False\n"


@pytest.mark.parametrize("suffix", ["nbi", "nbc"])
@pytest.mark.slow
def test_kernel_corrupt_cache_is_rebuilt(tmp_path, suffix):
    expected = run_python(HASH, NUMBA_CACHE_DIR=str(tmp_path))
    [file] = tmp_path.rglob(f"*.{suffix}")
    file.write_bytes(b"" if suffix == "nbi" else file.read_bytes()[:200])
    assert run_python(HASH, NUMBA_CACHE_DIR=str(tmp_path)) == expected
    assert "data loaded" in run_python(HASH, NUMBA_CACHE_DIR=str(tmp_path), NUMBA_DEBUG_CACHE="1")
