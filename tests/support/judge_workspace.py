"""A working directory with images and battles, in which tests run the judge's commands."""

import json
import sys
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd
from click.testing import CliRunner
from PIL import Image

from capaudit.cli import main
from capaudit.judge.auto.testset import OFFICIAL_BASELINES
from support.judge_server import JudgeServer

PRICES = ("--price-in", 1000, "--price-out", 2000)
LOG = Path("log.jsonl")


def write_json(name, document):
    Path(name).write_text(json.dumps(document))


def read_json(name):
    return json.loads(Path(name).read_text())


@dataclass
class Workspace:
    """Writes inputs to the current directory, and runs commands against `server`."""

    server: JudgeServer

    def write_image(self, name, seed, size=(32, 24)):
        cells = np.random.default_rng(seed).integers(0, 256, (6, 8, 3), dtype=np.uint8)
        Path("my images").mkdir(exist_ok=True)
        Image.fromarray(cells).resize(size).save(Path("my images", name))

    def write_battles(self, count, **columns):
        """Write `count` battles that side A wins, unless `columns` override them."""
        for index in range(count):
            self.write_image(f"{index:03}.png", index)
        defaults = {
            "image": [f"{index:03}" for index in range(count)],
            "model_a": "strong",
            "model_b": "weak",
            "caption_a": [f"a good kite {index}" for index in range(count)],
            "caption_b": [f"a poor kite {index}" for index in range(count)],
        }
        table = pd.DataFrame(defaults | columns)
        table.to_csv("battles.csv", index=False)
        return table

    def write_contest(self, count, short_keys=False):
        """Write a test set and a submission that scores 0, 100 and 100 against its baselines."""
        entries = {}
        for index in range(count):
            self.write_image(f"{index}.png", index, (8, 6))
            short_name, baseline = list(OFFICIAL_BASELINES.items())[index % 3]
            caption = "good too" if short_name == "gpt" else "poor"
            captions = {"human": "a kite", short_name if short_keys else baseline: caption}
            entries[f"{index}.png"] = {"ref_model": baseline, "captions": captions}
        write_json("set.json", entries)
        write_json("mine.json", dict.fromkeys(entries, "a  good kite"))

    def build_options(self, *options):
        server = ["--base-url", self.server.url, "--model", "stub", "--images", "my images"]
        return [*server, "--log", str(LOG), "--swap-share", "0", *map(str, options)]

    def build_arguments(self, *options):
        return ["judge", "battles.csv", "--out", "out.csv", *self.build_options(*options)]

    def build_command(self, *options):
        return [sys.executable, "-m", "capaudit", *self.build_arguments(*options)]

    def run_cli(self, *arguments, exit_code=0):
        result = CliRunner().invoke(main, list(map(str, arguments)), catch_exceptions=False)
        assert result.exit_code == exit_code, result.output
        return result

    def run_judge(self, *options, exit_code=0):
        return self.run_cli(*self.build_arguments(*options), exit_code=exit_code)

    def run_judge_json(self, *options, exit_code=0):
        return json.loads(self.run_judge("--json", *options, exit_code=exit_code).stdout)

    def run_select(self, *options, exit_code=0):
        """Run `auto select`. Return its JSON or, on failure, its error output."""
        arguments = ["auto", "select", "my images", "--out", "set.json", "--json", *options]
        result = self.run_cli(*arguments, exit_code=exit_code)
        return result.stderr if exit_code else json.loads(result.stdout)

    def run_contest(self, *options, exit_code=0):
        """Run `auto run`. Return its JSON or, without any, its error output."""
        arguments = ["auto", "run", "mine.json", "--test-set", "set.json", "--out", "run.json"]
        arguments += self.build_options("--json", *options)
        result = self.run_cli(*arguments, exit_code=exit_code)
        return json.loads(result.stdout) if result.stdout else result.stderr

    def read_verdicts(self):
        return pd.read_csv("out.csv", dtype=str, keep_default_na=False)
