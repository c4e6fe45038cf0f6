"""One small annotated set, written in each format as its tools write it, and read back by that format's own library."""

import io
import json
import tarfile
from typing import NamedTuple

import numpy as np
import pandas
import yaml
from PIL import Image, ImageDraw

from tests.samples import encoded

CLASSES = ["heron", "otter", "sea ñewt"]
COLOURS = ["red", "lime", "blue"]
WIDTH, HEIGHT = 80, 60


class Photo(NamedTuple):
    name: str
    split: str
    objects: list
    """Each is a class's number and a box in pixels. The first is the largest."""

    @property
    def label(self):
        return CLASSES[self.objects[0][0]]

    def data(self):
        shade = sum(self.name.encode()) * 7 % 90
        image = Image.new("RGB", (WIDTH, HEIGHT), (shade, 90 - shade, len(self.name) + int(self.name[1:]) % 90))
        for number, box in self.objects:
            ImageDraw.Draw(image).rectangle(box, COLOURS[number])
        return encoded(image, "JPEG", quality=95)


def photos_of(classes):
    """``classes`` has a list of class numbers for each photo."""
    boxes = [(4, 6, 44, 46), (50, 4, 74, 28), (54, 36, 70, 52)]
    return [
        Photo(f"p{n}", "train" if n % 4 else "test", list(zip(own, boxes, strict=False)))
        for n, own in enumerate(classes)
    ]


def put(path, content):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(content.encode() if isinstance(content, str) else content)
    return path


def yolo(root, photos):
    for photo in photos:
        put(root / "images" / photo.split / f"{photo.name}.jpg", photo.data())
        lines = [
            f"{k} {(a + c) / 2 / WIDTH:.6f} {(b + d) / 2 / HEIGHT:.6f} {(c - a) / WIDTH:.6f} {(d - b) / HEIGHT:.6f}\r\n"
            for k, (a, b, c, d) in photo.objects
        ]
        put(root / "labels" / photo.split / f"{photo.name}.txt", "".join(lines))
    put(root / "data.yaml", yaml.safe_dump({"train": "images/train", "nc": 3, "names": dict(enumerate(CLASSES))}))
    return root


def coco(root, photos):
    images, annotations = [], []
    for n, photo in enumerate(photos):
        put(root / "images" / f"{photo.name}.jpg", photo.data())
        images.append({"id": 100 + n, "file_name": f"{photo.name}.jpg", "width": WIDTH, "height": HEIGHT, "by": "é"})
        for k, (a, b, c, d) in photo.objects:
            record = {"id": len(annotations), "image_id": 100 + n, "category_id": 5 + k, "bbox": [a, b, c - a, d - b]}
            annotations.append(record | {"segmentation": [[a, b, c, b, a, d]], "area": 1.5, "iscrowd": 0, "odd": [{}]})
    categories = [{"id": 5 + k, "name": name, "supercategory": "none"} for k, name in enumerate(CLASSES)]
    content = {"info": {"year": 1}, "images": images, "annotations": annotations, "categories": categories}
    put(root / "annotations" / "instances.json", json.dumps(content, indent=2))
    return root


def voc(root, photos):
    for photo in photos:
        put(root / "JPEGImages" / f"{photo.name}.jpg", photo.data())
        objects = "".join(
            f"\n <object><name>{CLASSES[k]}</name><pose>Left</pose><bndbox><xmin>{a}</xmin><ymin>{b}</ymin>"
            f"<xmax>{c}</xmax><ymax>{d}</ymax></bndbox></object>"
            for k, (a, b, c, d) in photo.objects
        )
        size = f"<size><width>{WIDTH}</width><height>{HEIGHT}</height></size>"
        put(root / "Annotations" / f"{photo.name}.xml", f"<annotation><!-- kept -->{size}{objects}</annotation>")
    for split in ("train", "test"):
        put(root / f"ImageSets/Main/{split}.txt", "".join(f"{own.name}\n" for own in photos if own.split == split))
    return root


