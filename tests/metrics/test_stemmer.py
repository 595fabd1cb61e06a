import shutil
import subprocess
from pathlib import Path
from random import Random

import pytest
from pycocoevalcap.meteor import meteor

from capaudit.metrics.classic.meteor.resources import read_jar_lines
from capaudit.metrics.stemmer import stem_word

FRAGMENTS = (
    "a e i o u y ' s ss sses ied ies ed eed ly ing at bl iz tt ll l w x b t gener commun arsen "
    "ational tional li ogi ion ative ement ness ful ic é 7 inning sky"
)


@pytest.mark.parametrize(
    ("word", "expected"),
    [("added", "ad"), ("evening", "even"), ("university", "univers"), ("biologist", "biologist")],
)
def test_stem_word_keeps_rules_that_snowball_3_changed(word, expected):
    assert stem_word(word) == expected


@pytest.mark.skipif(not shutil.which("java"), reason="needs Java")
@pytest.mark.slow
def test_stem_word_equals_meteor_jar():
    lemmas = [word for word in read_jar_lines("synonym/english.synsets")[::2] if word.isalpha()]
    inflections = [word + suffix for word in lemmas[::7] for suffix in ("s", "ed", "ing", "ly")]
    random, fragments = Random(0), FRAGMENTS.split()
    nonwords = ["".join(random.choices(fragments, k=random.randint(1, 5))) for _ in range(50_000)]
    # A word of apostrophes has an empty stem, which the jar's output would not show.
    words = [word for word in lemmas + inflections + nonwords if word.strip("'s")]
    jar = Path(meteor.__file__).parent / meteor.METEOR_JAR
    command = ["java", "-Dfile.encoding=UTF-8", "-cp", str(jar), "Stemmer", "en"]

    output = subprocess.check_output(command, input="\n".join(words), encoding="utf-8")

    assert [stem_word(word) for word in words] == output.split()
