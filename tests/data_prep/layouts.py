"""Writes small data sets in the layouts that users download. Each returns what it wrote."""

import gzip
import pickle
import struct

import numpy as np
from PIL import Image
from scipy.io import savemat


def samples(count, num_classes, shape=(32, 32, 3), seed=0):
    images = np.random.default_rng(seed).integers(0, 256, (count, *shape), dtype=np.uint8)
    return images, np.arange(count) * num_classes // count


def splits(num_classes, shape=(32, 32, 3), seed=0):
    return {
        "train": samples(2 * num_classes, num_classes, shape, seed),
        "test": samples(num_classes, num_classes, shape, seed + 1),
    }


def write(path, content):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(content.encode() if isinstance(content, str) else content)
    return path


def save(path, pixels, **options):
    path.parent.mkdir(parents=True, exist_ok=True)
    (pixels if isinstance(pixels, Image.Image) else Image.fromarray(pixels)).save(path, **options)
    return path


def planar(images):
    return np.concatenate([images[..., c].reshape(len(images), -1) for c in range(3)], axis=1)


def python2_pickle(rows, key, labels):
    """As cPickle wrote CIFAR: byte strings for all text, and NumPy 1's module names."""

    def text(value):
        return b"T" + struct.pack("<I", len(value)) + value

    def number(value):
        return b"J" + struct.pack("<i", value)

    dtype = b"cnumpy\ndtype\n" + text(b"u1") + b"K\x00K\x01\x87R(K\x03" + text(b"|") + b"NNN"
    dtype += number(-1) * 2 + b"K\x00tb"
    array = b"cnumpy.core.multiarray\n_reconstruct\ncnumpy\nndarray\nK\x00\x85" + text(b"b")
    array += b"\x87R(K\x01" + b"".join(map(number, rows.shape)) + b"\x86" + dtype + b"\x89"
    array += text(rows.tobytes()) + b"tb"
    numbers = b"](" + b"".join(map(number, labels)) + b"e"
    return b"\x80\x02}(" + text(b"data") + array + text(key.encode()) + numbers + b"u."


def _cifar10_batches(data):
    images, labels = (np.split(array, 5) for array in data["train"])
    return {f"data_batch_{i + 1}": (images[i], labels[i]) for i in range(5)} | {
        "test_batch": data["test"]
    }


def cifar10_pickles(root):
    data = splits(10)
    for name, (images, labels) in _cifar10_batches(data).items():
        write(root / "cifar-10-batches-py" / name, python2_pickle(planar(images), "labels", labels))
    return data


def cifar10_binary(root):
    data = splits(10)
    for name, (images, labels) in _cifar10_batches(data).items():
        records = np.column_stack([labels.astype(np.uint8), planar(images)])
        write(root / "cifar-10-batches-bin" / f"{name}.bin", records.tobytes())
    return data


def cifar100_pickles(root):
    data = splits(100)
    for name, (images, labels) in data.items():
        content = python2_pickle(planar(images), "fine_labels", labels)
        write(root / "cifar-100-python" / name, content)
    return data


def cifar100_binary(root):
    data = splits(100)
    for name, (images, labels) in data.items():
        records = np.column_stack([labels // 5, labels, planar(images)]).astype(np.uint8)
        write(root / "cifar-100-binary" / f"{name}.bin", records.tobytes())
    return data


def svhn(root):
    data = splits(10, seed=2)
    root.mkdir(parents=True, exist_ok=True)
    for name, (images, labels) in data.items():
        fields = {"X": np.moveaxis(images, 0, -1), "y": np.where(labels, labels, 10)[:, None]}
        savemat(root / f"{name}_32x32.mat", fields)
    return data


def idx(folder, prefix, images, labels, suffix=""):
    for name, array in (("images-idx3", images), ("labels-idx1", labels.astype(np.uint8))):
        content = struct.pack(f">{array.ndim + 1}I", 0x800 + array.ndim, *array.shape)
        content += array.tobytes()
        write(
            folder / f"{prefix}-{name}-ubyte{suffix}", gzip.compress(content) if suffix else content
        )


def mnist(folder, suffix="", seed=0):
    data = splits(10, (28, 28), seed)
    idx(folder, "train", *data["train"], suffix)
    idx(folder, "t10k", *data["test"], suffix)
    return data


def emnist(folder, kind, suffix=".gz"):
    data = splits(26 if kind == "letters" else 10, (28, 28))
    for name, (images, labels) in data.items():
        first = kind == "letters"
        idx(folder, f"emnist-{kind}-{name}", images.swapaxes(1, 2), labels + first, suffix)
    return data


def imagenet32(root, suffix=""):
    data = splits(20)
    images, labels = (np.split(array, 10) for array in data["train"])
    batches = {f"train/train_data_batch_{i + 1}": (images[i], labels[i]) for i in range(10)}
    for name, (images, labels) in (batches | {"val/val_data": data["test"]}).items():
        fields = {"data": planar(images), "labels": (labels + 1).tolist(), "mean": np.zeros(3072)}
        path = write(root / f"{name}{suffix}", pickle.dumps(fields, protocol=3))
        if suffix:
            np.savez(path, **fields)
    return data


def gtsrb_images(root, train_folder="Final_Training/Images"):
    data = splits(43)
    for i, (image, label) in enumerate(zip(*data["train"], strict=True)):
        save(root / "GTSRB" / train_folder / f"{label:05}" / f"00000_{i:05}.ppm", image)
    rows = ["Filename;Width;Height;ClassId"]
    for i, (image, label) in enumerate(zip(*data["test"], strict=True)):
        save(root / "GTSRB/Final_Test/Images" / f"{i:05}.ppm", image)
        rows.append(f"{i:05}.ppm;32;32;{label}")
    write(root / "GT-final_test.csv", "\r\n".join(rows))
    write(root / "GTSRB/Final_Test/Images/GT-final_test.test.csv", "Filename;Width;Height")
    return data


def gtsrb_pickles(root, data=None):
    data = data or splits(43)
    for name, (images, labels) in data.items():
        write(root / f"{name}.p", pickle.dumps({"features": images, "labels": labels}))
    return data


def class_folders(root, classes, folders=("train", "test")):
    data = splits(len(classes))
    for folder, (images, labels) in zip(folders, data.values(), strict=False):
        for i, (image, label) in enumerate(zip(images, labels, strict=True)):
            save(root / folder / classes[label] / f"{i:03}.png", image)
    return data
