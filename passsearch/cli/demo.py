from pathlib import Path

from passsearch.cli import options
from passsearch.workflow.demo import demo


def run(budget: options.BudgetOption = "20s") -> None:
    """Run `auto` on a bundled example, copied to ./passsearch-demo."""
    demo(Path("passsearch-demo"), options.parse_seconds(budget))
