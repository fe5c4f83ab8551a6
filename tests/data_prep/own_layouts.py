"""Writes one labelled set in each layout that a user's own images may have."""

import io
import json
import tarfile
from dataclasses import dataclass

import numpy as np
import openpyxl
import pyarrow as pa
import pyarrow.parquet as pq
import tifffile
from PIL import Image

from tests.data_prep.layouts import write


@dataclass(frozen=True)
class Picture:
    id: str
    split: str
    label: str
    pixels: np.ndarray

    @property
    def png(self):
        stream = io.BytesIO()
        Image.fromarray(self.pixels).save(stream, "PNG")
        return stream.getvalue()


def pictures(classes=("ant", "bee", "cow"), seed=0, **counts):
    """Noise of 8 x 8 pixels. The classes take turns, so each split has them all."""
    random, found = np.random.default_rng(seed), []
    for split, count in (counts or {"train": 9, "test": 6}).items():
        for label in random.permutation(np.resize(classes, count)).tolist():
            pixels = random.integers(0, 256, (8, 8, 3), dtype=np.uint8)
            found.append(Picture(f"im{len(found):03}", split, label, pixels))
    return found


def contents(some, label=lambda picture: picture.label, split=lambda picture: picture.split):
    """What `Prepared.contents` should give."""
    return {
        name: sorted((p.pixels.tobytes(), label(p)) for p in some if split(p) == name)
        for name in set(map(split, some))
    }


def classes_of(some):
    return sorted({picture.label for picture in some})


def by_split(some):
    return {split: [p for p in some if p.split == split] for split in {p.split for p in some}}


def files(root, some, path):
    """`path` is a template of the fields of a picture."""
    for picture in some:
        write(root / path.format(**vars(picture)), picture.png)


def rows(path, some, row, header=None):
    number = {name: index for index, name in enumerate(classes_of(some))}
    lines = [row.format(**vars(p), number=number[p.label]) for p in some]
    return write(path, "".join(f"{line}\n" for line in ([header] if header else []) + lines))


def tar(path, members):
    path.parent.mkdir(parents=True, exist_ok=True)
    with tarfile.open(path, "w:gz" if path.suffix == ".gz" else "w") as archive:
        for name, content in members.items():
            info = tarfile.TarInfo(name)
            info.size = len(content)
            archive.addfile(info, io.BytesIO(content))


def parquet(path, records, **class_names):
    features = {key: {"_type": "ClassLabel", "names": names} for key, names in class_names.items()}
    metadata = {"huggingface": json.dumps({"info": {"features": features}})}
    path.parent.mkdir(parents=True, exist_ok=True)
    table = pa.Table.from_pylist(records).replace_schema_metadata(metadata)
    pq.write_table(table, path, row_group_size=4)


def class_folders(root, some):
    files(root, some, "{split}/{label}/{id}.png")


def one_table(root, some):
    files(root, some, "images/{id}.png")
    rows(root / "all.csv", some, "{label};{id}.png;{split}", "Class;File;Split")


def one_table_over_split_folders(root, some):
    files(root, some, "{split}/{id}.png")
    rows(root / "labels.csv", some, "{id},{label}", "image_id,diagnosis")


def bare_ids(root, some):
    files(root, some, "{split}_images/{id}.png")
    for split, part in by_split(some).items():
        rows(root / f"{split}Labels.csv", part, "{id},{label}", "id,label")
    rows(root / "sample_submission.csv", by_split(some)["test"], "{id},0", "id,label")


def one_hot(root, some):
    files(root, some, "{split}/{id}.png")
    classes = classes_of(some)
    for split, part in by_split(some).items():
        marks = [[f"{p.id}.png", *(str(float(p.label == c)) for c in classes)] for p in part]
        lines = [", ".join(cells) for cells in [["filename", *classes], *marks]]
        write(root / split / "_classes.csv", "\n".join(lines))


def lists_of_numbers(root, some):
    files(root, some, "all images/{id} copy.png")
    for split, part in by_split(some).items():
        rows(root / "meta" / f"{split}.txt", part, "all images/{id} copy.png {number}")
    write(root / "meta/classes.txt", "\n".join(classes_of(some)))


