"""WebDataset's samples, in shards or unpacked: an image, with a ``.cls`` or ``.json`` of the same name beside it."""

from collections.abc import Iterator, Mapping
from functools import partial

from hcep_core.datasets.listings import has_image_suffix
from hcep_core.datasets.readers.annotated.documents import AnnotatedImage, AnnotatedSet, Annotation, Documents, stem_of
from hcep_core.files.headings import FILE, LABEL, OTHER_LABEL, first_named, named
from hcep_core.files.tables import cell_text

_CLASS_SUFFIXES = (".cls", ".class", ".label", ".cls.txt", ".index")


def find_webdataset(documents: Documents) -> Iterator[AnnotatedSet]:
    def beside(image: str, *suffixes: str) -> str | None:
        folder, slash, name = image.rpartition("/")
        keys = (stem_of(image), folder + slash + name.partition(".")[0])
        return next((key + suffix for key in keys for suffix in suffixes if key + suffix in documents.names), None)

    def write(name: str, key: str | None, label: str, _above: Mapping[str, str]) -> None:
        if key is None:
            documents.create(name, label.encode())
            return
        record = documents.json(name)
        record[key] = int(label) if label.isdecimal() and not isinstance(record[key], str) else label
        documents.touch(name)

    images, files, unused = [], [], set()
    for image in filter(has_image_suffix, documents.listing.names):
        class_file, json_file = beside(image, *_CLASS_SUFFIXES), beside(image, ".json")
        own = list(filter(None, [class_file, json_file]))
        record = documents.json(json_file) if json_file else {}
        record = record if isinstance(record, dict) else {}
        facts = {key: cell_text(value) for key, value in record.items() if not isinstance(value, dict | list)}
        key = None if class_file else first_named(facts, (*LABEL, *OTHER_LABEL))
        label = cell_text("".join(documents.lines(class_file))) if class_file else facts.get(key or "", "")
        ignored = named(facts, (*FILE, "label"))
        unused |= record.keys() - facts.keys() | {*ignored} - {key}
        relabel = partial(write, str(json_file) if key else class_file or f"{stem_of(image)}.cls", key)
        remove = partial(documents.delete, *own, *filter(None, [beside(image, ".txt")]))
        annotations = [Annotation(label, None, relabel, remove)] if label else []
        facts = {name: text for name, text in facts.items() if name != key and name not in ignored}
        images.append(AnnotatedImage(image, annotations, remove, relabel, facts))
        files += own
    if any(image.annotations for image in images):
        yield AnnotatedSet(f"*.{files[0].rpartition('.')[2]}", files, images, unused=sorted(unused))
