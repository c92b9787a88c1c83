from pathlib import Path

from passsearch.cli import options
from passsearch.workflow.demo import demo

_BUDGET = "40s"


def run(budget: options.BudgetOption = _BUDGET) -> None:
    """Run `auto` on a bundled example, copied to ./passsearch-demo."""
    demo(Path("passsearch-demo"), options.parse_seconds(budget or _BUDGET))
