"""WebDataset's samples, in shards or unpacked: an image, with a ``.cls`` or ``.json`` of the same name beside it."""

from collections.abc import Iterator, Mapping
from functools import partial

from hcep_core.datasets.listings import has_image_suffix
from hcep_core.datasets.readers.annotated.documents import AnnotatedImage, AnnotatedSet, Annotation, Documents, stem_of
from hcep_core.files.headings import FILE, LABEL, first_named, named
from hcep_core.files.tables import cell_text

_LABEL_KEYS = (*LABEL, "cls", "labelname", "classid", "labelid", "categoryid")
_CLASS_SUFFIXES = (".cls", ".class", ".label", ".cls.txt", ".index")


def find_webdataset(documents: Documents) -> Iterator[AnnotatedSet]:
    def beside(image: str, *suffixes: str) -> str | None:
        folder, slash, name = image.rpartition("/")
        keys = (stem_of(image), folder + slash + name.partition(".")[0])
        return documents.first_of(*(key + suffix for key in keys for suffix in suffixes))

    def write(
        class_file: str | None, json_file: str | None, key: str | None, label: str, above: Mapping[str, str]
    ) -> None:
        if class_file:
            documents.create(class_file, label.encode())
        record = documents.json(json_file) if json_file else {}
        for name, text in {**above, **({key: label} if key else {})}.items():
            if json_file and name in record:
                record[name] = int(text) if text.isdecimal() and not isinstance(record[name], str) else text
                documents.touch(json_file)

    images, unused = [], set()
    files: dict[str, None] = {}
    for image in sorted(filter(has_image_suffix, documents.listing.names), key=lambda name: name.count(".")):
        class_file, json_file = beside(image, *_CLASS_SUFFIXES), beside(image, ".json")
        own = list(filter(None, [class_file, json_file]))
        if files.keys() & own:  # a sample's further pictures, such as its mask
            continue
        record = documents.json(json_file) if json_file else {}
        record = record if isinstance(record, dict) else {}
        facts = {key: cell_text(value) for key, value in record.items() if not isinstance(value, dict | list)}
        key = first_named(facts, _LABEL_KEYS)
        label = cell_text("".join(documents.lines(class_file))) if class_file else facts.get(key or "", "")
        key = key if facts.get(key or "") == label else None
        ignored = named(facts, (*FILE, "label"))
        unused |= (record.keys() - facts.keys() | {*ignored}) - {key}
        relabel = partial(write, class_file or (None if key else f"{stem_of(image)}.cls"), json_file, key)
        remove = partial(documents.delete, *own, *filter(None, [beside(image, ".txt")]))
        annotations = [Annotation(label, None, relabel, remove)] if label else []
        facts = {name: text for name, text in facts.items() if name != key and name not in ignored}
        images.append(AnnotatedImage(image, annotations, remove, relabel, facts))
        files |= dict.fromkeys(own)
    if any(image.annotations for image in images):
        yield AnnotatedSet(f"*.{next(iter(files)).rpartition('.')[2]}", [*files], images, unused=sorted(unused))