def cvat(root, photos):
    images = ""
    for n, photo in enumerate(photos):
        put(root / "images" / f"{photo.name}.jpg", photo.data())
        boxes = "".join(
            f'<box label="{CLASSES[k]}" occluded="0" xtl="{a}" ytl="{b}" xbr="{c}" ybr="{d}">'
            '<attribute name="wet">true</attribute></box>'
            for k, (a, b, c, d) in photo.objects
        )
        size = f'width="{WIDTH}" height="{HEIGHT}"'
        images += f'\n<image id="{n}" name="{photo.name}.jpg" subset="{photo.split}" {size}>{boxes}</image>'
    labels = "".join(f"<label><name>{name}</name></label>" for name in CLASSES)
    tasks = "".join(f"<task><subset>{split}</subset></task>" for split in ("train", "test"))
    meta = f"<version>1.1</version><meta><project><labels>{labels}</labels><tasks>{tasks}</tasks></project></meta>"
    put(root / "annotations.xml", f"<annotations>{meta}{images}</annotations>")
    return root


def fiftyone(root, photos):
    labels = {}
    for photo in photos:
        put(root / "data" / f"{photo.name}.jpg", photo.data())
        labels[photo.name] = [
            {"label": k, "bounding_box": [a / WIDTH, b / HEIGHT, (c - a) / WIDTH, (d - b) / HEIGHT], "confidence": 1}
            for k, (a, b, c, d) in photo.objects
        ]
    put(root / "labels.json", json.dumps({"classes": CLASSES, "labels": labels}))
    return root


def webdataset(root, photos):
    root.mkdir()
    for split in ("train", "test"):
        with tarfile.open(root / f"{split}-000000.tar", "w") as shard:
            for photo in (own for own in photos if own.split == split):
                record = json.dumps({"label": photo.label, "exif": {"iso": 100}}).encode()
                for suffix, content in {"jpg": photo.data(), "json": record, "txt": b"a caption"}.items():
                    member = tarfile.TarInfo(f"{photo.name}.{suffix}")
                    member.size = len(content)
                    shard.addfile(member, io.BytesIO(content))
    return root


def hugging_face(root, photos):
    import datasets

    features = datasets.Features({"image": datasets.Image(), "label": datasets.ClassLabel(names=CLASSES)})

    def part(split):
        own = [photo for photo in photos if photo.split == split]
        images = [{"bytes": photo.data(), "path": f"{photo.name}.jpg"} for photo in own]
        return datasets.Dataset.from_dict({"image": images, "label": [photo.objects[0][0] for photo in own]}, features)

    datasets.DatasetDict({split: part(split) for split in ("train", "test")}).save_to_disk(root)
    return root


def _objects(photo, name):
    boxes = [[left, top, right - left, bottom - top] for _, (left, top, right, bottom) in photo.objects]
    return {"id": list(range(len(boxes))), "bbox": boxes, "category": [name(number) for number, _ in photo.objects]}


def hugging_face_boxes(root, photos):
    import datasets
    from datasets import ClassLabel, List, Value

    boxes, classes = List(List(Value("float32"))), List(ClassLabel(names=CLASSES))
    features = {"image": datasets.Image(), "objects": {"id": List(Value("int64")), "bbox": boxes, "category": classes}}
    images = [{"bytes": photo.data(), "path": f"{photo.name}.jpg"} for photo in photos]
    columns = {"image": images, "objects": [_objects(photo, int) for photo in photos]}
    datasets.Dataset.from_dict(columns, datasets.Features(features)).save_to_disk(root)
    return root


def image_folder_boxes(root, photos):
    for photo in photos:
        put(root / f"{photo.name}.jpg", photo.data())
    rows = [{"file_name": f"{own.name}.jpg", "objects": _objects(own, CLASSES.__getitem__)} for own in photos]
    put(root / "metadata.jsonl", "".join(f"{json.dumps(row)}\n" for row in rows))
    return root


def class_folders(root, photos):
    for photo in photos:
        put(root / photo.split / "wild" / photo.label / f"{photo.name}.jpg", photo.data())
    put(root / "README.md", "kept")
    return root


def _frame(root, photos):
    for photo in photos:
        put(root / "images" / f"{photo.name}.jpg", photo.data())
    rows = [(f"images/{own.name}.jpg", own.label, own.objects[0][0], f'a "b",\n{own.name}') for own in photos]
    return pandas.DataFrame(rows, columns=["file", "label", "label_id", "note"])


def csv(root, photos):
    _frame(root, photos).to_csv(root / "labels.csv", sep=";", index=False, encoding="utf-8-sig", lineterminator="\r\n")
    return root


