"""Chain CRFs beside python-crfsuite, and hidden Markov models beside hmmlearn, from Python lists."""

import argparse
import gzip
import logging
import multiprocessing
import statistics
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
from report import finish, goal, row, table

from msrf_sequence import HMM, ChainCRF

GOAL = 2
MOST_MEMORY = 2e9
HELD_OUT = 5  # every fifth sequence
EM_ITERATIONS = 10

# States; symbols or, if negative, the Gaussian's dimensions; sequences; their mean length; and whether
# each is a list, and not an array.
MARKOV_MODELS: list[tuple[Any, ...]] = [
    (2, 4, 200, 500),
    (4, 20, 10_000, 12),
    (8, 50, 200, 500),
    (32, 1000, 100, 500),
    (100, 200, 20, 500),
    (3, 6, 1, 1_000_000),
    (10, 30, 1, 1_000_000),
    (3, -1, 1, 1_000_000),
    (5, -3, 200, 500),
    (16, -13, 100, 300),
    (4, 6, 200, 500, True),
    (8, 1000, 200, 500, True),
    (3, -2, 200, 500, True),
]

Corpus = tuple[list[list[dict[str, Any]]], list[list[str]]]


def letters(data: Path) -> Corpus:
    words: dict[str, list[list[str]]] = {}
    with gzip.open(data / "sequences/ocr-train.txt.gz", "rt") as lines:
        for line in map(str.split, lines):
            words.setdefault(line[1], []).append(line)
    X = [
        [{"bias": 1.0} | {pixel.split(":")[0]: 1.0 for pixel in line[2:]} for line in word]
        for word in words.values()
    ]
    return X, [[line[0] for line in word] for word in words.values()]


def chunks(data: Path) -> Corpus:
    """Features after Sha and Pereira (2003): words, tags and their n-grams, in a window of five."""
    text = gzip.decompress((data / "sequences/conll2000-train.txt.gz").read_bytes()).decode()
    sentences = [list(map(str.split, block.splitlines())) for block in text.strip().split("\n\n")]
    longest = {"word": 2, "tag": 3}
    windows = [
        (f"{name}{start}+{size}", column, start, size)
        for column, name in enumerate(longest)
        for size in range(1, longest[name] + 1)
        for start in range(-2, 4 - size)
        if name == "tag" or size == 1 or start in (-1, 0)
    ]

    def described(sentence: list[list[str]]) -> list[dict[str, Any]]:
        columns = [["^", "^", *column, "$", "$"] for column in zip(*sentence)]
        return [
            {"bias": 1.0}
            | {key: "|".join(columns[column][at + start :][:size]) for key, column, start, size in windows}
            for at in range(2, len(sentence) + 2)
        ]

    return list(map(described, sentences)), [[line[2] for line in sentence] for sentence in sentences]


def timed(call: Callable[[], Any], seconds: float = 0.5) -> tuple[float, Any]:
    """The median of the calls that fit in so many seconds, after a first one."""
    answer = call()
    times: list[float] = []
    while sum(times) < seconds:
        began = time.perf_counter()
        call()
        times.append(time.perf_counter() - began)
    return statistics.median(times), answer


def train_ours(X: Any, y: Any) -> Callable[[Any], Any]:
    return ChainCRF().fit(X, y).predict


def train_crfsuite(X: Any, y: Any) -> Callable[[Any], Any]:
    import pycrfsuite

    trainer = pycrfsuite.Trainer(verbose=False)
    for sequence, labels in zip(X, y):
        trainer.append(sequence, labels)
    tagger = pycrfsuite.Tagger()
    with tempfile.TemporaryDirectory() as folder:
        trainer.train(f"{folder}/model")
        tagger.open(f"{folder}/model")
    return lambda sequences: list(map(tagger.tag, sequences))


def tagged(train: Any, corpus: Callable[[Path], Corpus], data: Path) -> tuple[float, float, float, float]:
    """Seconds to train and to tag, the share that is right, and the process's peak memory."""
    X, y = corpus(data)
    train(X[:30], y[:30])(X[:30])  # which loads the kernels
    kept = [number for number in range(len(X)) if number % HELD_OUT]
    began = time.perf_counter()
    tag = train([X[number] for number in kept], [y[number] for number in kept])
    training = time.perf_counter() - began
    tagging, found = timed(lambda: tag(X[::HELD_OUT]))
    right = np.mean(np.concatenate(found) == np.concatenate(y[::HELD_OUT]))
    peak = int(Path("/proc/self/status").read_text().partition("VmHWM:")[2].split()[0]) * 1024
    return training, tagging, right, peak


