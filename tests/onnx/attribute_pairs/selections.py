"""The Fourier transforms, and operators that select or sample."""

import numpy as np
from small_models import floats, integers

from . import RANDOM, by_reference, pairs

SWITCH = (0, 1)
SIGNAL = floats(2, 8, 1)
REPEATS = np.float32([[3, 1, 3], [2, 0, 2], [3, 1, 3]])
DETECTIONS = [abs(floats(1, 12, 4)), floats(1, 2, 12), integers(12), np.float32([0.2])]

PAIRS = [
    *pairs("DFT", [SIGNAL], {"axis": SWITCH, "inverse": SWITCH, "onesided": SWITCH}, opset=17),
    *pairs("STFT", [SIGNAL, np.array(2), floats(4)], {"onesided": SWITCH}, oracle=by_reference),
    *pairs("Unique", [REPEATS], {"axis": SWITCH, "sorted": SWITCH}),
    *pairs("NonMaxSuppression", DETECTIONS, {"center_point_box": SWITCH}),
]

WITHOUT_PAIR = {
    ("Bernoulli", "dtype"): RANDOM,
    ("Multinomial", "dtype"): RANDOM,
    ("Multinomial", "sample_size"): RANDOM,
}
