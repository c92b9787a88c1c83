"""Steps that change which thread does what. Each thread's arithmetic keeps its order, so results keep their bits."""

from passsearch.transforms.restructure.jam import Jam, Retile
from passsearch.transforms.restructure.private_bins import PrivateBins
from passsearch.transforms.restructure.spread import Spread
from passsearch.transforms.restructure.stage import Staged

__all__ = ["Jam", "PrivateBins", "Retile", "Spread", "Staged"]
