"""The size of each directory, and the contents of the wheel. import-linter checks the imports, in `make lint`."""

import configparser
from collections import Counter
from pathlib import Path

ROOT = Path(__file__).parents[2]
SOURCE_DIRECTORIES = [ROOT / path for path in ("sr_zoo", "sr_env", "agents/sr_agents", "scripts/sr_scripts")]
MAX_MODULES_PER_DIRECTORY = 16


def test_no_directory_has_too_many_modules():
    directories = [*SOURCE_DIRECTORIES, ROOT / "tests", ROOT / "examples"]
    module_counts = Counter(path.parent for directory in directories for path in directory.rglob("*.py"))
    assert {path: count for path, count in module_counts.items() if count > MAX_MODULES_PER_DIRECTORY} == {}


def test_wheel_lists_every_package():
    config = configparser.ConfigParser()
    config.read(ROOT / "setup.cfg")
    package_names = {
        ".".join(path.parent.relative_to(directory.parent).parts)
        for directory in SOURCE_DIRECTORIES
        for path in directory.rglob("*.py")
    }
    assert set(config["options"]["packages"].split()) == package_names
