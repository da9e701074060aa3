"""Fitting in float32: `ms.Perceptron` against scikit-learn's, on the same rows and epochs.

    python -m bench.perceptron [--rows 100000] [--epochs 5] [--rounds 5]

Each side's time is all of `fit` on one thread, checks of the input included and compiling left
out. Some labels are random, so that neither side stops early. Both run with the rows shuffled, as
scikit-learn does by default, and in order. The exit status is 1 if a floor is missed, or if macsim
stops early or learns clearly less.
"""

import argparse
import sys
from functools import partial

import numpy as np
from sklearn.linear_model import Perceptron
from threadpoolctl import threadpool_limits

import macsim as ms
from macsim.timing import compare

# Features, classes, floor and goal.
CASES = ((64, 2, 1.5, 3), (784, 10, 2, 5))
NOISE = 0.02


def examples(rows: int, features: int, classes: int) -> tuple[np.ndarray, np.ndarray]:
    rng = np.random.default_rng(0)
    x = rng.standard_normal((rows, features), np.float32)
    y = (x @ rng.standard_normal((features, classes), np.float32)).argmax(axis=1)
    return x, np.where(rng.random(rows) < NOISE, rng.integers(classes, size=rows), y)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    for name, default in (("rows", 100_000), ("epochs", 5), ("rounds", 5)):
        parser.add_argument(f"--{name}", type=int, default=default)
    options, failed = parser.parse_args(), False
    for features, classes, floor, goal in CASES:
        x, y = examples(options.rows, features, classes)
        for shuffle in (True, False):
            sides = {
                "macsim": ms.Perceptron(1.0, options.epochs, shuffle=shuffle),
                "scikit-learn": Perceptron(max_iter=options.epochs, tol=None, shuffle=shuffle),
            }
            with threadpool_limits(1):
                fits = {name: partial(side.fit, x, y) for name, side in sides.items()}
                timings = compare(fits, options.rounds)
            ratio = timings["scikit-learn"].best / timings["macsim"].best
            accuracy = {name: side.score(x, y) for name, side in sides.items()}
            fair = sides["macsim"].n_iter_ == sides["scikit-learn"].n_iter_
            fair &= accuracy["macsim"] > accuracy["scikit-learn"] - 0.05
            failed |= ratio < floor or not fair
            print(
                f"{classes} classes, {features} features, {'shuffled' if shuffle else 'in order'}: "
                f"{ratio:.1f}x (floor {floor}x, goal {goal}x){'' if fair else ', NOT COMPARABLE'}"
            )
            for name, timing in timings.items():
                rate = options.rows * options.epochs / timing.best / 1e6
                print(f"  {name:12} {rate:7.2f} million rows/s, accuracy {accuracy[name]:.1%}")
    return int(failed)


if __name__ == "__main__":
    sys.exit(main())
