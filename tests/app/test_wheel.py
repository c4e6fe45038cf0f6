import json
import shutil
import site
import subprocess
import sys
import venv
from functools import partial
from pathlib import Path

from playwright.sync_api import expect

from tests.browser import VIEWS, errors, serving, upload, visit
from tests.samples import ROOT, image_bytes


def test_the_wheel_works_away_from_the_checkout_with_no_network_and_writes_nothing_to_itself(browser, tmp_path):
    run = partial(subprocess.run, check=True, capture_output=True)
    run([sys.executable, "-m", "build", "--wheel", "--no-isolation", "--outdir", tmp_path, ROOT])
    venv.create(tmp_path / "env")
    (wheel,) = tmp_path.glob("*.whl")
    run([sys.executable, "-m", "pip", "--python", tmp_path / "env/bin/python", "install", "--no-deps", wheel])
    (packages,) = (tmp_path / "env").glob("lib/*/site-packages")
    # The dependencies are borrowed, to spare gigabytes. A folder named in a .pth file brings no editable install.
    (packages / "dependencies.pth").write_text("\n".join(site.getsitepackages()))
    installed = {path: path.stat().st_mtime for path in packages.glob("hcep_*/**/*") if path.is_file()}
    hcep = tmp_path / "env/bin/hcep"
    home = Path(shutil.copytree(packages / "hcep_app/assets/examples", tmp_path / "home"))
    (home / "new.png").write_bytes(image_bytes())
    offline = {
        "HF_HOME": str(tmp_path / "no-models"),
        "HF_HUB_CACHE": str(tmp_path / "no-models"),
        "HF_HUB_OFFLINE": "1",
        "PYTHONPATH": "",
    }

    output = subprocess.check_output(
        [hcep, "explain", "imagenet", "cat.jpg", "--json"], cwd=home, env=offline | {"HCEP_HOME": str(home)}
    )
    assert "cat" in json.loads(output)[0]["label"].lower()
    with serving(home, [hcep], **offline) as (url, _), browser.new_context(base_url=url) as context:
        page = context.new_page()
        for name in ("", *reversed(VIEWS)):
            visit(page, f"/{name}")
            expect(page.locator("p.lead").first).to_be_visible()
            assert not errors(page)
        upload(page, home / "new.png")
        expect(page.get_by_test_id("stAlert")).to_contain_text("must be downloaded once")
        expect(page.locator(".step").last).to_be_visible()
    assert installed == {
        p: p.stat().st_mtime
        for p in packages.glob("hcep_*/**/*")
        if p.is_file() and (p in installed or p.suffix != ".pyc")
    }
