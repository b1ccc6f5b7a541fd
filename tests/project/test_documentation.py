"""The manual's programs run, its commands parse, and its links resolve."""

import re
import runpy
import shlex
from pathlib import Path

import numpy as np
import pytest
from PIL import Image
from skimage.data import shepp_logan_phantom

from sr_scripts.main import parse_command

ROOT = Path(__file__).parents[2]
TESTED_SEPARATELY = {"ct_region_of_interest.py", "compare_agents.py", "experiments.md", "ecosystem.md"}
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
PAGES_WITH_PYTHON = [page for page in PAGES if page.name not in TESTED_SEPARATELY and b"```python" in page.read_bytes()]
EXAMPLES = sorted(path for path in (ROOT / "examples").glob("*.py") if path.name not in TESTED_SEPARATELY)

pytestmark = pytest.mark.filterwarnings("ignore:left out")


def find_code_blocks(page, language):
    return re.findall(rf"```{language}\n(.*?)```", page.read_text(encoding="utf-8"), re.DOTALL)


@pytest.mark.parametrize("path", EXAMPLES, ids=lambda path: path.name)
def test_example_runs(short_training, capsys, path):
    runpy.run_path(str(path))["main"](**({"updates": 2} if "cleanrl" in path.name else {}))
    assert re.search(r"\d\.\d\d", capsys.readouterr().out)


def test_ct_example_spends_more_on_the_annotated_tissue(short_training):
    for seed, name in enumerate(["train", "test"]):
        # Different parts of the phantom: a copy of the training slice would be excluded from the evaluation.
        phantom = shepp_logan_phantom()[200 * seed :, 200 * seed :][:200:2, :200:2]
        noise = np.random.default_rng(seed).normal(0, 15, phantom.shape)
        hounsfield = np.where(phantom > 0, 1000 * phantom - 200, -1000) + noise
        Path(name).mkdir()
        pixels = ((hounsfield + 1024).clip(0) * 16).astype(np.uint16)
        Image.fromarray(pixels).save(f"{name}/slice.png")
    costs = runpy.run_path(ROOT / "examples" / "ct_region_of_interest.py")["main"]("train", "test")
    assert costs["oracle"]["tissue"] > costs["oracle"]["background"]


@pytest.mark.parametrize("page", PAGES_WITH_PYTHON, ids=lambda page: page.name)
def test_python_blocks_run(short_training, page):
    namespace = {}
    for code in find_code_blocks(page, "python"):
        exec(code, namespace)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_commands_parse_and_links_resolve(page):
    shell_text = "\n".join(find_code_blocks(page, "sh")).replace("\\\n", " ")
    for line in re.findall(r"^sr-region (.*)", shell_text, re.MULTILINE):
        parse_command(shlex.split(line, comments=True))
    links = re.findall(r"\]\((?!http)([^)#]+)", page.read_text(encoding="utf-8"))
    assert [link for link in links if not (page.parent / link).exists()] == []