def one_hot(root, photos):
    pandas.get_dummies(_frame(root, photos)[["file", "label"]], columns=["label"], prefix="", prefix_sep="").to_csv(
        root / "labels.csv", index=False
    )
    return root


def xlsx(root, photos):
    _frame(root, photos).to_excel(root / "labels.xlsx", index=False, startrow=2)
    return root


def jsonl(root, photos):
    _frame(root, photos).to_json(root / "metadata.jsonl", orient="records", lines=True)
    return root


def text_list(root, photos):
    put(root / "list.txt", "".join(f"{row.file} {row.label}\n" for row in _frame(root, photos).itertuples()))
    return root


def _vectors(photos):
    rng = np.random.default_rng(0)
    return np.array([np.eye(20)[own.objects[0][0]] + rng.normal(0, 0.05, 20) for own in photos], np.float32)


def parquet(root, photos):
    root.mkdir()
    columns = {
        "id": [own.name for own in photos],
        "embedding": [*_vectors(photos)],
        "label": [own.label for own in photos],
    }
    pandas.DataFrame(columns).to_parquet(root / "set.parquet")
    return root / "set.parquet"


def npz(root, photos):
    root.mkdir()
    arrays = {"class_names": np.array(CLASSES)}
    for split in ("train", "test"):
        own = [photo for photo in photos if photo.split == split]
        arrays |= {f"X_{split}": _vectors(own), f"y_{split}": np.array([photo.objects[0][0] for photo in own])}
        arrays[f"{split}_files"] = np.array([photo.name for photo in own])
    np.savez(root / "set.npz", **arrays)
    return root / "set.npz"


WITH_BOXES = [yolo, coco, voc, cvat, fiftyone, hugging_face_boxes, image_folder_boxes]
FORMATS = [*WITH_BOXES, webdataset, hugging_face, class_folders, csv, one_hot, xlsx, jsonl, text_list, parquet, npz]


def _stem(path):
    return str(path).rpartition("/")[2].partition(".")[0]


def _first_classes(*sets):
    return {_stem(path): own.classes[found.class_id[0]] for own in sets for path, found in own.annotations.items()}


def read_with_usual_library(format, root):
    """Each photo's first class by its name. None for a format whose library is not installed for the tests."""
    if format in (yolo, coco, voc):
        from supervision import DetectionDataset

        if format is coco:
            return _first_classes(DetectionDataset.from_coco(f"{root}/images", f"{root}/annotations/instances.json"))
        if format is voc:
            return _first_classes(DetectionDataset.from_pascal_voc(f"{root}/JPEGImages", f"{root}/Annotations"))
        paths = [
            (f"{root}/images/{split}", f"{root}/labels/{split}", f"{root}/data.yaml") for split in ("train", "test")
        ]
        return _first_classes(*(DetectionDataset.from_yolo(*own) for own in paths))
    if format is webdataset:
        from webdataset import WebDataset

        samples = WebDataset(list(map(str, root.glob("*.tar"))), shardshuffle=False).decode()
        return {sample["__key__"]: sample["json"]["label"] for sample in samples}
    if format is hugging_face:
        import datasets

        parts = [
            own.cast_column("image", datasets.Image(decode=False)) for own in datasets.load_from_disk(root).values()
        ]
        return {
            _stem(row["image"]["path"]): own.features["label"].int2str(row["label"]) for own in parts for row in own
        }
    if format in (hugging_face_boxes, image_folder_boxes):
        import datasets

        if format is hugging_face_boxes:
            rows, name = datasets.load_from_disk(root), CLASSES.__getitem__
        else:
            rows = datasets.load_dataset("imagefolder", data_dir=root, cache_dir=root.parent / "cache", split="train")
            name = str
        rows = rows.cast_column("image", datasets.Image(decode=False))
        return {_stem(row["image"]["path"]): name(row["objects"]["category"][0]) for row in rows}
    readers = {
        csv: lambda: pandas.read_csv(root / "labels.csv", sep=";"),
        xlsx: lambda: pandas.read_excel(root / "labels.xlsx", header=2),
        jsonl: lambda: pandas.read_json(root / "metadata.jsonl", lines=True),
        parquet: lambda: pandas.read_parquet(root / "set.parquet"),
    }
    return {_stem(row.iloc[0]): row["label"] for _, row in readers[format]().iterrows()} if format in readers else None
