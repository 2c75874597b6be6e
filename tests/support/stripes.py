"""A small data set in the files of Fashion-MNIST."""

import gzip
import struct

import numpy as np


def idx(array):
    header = struct.pack(f">{array.ndim + 1}I", 0x800 + array.ndim, *array.shape)
    return gzip.compress(header + array.astype(np.uint8).tobytes(), 1)


def write_stripes(folder):
    generator = np.random.default_rng(0)
    for name, count in (("train", 400), ("t10k", 150)):
        labels, images = np.arange(count) % 10, generator.integers(0, 60, (count, 28, 28))
        images[np.arange(count), 4 + 2 * labels] = 255
        (folder / f"{name}-images-idx3-ubyte.gz").write_bytes(idx(images))
        (folder / f"{name}-labels-idx1-ubyte.gz").write_bytes(idx(labels))
