"""Train convolutional and binarised networks on handwritten digits.

    python examples/mnist.py path/to/mnist.npz [--only cnn|separable|bnn] [--events N]

The file holds `x_train` and `x_test`, images of 28 by 28 pixels, and the labels `y_train` and
`y_test`. The test images are used once, for the results that are printed.
"""

import argparse
import time

import numpy as np

import mvakit


def convolutional(x, y, x_test, y_test, name="cnn", **options):
    cnn = mvakit.CNNClassifier(max_iter=5, learning_rate_init=0.005, early_stopping=False)
    report(name, cnn.set_params(**options), x, y, x_test, y_test)
    print(f"  {cnn.n_multiplications_:,} multiplications for an image")
    for row in cnn.nearest_boundary(x_test, 3):
        second, first = np.argsort(cnn.predict_proba(x_test[[row]])[0])[-2:]
        print(f"  test image {row} could be a {first} or a {second}; it is a {y_test[row]}")


def separable(*arrays):
    convolutional(*arrays, name="separable cnn", separable=True, learning_rate_init=0.01)


def binarised(x, y, x_test, y_test):
    bnn = mvakit.BinarizedClassifier((512, 512), max_iter=10, early_stopping=False)
    for name, flip_rate in ("bnn", 0.0), ("bnn trained with flips", 0.1):
        report(name, bnn.set_params(flip_rate=flip_rate), x, y, x_test, y_test)
        for rate, row in bnn.bit_flip_curve(x_test, y_test, rates=[0.01, 0.03, 0.1]).iterrows():
            print(f"  {rate:.0%} of the weights flipped: test error {1 - row['accuracy']:.2%}")


def report(name, network, x, y, x_test, y_test):
    start = time.perf_counter()
    network.fit(x, y)
    trained = time.perf_counter()
    error = np.mean(network.predict(x_test) != y_test)
    rate = len(x_test) / (time.perf_counter() - trained)
    print(f"{name}: test error {error:.2%} after {trained - start:.0f} s; {rate:,.0f} images/s")


def main():
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("path", help="mnist.npz")
    parser.add_argument("--only", choices=["cnn", "separable", "bnn"])
    parser.add_argument("--events", type=int, help="use only this many images of each set")
    options = parser.parse_args()
    with np.load(options.path) as file:
        names = ("x_train", "y_train", "x_test", "y_test")
        arrays = [file[name][: options.events] for name in names]
    for name, example in (("cnn", convolutional), ("separable", separable), ("bnn", binarised)):
        if options.only in (None, name):
            example(*arrays)


if __name__ == "__main__":
    main()
