"""Calls a model from Python."""

import digits  # type: ignore[import-not-found]  # the build writes it
import numpy as np

image = np.zeros((1, 1, 12, 12))
image[..., 1:11, 6] = 1

with digits.Model() as model:
    probabilities = model(image=image)["probabilities"][0]

print(f"{probabilities.argmax()} with probability {probabilities.max():.3f}")
