import json

from passsearch.cli import options
from passsearch.report.transforms import list_transforms, print_transforms


def run(as_json: options.JsonOption = False) -> None:
    """List the transforms that a search tries, and that `pin --step` takes."""
    if as_json:
        print(json.dumps(list_transforms(), indent=2))
    else:
        print_transforms()
