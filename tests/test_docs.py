import re

from tests.samples import ROOT


def test_the_python_examples_run(home, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    examples = re.findall(r"```python\n(.*?)```", (ROOT / "docs/python.md").read_text(encoding="utf-8"), re.DOTALL)
    names = {}
    assert len(examples) >= 3
    for example in examples:
        exec(example, names)


def test_links_lead_somewhere():
    for page in [ROOT / "README.md", *ROOT.glob("docs/*.md"), *ROOT.glob("assets/*.md")]:
        for target in re.findall(r"\]\((?!http|#)([^)#]+)", re.sub(r"`.*?`", "", page.read_text(encoding="utf-8"))):
            assert (page.parent / target).exists(), (page.name, target)