def lists_of_names(root, some):
    files(root, some, "images/{id}.png")
    for split, part in by_split(some).items():
        rows(root / f"{split}_list.txt", part, "/home/ann/images/{id}.png {label}", "# path label")


def lists_over_class_folders(root, some):
    files(root, some, "images/{label}/{id}.png")
    for split, part in by_split(some).items():
        rows(root / "meta" / f"{split}.txt", part, "{label}/{id}")


def lists_beside_a_table(root, some):
    files(root, some, "images/{id}.png")
    write(root / "labels.json", json.dumps({f"{p.id}.png": p.label for p in some}))
    for split, part in by_split(some).items():
        rows(root / f"{split}.txt", part, "{id}.png")


def class_folders_and_numbered_lists(root, some):
    parts = by_split(some)
    files(root, parts["train"], "train/{label}/{id}.png")
    files(root, parts["test"], "val/{id}.png")
    rows(root / "train.txt", parts["train"], "{label}/{id}.png {number}")
    rows(root / "val.txt", parts["test"], "{id}.png {number}")


def class_folders_and_annotated_val(root, some):
    parts = by_split(some)
    files(root, parts["train"], "train/{label}/images/{id}.png")
    files(root, parts["test"], "val/images/{id}.png")
    rows(root / "val/val_annotations.txt", parts["test"], "{id}.png\t{label}\t0\t2\t5\t7")


def metadata_in_each_split(root, some):
    files(root, some, "{split}/{id}.png")
    records = {
        s: [{"file_name": f"{p.id}.png", "label": p.label} for p in part]
        for s, part in by_split(some).items()
    }
    write(root / "train/metadata.jsonl", "\n".join(map(json.dumps, records["train"])))
    parquet(root / "test/metadata.parquet", records["test"])


def hub_parquet(root, some):
    classes = classes_of(some)[::-1]
    for split, part in by_split(some).items():
        records = [
            {"img": {"bytes": p.png, "path": None}, "label": classes.index(p.label)} for p in part
        ]
        for shard in range(2):
            parquet(
                root / f"data/{split}-0000{shard}-of-00002.parquet",
                records[shard::2],
                label=classes,
            )


def shards_with_cls(root, some):
    """Every shard numbers its members from 0."""
    classes = classes_of(some)
    for split, part in by_split(some).items():
        for shard in range(2):
            members = {}
            for key, p in enumerate(part[shard::2]):
                members |= {f"{key}.png": p.png, f"{key}.cls": b"%d\n" % classes.index(p.label)}
            tar(root / split / f"{shard}.tar", members)
    write(root / "classnames.txt", "\n".join(classes))


def shards_with_json(root, some):
    for split, part in by_split(some).items():
        for shard in range(2):
            members = {}
            for p in part[shard::2]:
                fields = {"label": p.label, "width": 8, "exif": {}}
                members |= {f"{p.id}.png": p.png, f"{p.id}.json": json.dumps(fields).encode()}
            tar(root / f"pets-{split}-{shard:06}.tar.gz", members)


def class_folders_in_parts(root, some):
    for shard in range(2):
        members = {f"{p.split}/{p.label}/{p.id}.png": p.png for p in some[shard::2]}
        tar(root / f"download-part{shard}.tar", members)


def an_archive_for_each_class(root, some):
    for split, label in {(p.split, p.label) for p in some}:
        part = [p for p in some if (p.split, p.label) == (split, label)]
        tar(root / split / f"{label}.tar", {f"{label}/{p.id}.png": p.png for p in part})


def packed_test_split(root, some):
    parts = by_split(some)
    class_folders(root, parts["train"])
    tar(root / "test.tar", {f"{p.label}/{p.id}.png": p.png for p in parts["test"]})


