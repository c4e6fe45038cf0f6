"""The usual headings of columns, as ``column_key`` spells them, the likeliest first."""

import re
from collections.abc import Iterable, Sequence

from hcep_core.files.text import loose

FILE = (
    "file", "filename", "filepath", "path", "imagepath", "imagefile", "image", "imagename", "img", "files",
    "filenames", "filepaths", "paths", "imagepaths", "imagefilename", "imgfilename", "imgpath", "imgname",
    "fname",
)  # fmt: skip
ID = ("imageid", "imgid", "id", "idcode", "photoid", "fileid")
LABEL = ("label", "class", "classname", "labels", "category", "target")
OTHER_LABEL = (
    "labelname", "categoryname", "y", "targets", "classes", "categories", "choice", "choices", "diagnosis", "dx",
    "classid", "labelid", "categoryid", "classindex", "classidx", "tags", "truelabel", "trueclass", "groundtruth",
    "gt", "gtlabel", "ytrue", "truth", "actual", "actuallabel", "actualclass", "cls", "findinglabels", "findings",
)  # fmt: skip
PREDICTION = (
    "prediction", "predictions", "pred", "preds", "predictedlabel", "predictedclass", "predlabel", "predclass", "ypred",
    "yhat", "labelpred", "predictedname", "predname", "predictedcategory", "predictedindex", "predindex", "predidx",
    "predid", "modelprediction", "modeloutput", "top1", "predicted",
)  # fmt: skip
CONFIDENCE = ("confidence", "conf", "probability", "prob", "score", "top1conf", "top1prob", "maxprob")
EMBEDDINGS = (
    "embeddings", "embedding", "features", "feats", "x", "emb", "embs", "vectors", "vector", "imageembeddings",
    "imageembedding", "imgemb",
)  # fmt: skip
SPLIT = ("split", "set", "subset", "partition", "splits")
GROUP = ("group", "groups", "groupid")
_GROUP_WORDS = "patient|lesion|video|clip|burst|participant"
_GROUP_WORDS_WITH_ID = (
    "subject|person|individual|pat|case|study|series|exam|scan|slide|specimen|session|seq|sequence|vid"
)
_ID_WORDS = "ids?|uid|instanceuid|no|nr|num|number|code|key"
_GROUP = re.compile(rf"({_GROUP_WORDS})(s|name|file|path|{_ID_WORDS})?|({_GROUP_WORDS_WITH_ID})({_ID_WORDS})|subject")
_RECORD = re.compile(
    rf"\b({_GROUP_WORDS}|{_ID_WORDS}|column\d+|unnamed|file|filename|path|folder|url|format|extension|version|status"
    "|date|month|weekday|notes?|comments?|remarks?|caption|description|title|text|concepts|predicted|fold|split"
    "|by|author|photographer|artist|creator|owner|user|username|uploader|contributor|collector|observer|operator"
    "|annotator|labell?er|rater|reader|reviewer|doctor|technician|subject|donor|group|cohort|study|session|batch"
    "|site|hospital|clinic|cent(er|re)|lab|laboratory|institution|location|country|city|station"
    r"|camera|scanner|microscope|device|instrument|source|origin|dataset|licen[cs]e|copyright|credit|rights)\b"
)
RANKS = (
    "supercategory", "mastercategory", "maincategory", "superclass", "superlabel", "coarselabel", "coarselabels",
    "coarseclass", "coarse", "group", "parentcategory", "parentclass", "category", "parent", "kingdom", "phylum",
    "class", "order", "family", "subfamily", "genus", "species", "subspecies", "breed", "subcategory", "subclass",
    "subsubcategory", "finelabel", "finelabels", "fineclass", "fine",
)  # fmt: skip
"""Levels of a tree, from the top down."""
_EMBEDDING = re.compile(r"\bemb(s|ed|eds|eddings?)?(\b|\d)")
_NUMBERED = re.compile(r"(?:hierarchy|category|label)?(?:level|lvl|l)(\d+)")


def mentions_embedding(heading: str) -> bool:
    """As ``clip_emb`` does."""
    return bool(_EMBEDDING.search(loose(heading)))


def column_key(cell: str) -> str:
    """``filename`` for ``File Name`` or ``file_name``."""
    return loose(cell).replace(" ", "")


def named(header: Iterable[str], words: Sequence[str]) -> list[str]:
    """The headings that are among ``words``, in the order of those."""
    keys = {heading: column_key(heading) for heading in header}
    return [heading for word in words for heading, key in keys.items() if key == word]


def first_named(header: Iterable[str], words: Sequence[str]) -> str | None:
    """The likeliest of the headings that are among ``words``."""
    return next(iter(named(header, words)), None)


def numbered_levels(header: Iterable[str]) -> list[str]:
    """The headings such as "Level 2", from the top down."""
    depths = {heading: int(match[1]) for heading in header if (match := _NUMBERED.fullmatch(column_key(heading)))}
    return sorted(depths, key=lambda heading: depths[heading])


def names_a_record(heading: str) -> bool:
    """Whether it says who made or filed an image, or when, where or with what, and not what the image shows."""
    words = loose(re.sub("(?<=[a-z])(?=[A-Z])", " ", heading))
    return names_a_group(heading) or _RECORD.search(words) is not None


def names_a_group(heading: str) -> bool:
    """Whether it names something that several images may show, such as ``Patient ID`` or ``video``."""
    return _GROUP.fullmatch(re.sub(r"\W", "", column_key(heading))) is not None
