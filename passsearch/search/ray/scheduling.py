"""Shares the budget among targets: by their GPU time, and by whether they still gain."""

from collections.abc import Mapping
from dataclasses import dataclass

# Trials without a gain that halve a target's claim, and that end its search.
_HALF_LIFE = 60
_PATIENCE = 1500
_MIN_WIDTH = 2
# Short kernels leave most of their part unused.
_GPU_OVERBOOKING = 2


@dataclass(frozen=True)
class Standing:
    """How one target's search stands."""

    trials: int = 0
    speedup: float = 1.0
    trials_since_gain: int = 0
    seconds: float = 0.0


@dataclass(frozen=True)
class Budget:
    seconds: float
    shares: Mapping[str, float]
    # Targets that are searched at once, and recipes that are in flight at once.
    lanes: int
    width: int

    def widths(self, running: Mapping[str, Standing]) -> dict[str, int]:
        """How many recipes each running target may have in flight."""
        claims = {
            key: self.shares[key] / standing.speedup**0.5 / (1 + standing.trials_since_gain / _HALF_LIFE)
            for key, standing in running.items()
        }
        total = sum(claims.values()) or 1.0
        return {key: max(_MIN_WIDTH, round(self.width * claim / total)) for key, claim in claims.items()}

    def gpu_share(self, width: int) -> float:
        """The part of the GPU's time that a target may take, so that a long kernel does not starve the others."""
        return min(1.0, _GPU_OVERBOOKING * width / self.width)

    def should_stop(self, key: str, standing: Standing, others_wait: bool) -> bool:
        allowance = self.seconds * self.lanes * self.shares[key] / (sum(self.shares.values()) or 1.0)
        return standing.trials_since_gain >= _PATIENCE or (others_wait and standing.seconds >= allowance)
