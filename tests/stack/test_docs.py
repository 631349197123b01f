import re
from pathlib import Path

import onnx
import pytest

from gpureplay_emulator.stack.models.operators.call import OPERATORS
from support.stack_models import small_cnn

DOCS = Path(__file__).parents[2] / "docs"


@pytest.mark.parametrize("page", ["kernels.md", "recording.md", "v3d.md"])
def test_the_examples_run(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    onnx.save(small_cnn(), "model.onnx")
    code = "\n".join(re.findall(r"```python\n(.*?)```", (DOCS / page).read_text(), re.DOTALL))
    assert "assert " in code
    exec(code, {})


def test_the_table_of_operators_is_complete():
    section = (DOCS / "models.md").read_text().partition("## Operators")[2]
    table = re.search(r"(?:\|.*\n)+", section)[0]
    listed = {name for row in table.splitlines()[2:] for name in re.findall(r"`(\w+)`", row)}
    assert listed == {name.rpartition(".")[2] for name in OPERATORS} - {"Normalise"}


@pytest.mark.parametrize(
    "page", [*DOCS.glob("*.md"), DOCS.parent / "README.md"], ids=lambda p: p.name
)
def test_links_lead_somewhere(page):
    for file, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
        headings = re.findall(r"(?m)^#+ (.*)", (page.parent / (file or page.name)).read_text())
        anchors = {
            re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings
        }
        assert anchor in {"", *anchors}, file
