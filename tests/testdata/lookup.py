"""Uses the Python loader of the tests' lookup model. The argument is the weights folder of another checkpoint."""

import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import model as generated
import numpy as np
import pytest

x = np.array([[1, 2], [3, 4]], np.float32)
ids = np.array([2, 0])
model = generated.Model(threads=3)
assert model.threads == 3
assert [(t.name, t.shape) for t in model.entries["main"].inputs] == [("x", (-1, 2)), ("ids", (-1,)), ("count", ())]

first = model(x, ids, 3)
assert model(x=x[:1] * 5, count=0, ids=[1])["y"].tolist() == [[10, 20]]
assert {name: a.tolist() for name, a in first.items()} == {"y": [[2, 4], [6, 8]], "rows": [30, 10], "range": [0, 1, 2]}
assert [a.dtype for a in first.values()] == [np.float32, np.float32, np.int64]
assert model.run({"x": x[:0], "ids": [], "count": 0})["y"].shape == (0, 2)

misaligned = np.frombuffer(b"\0" + x.tobytes(), np.float32, offset=1).reshape(2, 2)
read_only = np.frombuffer(x.tobytes(), np.float32).reshape(2, 2)
assert model(read_only, ids, 0)["y"].tolist() == [[2, 4], [6, 8]]
for same in [x.astype(np.float64), x.astype(np.int32), x.astype(">f4"), np.asfortranarray(x), x.tolist(), misaligned]:
    assert model(same, ids.astype(np.int32), 1.0)["y"].tolist() == [[2, 4], [6, 8]]

for args, named, words in [
    ((x, ids), {}, r"takes 'x' f32\[batch,2\], 'ids' i64\[batch\], 'count' i64\[\]"),
    ((x, ids, 1), {"typo": 1}, "typo"),
    ((x, ids, 1), {"x": x}, "twice"),
    ((x, ids, 1, 1), {}, "got 4 inputs"),
    ((x[0], ids, 1), {}, r"'x' must be f32\[batch,2\], not float32\[2\]"),
    ((x[:, :1], ids, 1), {}, r"f32\[batch,2\]"),
    ((x, ids[:1], 1), {}, "ids"),
    ((x, [0.5, 1], 1), {}, r"'ids' must be i64\[batch\].*do not all fit"),
    ((x.astype(np.float64) * 1e300, ids, 1), {}, "do not all fit"),
    ((x, ["a", "b"], 1), {}, r"'ids' must be i64\[batch\]"),
    ((x, [0, 3], 1), {}, "range"),
]:
    with pytest.raises(generated.InputError, match=words):
        model(*args, **named)
    assert model(x, ids, 0)["rows"].tolist() == [30, 10]

with ThreadPoolExecutor(8) as pool:
    lengths = [i % 9 for i in range(400)]
    for n, out in zip(lengths, pool.map(lambda n: model(np.full((n, 2), n), [1] * n, n), lengths), strict=True):
        assert out["y"].tolist() == [[2 * n, 2 * n]] * n
        assert out["range"].tolist() == list(range(n))

with generated.Model(weights=sys.argv[1]) as other:
    assert other(x, ids, 0)["y"].tolist() == [[5, 10], [15, 20]]
    assert model(x, ids, 0)["y"].tolist() == [[2, 4], [6, 8]]
with pytest.raises(generated.Error, match="no such folder"):
    generated.Model(weights="no such folder")

model.close()
with pytest.raises(generated.Error, match="closed"):
    model(x, ids, 0)
assert str(Path(generated.__file__).parent) not in Path("/proc/self/maps").read_text()
assert first["y"].tolist() == [[2, 4], [6, 8]]
