import re
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parent.parent
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_every_link_leads_somewhere(page):
    for path, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / path if path else page
        assert target.exists(), path
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text(), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", text.lower()).replace(" ", "-") for text in headings]


@pytest.mark.parametrize(
    "example",
    re.findall(r"```python\n(.*?)```", (ROOT / "docs/python.md").read_text(), re.DOTALL),
    ids=["plain", "search"],
)
def test_the_python_examples_run(example, tmp_path):
    (script := tmp_path / "example.py").write_text(example)
    done = subprocess.run([sys.executable, script], capture_output=True, text=True, check=True)
    assert float(re.search(r"[\d.]+", done.stdout)[0]) >= 1
