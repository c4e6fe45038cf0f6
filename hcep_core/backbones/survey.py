"""A first pass over a set of image files: what each holds, and the intensity windows of the deep ones."""

from collections.abc import Mapping
from dataclasses import dataclass, field

import numpy as np

from hcep_core.backbones.batches import ReadImage, read_ahead
from hcep_core.backbones.cache import content_key
from hcep_core.backbones.images import Header, ImageError, read_header, value_range
from hcep_core.backbones.intensity import IntensityWindow, choose_window
from hcep_core.progress import Progress, silent

_MOST_MEASURED = 200
_TOLERATED_DRIFT = 0.25


@dataclass(frozen=True)
class ImageSurvey:
    """By each image's number."""

    read: ReadImage
    contents: dict[int, str] = field(default_factory=dict)
    headers: dict[int, Header] = field(default_factory=dict)
    failures: dict[int, str] = field(default_factory=dict)

    def windows(self, earlier: Mapping[str, IntensityWindow] | None = None) -> dict[str, IntensityWindow]:
        """One for each sample type, from up to 200 of its images. An ``earlier`` one stays while it nearly fits."""
        windows = dict(earlier or {})
        for sample_type in {header.sample_type for header in self.headers.values() if header.sample_type}:
            deep = [number for number, header in self.headers.items() if header.sample_type == sample_type]
            sample = sorted(deep, key=self.contents.__getitem__)[:_MOST_MEASURED]  # a draw that ignores their order
            measured = read_ahead(lambda number: value_range(self.read(number)), sample, 4)
            if ranges := [each for _, each in measured if not isinstance(each, ImageError)]:
                new = choose_window(ranges)
                old = windows.get(sample_type, new)
                nearly_fits = np.allclose(old, new, rtol=0, atol=_TOLERATED_DRIFT * (new[1] - new[0]))
                windows[sample_type] = old if nearly_fits else new
        return windows


def survey_images(read: ReadImage, count: int, progress: Progress = silent) -> ImageSurvey:
    def look(number: int) -> tuple[str, Header]:
        data = read(number)
        return content_key(data), read_header(data)

    survey = ImageSurvey(read)
    for number, found in read_ahead(look, range(count), 32):
        progress("Reading the images", number, count)
        if isinstance(found, ImageError):
            survey.failures[number] = str(found)
        else:
            survey.contents[number], survey.headers[number] = found
    return survey
