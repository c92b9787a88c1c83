"""Steps that change which thread does what. Each thread's arithmetic keeps its order, so results keep their bits."""

from passsearch.transforms.restructure.jam import Jam, Retile

__all__ = ["Jam", "Retile"]