def planar_tiffs(root, some):
    for p in some:
        path = write(root / p.split / p.label / f"{p.id}.tif", b"")
        planes = p.pixels.transpose(2, 0, 1).astype(np.uint16) * 257
        tifffile.imwrite(
            path, planes, photometric="rgb", planarconfig="separate", compression="lzw"
        )


def arrays(root, some):
    root.mkdir(parents=True)
    for split, part in by_split(some).items():
        np.savez(root / f"{split}.npz", x=[p.pixels for p in part], y=[p.label for p in part])


def workbook(path, **sheets):
    book = openpyxl.Workbook()
    for name, lines in sheets.items():
        sheet = book.create_sheet(name)
        for line in lines:
            sheet.append(line)
    book.save(path)


def a_sheet_for_each_split(root, some):
    files(root, some, "images/{id}.png")
    sheets = {
        split: [("Our scans",), ("File", "Label"), *((f"{p.id}.png", p.label) for p in part)]
        for split, part in by_split(some).items()
    }
    workbook(root / "labels.xlsx", notes=[("Ask Ann", 2024)], **sheets)


def excel(root, some):
    files(root, some, "images/{id}.png")
    lines = [("id", "split", "diagnosis"), *((p.id, p.split, p.label) for p in some)]
    workbook(root / "labels.xlsx", scans=[*lines, ("Total", None, len(some))])
    write(root / "~$labels.xlsx", "Excel's lock")


def lists_joined_by_number(root, some, path="{label}/{id}.png"):
    files(root, some, f"images/{path}")
    classes = classes_of(some)
    columns = {
        "images": [path.format(**vars(p)) for p in some],
        "image_class_labels": [classes.index(p.label) + 1 for p in some],
        "train_test_split": [int(p.split == "train") for p in some],
        "classes": classes,
    }
    for name, cells in columns.items():
        lines = [f"{number} {cell}" for number, cell in enumerate(cells, 1)]
        write(root / f"{name}.txt", "\n".join(lines[::-1] if "split" in name else lines))


def flat_lists_joined_by_number(root, some):
    lists_joined_by_number(root, some, "{id}.png")


def label_studio_csv(root, some):
    """Two annotators, who agree."""
    files(root, some, "{split}/{id} (1).png")
    lines = [
        f"{2 * n + who},{who},2024-03-0{who}T10:00:00Z,{n},/data/upload/3/0badf00d-{p.id}_1.png,"
        f"{n}.5,{p.label}"
        for n, p in enumerate(some)
        for who in (1, 2)
    ]
    header = "annotation_id,annotator,created_at,id,image,lead_time,species"
    write(root / "project-3.csv", "\n".join([header, *lines]))


def label_studio_json(root, some):
    files(root, some, "{split}/{id} é.png")
    tasks = [
        {
            "id": n,
            "data": {"image": f"/data/local-files/?d=share/{p.split}/{p.id}%20%C3%A9.png"},
            "annotations": [
                {"result": [{"from_name": "kind", "value": {"choices": [p.label]}}]},
                {"result": [], "was_cancelled": True},
            ],
        }
        for n, p in enumerate(some)
    ]
    write(root / "project-3.json", json.dumps(tasks))


def parquet_of_views(root, some):
    images = pa.array([p.png for p in some], pa.binary_view())
    columns = {"image": images, "label": [p.label for p in some], "split": [p.split for p in some]}
    pq.write_table(pa.table(columns), write(root / "all.parquet", b""))


LAYOUTS = [
    a_sheet_for_each_split,
    excel,
    lists_joined_by_number,
    flat_lists_joined_by_number,
    label_studio_csv,
    label_studio_json,
    parquet_of_views,
    class_folders,
    one_table,
    one_table_over_split_folders,
    bare_ids,
    one_hot,
    lists_of_numbers,
    lists_of_names,
    lists_over_class_folders,
    lists_beside_a_table,
    class_folders_and_numbered_lists,
    class_folders_and_annotated_val,
    metadata_in_each_split,
    hub_parquet,
    shards_with_cls,
    shards_with_json,
    class_folders_in_parts,
    an_archive_for_each_class,
    packed_test_split,
    planar_tiffs,
    arrays,
]
