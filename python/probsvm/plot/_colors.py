"""The colours of the classes, the same in every plot."""

from typing import Any

import numpy as np
from matplotlib import colormaps
from matplotlib.colors import to_rgba_array

# Seven colours of Okabe and Ito and three of Tol, distinguishable with colour blindness.
_PALETTE = to_rgba_array(
    "#0072b2 #e69f00 #009e73 #cc79a7 #56b4e9 #d55e00 #f0e442 #332288 #882255 #bbbbbb".split()  # noqa: SIM905
)
DISTINCT_COLOR_COUNT = len(_PALETTE)
# For marks that belong to no class.
NEUTRAL = "0.25"


def get_class_colors(classes: np.ndarray) -> np.ndarray:
    """Return an RGBA row for each class. It follows the sorted labels, in whatever order given."""
    golden_ratio = (5**0.5 - 1) / 2
    extra_colors = colormaps["turbo"](np.arange(len(classes)) * golden_ratio % 1)
    colors = np.vstack(
        [_PALETTE, mix_with_white(_PALETTE, 0.45), _PALETTE * (0.55, 0.55, 0.55, 1), extra_colors]
    )
    return colors[np.argsort(np.argsort(classes))]


def mix_with_white(colors: np.ndarray, strength: Any) -> np.ndarray:
    """Mix colours with white, from white itself at a `strength` of 0 to no change at 1."""
    return 1 - np.asarray(strength)[..., None] * (1 - colors)
