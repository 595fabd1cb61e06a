"""Benchmark the arena, on simulated votes.

load: a server crash among 50 voters, and response time by stored vote count, on loopback.
samplers: the samplers on independent votes without ties, drawn from CapArena's published win
    rates, which are taken as exact.
tuning: the power and floor of the `doubt` sampler, on synthetic arenas.
"""

import sys
import time
from collections import Counter
from contextlib import ExitStack, closing
from pathlib import Path
from statistics import median
from urllib.request import ProxyHandler, build_opener

sys.path.append(str(Path(__file__).parents[1] / "tests"))

import numpy as np
from timing import run_jobs, scale_count

from capaudit.arena.database import open_database
from capaudit.arena.export import read_votes
from capaudit.evaluation.protocol import Protocol
from capaudit.report.numbers import HUNDREDTHS
from capaudit.simulation.samplers import compare_samplers
from capaudit.simulation.voting import simulate_ranking_errors
from capaudit.stats.sampling import SAMPLERS, Sampler, compute_inversion_gain
from capaudit.studies.published import read_published_table
from support.arena_server import (
    ArenaServer,
    VoterClient,
    cast_votes_across_crash,
    list_stored_votes,
    make_ballot,
)
from support.arena_study import cast_votes, make_caption_rows, open_study

MODELS = [f"model-{index}" for index in range(15)]
IMAGE_COUNT = 1000
VOTER_COUNT = 50
VOTES_PER_VOTER = 40
STORED_VOTE_COUNTS = (1_000, 100_000)
TIMED_VOTE_COUNT = 300

SAMPLER_RUN_COUNT = 1000

POWERS = (0.5, 0.75, 1, 1.5)
FLOORS = (0.05, 0.1, 0.2, 0.4)
ARENA_COUNT = 60
RUN_COUNT = 20
VOTES_PER_MODEL = (4, 8, 16, 32, 64, 128, 256, 512)
SCORED_CHECKPOINT_COUNT = 4


def create_voted_study(directory, votes):
    """Cast `votes` votes one by one, as the site does. Return the first voter's token."""
    directory.mkdir()
    db, voting = open_study(
        directory, make_caption_rows(MODELS, range(IMAGE_COUNT)), "uniform", 0.1
    )
    with closing(db):
        voters = [voting.add_voter() for _ in range(VOTER_COUNT)]
        for voter, _ in voters:
            cast_votes(voting, voter, votes // VOTER_COUNT, choose_randomly)
    return voters[0][1]


def choose_randomly(battle):
    return "left" if int(battle.id, 16) % 2 else "right"


def time_call(function, *arguments):
    start = time.perf_counter()
    result = function(*arguments)
    return time.perf_counter() - start, result


def measure_speed(root, vote_counts):
    """Alternate between the two servers, so that other load on the machine affects both."""
    tokens = {votes: create_voted_study(root / str(votes), votes) for votes in vote_counts}
    with ExitStack() as stack:
        servers = [stack.enter_context(ArenaServer(root / str(votes))) for votes in vote_counts]
        voters = [VoterClient(server.voter_link) for server in servers]
        for voter, token in zip(voters, tokens.values(), strict=True):
            voter.headers["Cookie"] = f"voter={token}"
        states, times = [voter.post("next", {}) for voter in voters], [[], []]
        for _ in range(TIMED_VOTE_COUNT):
            for index, voter in enumerate(voters):
                elapsed, states[index] = time_call(
                    voter.post, "vote", make_ballot(states[index], "tie")
                )
                times[index].append(elapsed)
        opener = build_opener(ProxyHandler({}))
        pages = [time_call(opener.open, server.organiser_link)[0] for server in servers]
    for votes, elapsed, page in zip(vote_counts, times, pages, strict=True):
        yield f"Vote and next battle at {votes:,} votes, median", f"{1000 * median(elapsed):.1f} ms"
        yield f"Organiser's page at {votes:,} votes", f"{page:.1f} s"
    yield "Next battle, ratio of the two", f"{median(times[1]) / median(times[0]):.2f}"


def measure_crash(root):
    create_voted_study(root / "crowd", 0)
    with ArenaServer(root / "crowd") as server:
        acknowledged, interrupted = cast_votes_across_crash(server, VOTER_COUNT, VOTES_PER_VOTER)
    with closing(open_database(root / "crowd" / "arena.db")) as db:
        stored, expected = Counter(list_stored_votes(read_votes(db))), Counter(acknowledged)
    yield f"Votes acknowledged to {VOTER_COUNT} voters, across a kill -9", f"{expected.total():,}"
    yield "Voters interrupted by the kill", interrupted
    yield "Acknowledged votes lost", (expected - stored).total()
    yield "Votes stored twice, or never acknowledged", (stored - expected).total()


def measure_load(root, scale):
    yield f"{len(MODELS)} models, {IMAGE_COUNT:,} images, simulated votes", "Result"
    yield from measure_crash(root)
    yield from measure_speed(root, [scale_count(count, scale) for count in STORED_VOTE_COUNTS])


def simulate_win_rates(random):
    """Return the win rates of 5 to 20 models, with pairs that deviate from Bradley-Terry."""
    model_count = random.integers(5, 21)
    strengths = random.normal(0, random.uniform(0.3, 1.2), model_count)
    deviation = np.triu(random.normal(0, random.uniform(0, 0.25), (model_count, model_count)), 1)
    return 1 / (1 + np.exp(strengths[None, :] - strengths[:, None] + deviation - deviation.T))


def compute_mean_errors(sampler, arenas):
    errors = []
    for seed, rates in enumerate(arenas):
        vote_counts = [len(rates) * vote_count for vote_count in VOTES_PER_MODEL]
        weighted_errors, _ = simulate_ranking_errors(
            rates, sampler, vote_counts, RUN_COUNT, prior=Protocol().prior, seed=seed
        )
        errors.append(weighted_errors)
    return np.mean(errors, axis=(0, 1))[-SCORED_CHECKPOINT_COUNT:]


def tune_sampler(_directory, scale):
    """Yield the squared ranking error of each setting relative to uniform sampling.

    The error falls with the root of the vote count, so this is about the share of votes needed.
    """
    yield "Power (simulated votes)", *(f"Floor {floor}" for floor in FLOORS)
    random = np.random.default_rng(0)
    arenas = [simulate_win_rates(random) for _ in range(scale_count(ARENA_COUNT, scale))]
    uniform_errors = compute_mean_errors(SAMPLERS["uniform"], arenas)
    for power in POWERS:
        errors = [
            compute_mean_errors(Sampler(compute_inversion_gain, power, floor), arenas)
            for floor in FLOORS
        ]
        yield power, *(f"{np.mean(error / uniform_errors) ** 2:.2f}" for error in errors)


def compare_published_samplers(_directory, scale):
    """Yield the votes that each sampler needs, as a share of uniform's, by rating method."""
    win_rates = read_published_table("fig3_win_rates").set_index("model")
    run_count = scale_count(SAMPLER_RUN_COUNT, scale, minimum=10)
    shares = compare_samplers(win_rates, run_count, Protocol())
    yield "Sampler (simulated votes)", "Ratings", "Share of uniform's votes, with 95% interval"
    for _, row in shares.iterrows():
        yield row["sampler"], row["ratings"], HUNDREDTHS.format_estimate(row)


if __name__ == "__main__":
    jobs = {"load": measure_load, "samplers": compare_published_samplers, "tuning": tune_sampler}
    run_jobs(jobs, __doc__)
