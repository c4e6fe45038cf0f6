"""Bundle regl-scatterplot for the map, with the licences of all that it holds. Only this script needs Node."""

import re
import subprocess
import tempfile
from pathlib import Path

from hcep_core.runtime.paths import ASSETS

PACKAGES = ("regl-scatterplot@1.16.0", "regl@2.1.1", "pub-sub-es@3.0.0", "esbuild@0.28.2")


def main() -> None:
    with tempfile.TemporaryDirectory() as folder:
        subprocess.run(["npm", "install", "--prefix", folder, *PACKAGES], check=True)
        Path(folder, "entry.js").write_text('export { default } from "regl-scatterplot";')
        options = ["--bundle", "--minify", "--global-name=reglScatterplot", "--legal-comments=none"]
        bundle = ASSETS / "scripts" / "regl-scatterplot.js"
        subprocess.run(["npx", "esbuild", "entry.js", *options, f"--outfile={bundle}"], cwd=folder, check=True)
        bundle.write_text(re.sub(r"https://\S+/(?=glsl-read-float)", "", bundle.read_text()))  # in a shader's comment
        modules = Path(folder, "node_modules")
        files = sorted(file for file in modules.rglob("LICENSE*") if "esbuild" not in str(file))
        texts = (f"{file.parent.relative_to(modules)}\n\n{file.read_text().strip()}\n" for file in files)
        (ASSETS / "licences" / "regl-scatterplot.txt").write_text("\n\n".join(texts))


if __name__ == "__main__":
    main()