def compare_crfs(data: Path) -> None:
    table("Corpus", "Training: ours; crfsuite", "Tagging", "Right", "Peak memory")
    for corpus in letters, chunks:
        with multiprocessing.get_context("spawn").Pool(1, maxtasksperchild=1) as pool:
            ours = pool.apply(tagged, (train_ours, corpus, data))
            peer = pool.apply(tagged, (train_crfsuite, corpus, data))
        cells = [f"{a:.3g} s; {b:.3g} s; {b / a:.1f}x" for a, b in zip(ours[:2], peer[:2])]
        cells += [f"{ours[2]:.2%}; {peer[2]:.2%}", f"{ours[3] / 1e9:.2f} GB; {peer[3] / 1e9:.2f} GB"]
        name = corpus.__name__
        row(name, *cells)
        goal(f"{GOAL}x on {name}", min(peer[0] / ours[0], peer[1] / ours[1]) >= GOAL)
        goal(f"the accuracy on {name}", ours[2] >= peer[2])
        goal(f"the memory on {name}", ours[3] < MOST_MEMORY)


def markov_row(states: int, size: int, count: int, length: int, as_lists: bool = False) -> None:
    """Both start from the true parameters, so that their answers can be compared."""
    from hmmlearn import hmm

    rng = np.random.default_rng(states)
    start = rng.dirichlet(np.ones(states))
    transitions = (np.eye(states) + rng.dirichlet(np.ones(states), states)) / 2
    if size > 0:
        given = {"emissions": rng.dirichlet(np.ones(size), states)}
    else:
        given = {
            "means": rng.normal(size=(states, -size)),
            "covariances": rng.uniform(0.5, 1, (states, -size)),
        }

    def ours() -> HMM:
        return HMM.from_parameters(
            start, transitions, **given, iterations=EM_ITERATIONS, tolerance=0, prior=0
        )

    def theirs() -> Any:
        settings = {"n_iter": EM_ITERATIONS, "tol": -np.inf, "init_params": "", "implementation": "scaling"}
        if size > 0:
            model = hmm.CategoricalHMM(states, n_features=size, **settings)
            model.emissionprob_ = given["emissions"]
        else:
            model = hmm.GaussianHMM(states, covars_prior=0, **settings)
            model.means_ = given["means"]
            model.covars_ = given["covariances"]
        model.startprob_ = start
        model.transmat_ = transitions
        return model

    lengths = [length] if count == 1 else rng.integers(length // 2, 3 * length // 2 + 1, count).tolist()
    X = np.split(ours().sample(sum(lengths), rng)[0], np.cumsum(lengths)[:-1])

    if as_lists:
        X = [sequence.tolist() for sequence in X]

    def joined() -> tuple[np.ndarray, list[int]]:
        steps = np.concatenate(X)
        return steps.reshape(len(steps), -1), list(map(len, X))

    model = ours()
    peer = theirs()
    jobs = [
        (
            lambda: ours().fit(X),
            lambda: theirs().fit(*joined()),
            lambda fitted: fitted.transitions_,
            lambda fitted: fitted.transmat_,
        ),
        (lambda: model.predict_proba(X), lambda: peer.predict_proba(*joined()), np.concatenate, np.asarray),
        (lambda: model.predict(X), lambda: peer.predict(*joined()), np.concatenate, np.asarray),
    ]
    cells = []
    met = True
    for our_call, their_call, our_array, their_array in jobs:
        our_time, our_answer = timed(our_call)
        their_time, their_answer = timed(their_call)
        # Paths of equal probability may differ in a few steps.
        agree = np.isclose(our_array(our_answer), their_array(their_answer), atol=1e-6).mean() > 0.99
        verdict = f"{their_time / our_time:.1f}x" if agree else "DISAGREE"
        cells.append(f"{1e3 * our_time:,.1f} ms; {verdict}")
        met &= bool(agree) and their_time / our_time >= GOAL
    emits = f"{size:,} symbols" if size > 0 else f"Gaussian, D = {-size}"
    data = f"{count:,} x {length:,}{', lists' if as_lists else ''}"
    row(states, emits, data, *cells)
    goal(f"{states} states, {emits}, {data}", met)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, help="the folder with sequences/; without it, no CRFs")
    parser.add_argument("--only-crfs", action="store_true")
    arguments = parser.parse_args()
    logging.getLogger("hmmlearn").setLevel(logging.ERROR)
    if arguments.data:
        compare_crfs(arguments.data)
    if not arguments.only_crfs:
        table("States", "Emissions", "Sequences x steps", "EM: ours; beside hmmlearn", "Smoothing", "Viterbi")
        for model in MARKOV_MODELS:
            markov_row(*model)


if __name__ == "__main__":
    main()
    finish()
