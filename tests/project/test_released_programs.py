"""The programs and commands of release 0.1.0's manual keep working."""

import re
import shlex
import shutil
from pathlib import Path

import pytest
from PIL import Image

from sr_scripts.main import parse_command

MANUAL = (Path(__file__).parent / "version1" / "manual.md").read_text(encoding="utf-8")
PAGES = dict(re.findall(r"^## (\S+)\n(.*?)(?=^## |\Z)", MANUAL, re.DOTALL | re.MULTILINE))
COMMANDS = [shlex.split(line, comments=True) for line in re.findall(r"^sr-region (.*)", MANUAL, re.MULTILINE)]
COMMANDS_IN_PROSE = [
    "demo --output demo --overwrite",
    "bench --images photos/",
    "train-agent --task SRRegionMixed-v0 --images a --validation b --split all --algorithm sb3-ppo --output run",
    "train-agent --network paper --discount 0 --no-hindsight --more-regions 4 9 --more-segmenters grid --output run",
    "evaluate --agent package.module:name --trusted --crop None --cost-weight 0 --regions 3",
    "report --images a --train-images b --agent c d --task SRRegionMixed-v0 --only scores regions neighbour",
    "models edsr --images a --lr-images b --scale 2 --metrics psnr rmse ifc --record Set5 --json",
    "models --networks",
    "train-zoo edsr-s --images a --zones specialists --batch 8 --features vgg --output run",
]

pytestmark = pytest.mark.filterwarnings("ignore:left out", "ignore:.*other weights")


@pytest.mark.parametrize("page", [page for page, text in PAGES.items() if "```python" in text])
def test_released_python_program_runs(short_training, capsys, page):
    namespace = {"__name__": "released"}
    for code in re.findall(r"```python\n(.*?)```", PAGES[page], re.DOTALL):
        exec(code, namespace)
    if page.startswith("examples/"):
        namespace["main"](**({"updates": 2} if "cleanrl" in page else {}))
    if "print(" in PAGES[page]:
        assert re.search(r"\d", capsys.readouterr().out)


@pytest.mark.parametrize("arguments", COMMANDS + [line.split() for line in COMMANDS_IN_PROSE], ids=" ".join)
def test_released_command_parses(arguments):
    assert type(parse_command(arguments)).__module__.endswith(arguments[0].replace("-", "_"))


def test_released_commands_run_in_sequence(short_training, run_command):
    """Those that need no download, with fewer steps."""
    Path("scans").mkdir()
    for index, name in enumerate(["train", "test"]):
        Path("scans", name).mkdir()
        shutil.copy(f"photos/{index}.png", f"scans/{name}")
    Image.open("photos/0.png").resize((32, 28)).save("photo.jpg")
    extra_arguments = {
        "train-agent": ["--steps", 128],
        "train-zoo": ["--steps", 2],
        "upscale": ["--overwrite"],
        "evaluate": ["--episodes", 2],
        "sweep": ["--episodes", 1],
    }
    skipped_arguments = {"B100", "DIV2K-train", "--objective", "other-photos/", "scans/"}
    for arguments in COMMANDS:
        if skipped_arguments.isdisjoint(arguments):
            run_command(*arguments, *extra_arguments.get(arguments[0], []))
    expected_paths = ["runs/agent/tensorboard", "runs/scans/weights.safetensors", "runs/selector", "results"]
    assert [path for path in expected_paths if not Path(path).exists()] == []
    assert Image.open("large.png").size == (128, 112)
