"""Looking keys up, by a direct index and by hashing, against a dictionary."""

import numpy as np
import pytest
from classical_models import lone, strings, tensor
from small_models import assert_gives

KEYS = {
    "close": np.arange(-40, 600, 2),
    "far apart": np.array([-(2**63), 2**63 - 1, *(i**5 for i in range(-300, 300))]),
    "int16": np.arange(-500, 500, 3, dtype=np.int16),
    "float32": np.float32([np.inf, *np.arange(-200, 200) / 8]),
    "float64": np.arange(600) * 2.0**-40,
    "strings": strings(*("x" * (i % 19) + str(i) for i in range(600))),
}


@pytest.mark.parametrize("dtype", [np.int16, np.float32, np.int64])
@pytest.mark.parametrize("name", KEYS)
def test_each_key_is_found_and_nothing_else(onnxrun, tmp_path, name, dtype):
    x = np.random.default_rng(0).choice(KEYS[name], 5000)
    keys = KEYS[name][1::2]
    entries = {key: position for position, key in enumerate(keys.tolist())}
    lists = {
        "keys_tensor": tensor(keys, keys.dtype),
        "values_tensor": tensor(range(len(keys)), dtype),
        "default_tensor": tensor([-7], dtype),
    }
    expected = np.array([entries.get(key, -7) for key in x.tolist()], dtype)
    proto = lone("LabelEncoder", x, version=4, **lists)
    assert_gives(onnxrun, tmp_path, proto, ({"x": x}, [expected]))
