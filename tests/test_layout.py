"""What import-linter cannot hold of the design."""

from collections import Counter
from pathlib import Path

PACKAGE = Path(__file__).parents[1] / "passsearch"
MODULES = [path for path in PACKAGE.rglob("*.py") if "installed" not in path.relative_to(PACKAGE).parts]


def test_a_transform_is_named_in_few_files():
    assert 1 <= len([path for path in MODULES if "coarsen" in path.read_text().lower()]) <= 8


def test_no_folder_is_crowded():
    others = (path for name in ("tests", "benchmarks") for path in PACKAGE.with_name(name).rglob("*.py"))
    sizes = Counter(path.parent for path in (*MODULES, *others))
    assert len(sizes) > 10 and [folder for folder, size in sizes.items() if size > 16] == []
