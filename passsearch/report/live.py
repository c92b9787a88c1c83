"""The live display of a search."""

import time
from collections.abc import Sequence

from rich.console import Group
from rich.live import Live
from rich.text import Text

from passsearch.evaluate.targets import Target
from passsearch.report.terminal import console, percent, say, short_name, table
from passsearch.search.ray.scheduling import Standing

# Where output goes to a file, a line is printed this often instead.
_LOG_SECONDS = 15.0


class LiveProgress:
    def __init__(self) -> None:
        self._targets: Sequence[Target] = ()
        self._standings: dict[str, Standing] = {}
        self._phase = ""
        self._started = self._logged = time.monotonic()
        self._live = Live(console=console(), get_renderable=self._render, transient=True, refresh_per_second=4)

    def __enter__(self) -> "LiveProgress":
        if self._live.console.is_terminal:
            self._live.start()
        return self

    def __exit__(self, *_: object) -> None:
        self._live.stop()

    def begin(self, targets: Sequence[Target]) -> None:
        self._targets = targets

    def phase(self, text: str) -> None:
        self._phase = text
        if not self._live.is_started:
            say(self._heading())

    def update(self, key: str, standing: Standing) -> None:
        self._standings[key] = standing
        if not self._live.is_started and time.monotonic() - self._logged >= _LOG_SECONDS:
            self._logged = time.monotonic()
            self._live.console.print(self._render())

    def _heading(self) -> str:
        return f"[{time.monotonic() - self._started:4.0f} s] {self._phase}"

    def _render(self) -> Group:
        rows = []
        for target in self._targets:
            standing = self._standings.get(target.key)
            progress = (str(standing.trials), f"{standing.speedup:.2f}x") if standing else ("", "")
            block = "x".join(map(str, target.block))
            rows.append((short_name(target.kernel.code.name), block, percent(target.share), *progress))
        return Group(Text(self._heading()), table(("kernel", "block", ">GPU time", ">trials", ">best so far"), rows))


class NoProgress:
    def begin(self, targets: Sequence[Target]) -> None: ...

    def phase(self, text: str) -> None: ...

    def update(self, key: str, standing: Standing) -> None: ...
