"""Pack WordNet 3.0's nouns into assets/wordnet.zip (Debian: wordnet-base)."""

import argparse
import zipfile
from itertools import takewhile
from pathlib import Path

from hcep_core.runtime.paths import ASSETS


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--source", type=Path, default=Path("/usr/share/wordnet"))
    source = parser.parse_args().source
    files = {name: (source / name).read_text() for name in ("data.noun", "index.noun", "noun.exc")}
    # nltk wants a name for each of the 45 lexicographer files, which Debian leaves out and nothing here uses.
    files["lexnames"] = "".join(f"{number:02d} file.{number} 1\n" for number in range(45))
    with zipfile.ZipFile(ASSETS / "wordnet.zip", "w") as archive:
        for name, text in files.items():
            archive.writestr(zipfile.ZipInfo(f"wordnet/{name}"), text, zipfile.ZIP_DEFLATED, 9)
    header = takewhile(lambda line: line.startswith("  "), files["data.noun"].splitlines())
    (ASSETS / "licences" / "WordNet.txt").write_text("".join(line[4:].strip() + "\n" for line in header))


if __name__ == "__main__":
    main()
