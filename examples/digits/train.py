"""Trains the demo's digit classifier on generated glyphs, and writes the ONNX files and digits.txt beside itself."""

import warnings
from pathlib import Path

import numpy as np
import torch
from numpy.typing import NDArray
from torch import nn

HERE = Path(__file__).parent
SIDE = 12
SHADES = " .:+#"  # from paper to ink; classify.c reads the same
SAMPLE = [3, 1, 4, 1, 5, 9]

# Each digit is one stroke of the pen, through points (x, y) of a grid 4 wide and 8 high.
STROKES: list[list[tuple[float, float]]] = [
    [(1, 0), (3, 0), (4, 2), (4, 6), (3, 8), (1, 8), (0, 6), (0, 2), (1, 0)],
    [(1, 2), (2.5, 0), (2.5, 8)],
    [(0, 1), (1, 0), (3, 0), (4, 1), (4, 3), (0, 8), (4, 8)],
    [(0, 0), (3, 0), (4, 2), (2, 4), (4, 5), (4, 7), (3, 8), (0, 8)],
    [(3, 8), (3, 0), (0, 5.5), (4, 5.5)],
    [(4, 0), (0, 0), (0, 3.5), (3, 3.5), (4, 5), (4, 7), (3, 8), (0, 8)],
    [(3, 0), (1, 1), (0, 4), (0, 7), (1, 8), (3, 8), (4, 7), (4, 5), (3, 4), (0, 4)],
    [(0, 0), (4, 0), (1.5, 8)],
    [(1, 0), (3, 0), (4, 2), (0, 6), (1, 8), (3, 8), (4, 6), (0, 2), (1, 0)],
    [(4, 4), (1, 4), (0, 3), (0, 1), (1, 0), (3, 0), (4, 1), (4, 4), (3, 7), (1, 8)],
]


def draw(digit: int, rng: np.random.Generator, shake: float = 1.0) -> NDArray[np.float32]:
    """Renders a digit with a shaky hand, at a random size and slant, on noisy paper."""
    points = np.array(STROKES[digit]) - (2, 4) + rng.normal(0, 0.3 * shake, (len(STROKES[digit]), 2))
    points = points @ (np.diag([1.6, 1.1]) + rng.normal(0, 0.15 * shake, (2, 2)))
    points += (SIDE - 1) / 2 + rng.normal(0, 0.6 * shake, 2)
    pixels = np.stack(np.meshgrid(np.arange(SIDE), np.arange(SIDE)), axis=-1)[:, :, None]
    offset, segment = pixels - points[:-1], np.diff(points, axis=0)
    along = ((offset * segment).sum(-1) / (segment * segment).sum(-1)).clip(0, 1)
    distance = np.linalg.norm(offset - along[..., None] * segment, axis=-1).min(-1)
    ink = (rng.uniform(1.1, 1.5) - distance).clip(0, 1) + rng.normal(0, 0.15 * shake, (SIDE, SIDE))
    return np.asarray(ink.clip(0, 1), dtype=np.float32)


def batch(size: int, rng: np.random.Generator) -> tuple[torch.Tensor, torch.Tensor]:
    labels = rng.integers(0, 10, size)
    return torch.from_numpy(np.stack([draw(int(d), rng) for d in labels])[:, None]), torch.from_numpy(labels)


def train(model: nn.Module, steps: int, rng: np.random.Generator, name: str) -> None:
    """Trains model further, reports its accuracy on glyphs that it has not seen, and exports it."""
    optimizer = torch.optim.Adam(model.parameters(), lr=0.005)
    for _ in range(steps):
        images, labels = batch(64, rng)
        optimizer.zero_grad()
        torch.autograd.backward(nn.functional.cross_entropy(model(images), labels))
        optimizer.step()
    images, labels = batch(2000, np.random.default_rng(1))
    print(f"{name}: {(model(images).argmax(1) == labels).float().mean():.1%} right")
    # The TorchScript exporter writes the smaller file, with no source paths in it.
    with warnings.catch_warnings(action="ignore"):
        torch.onnx.export(
            nn.Sequential(model, nn.Softmax(1)),
            (images[:1],),
            HERE / name,
            input_names=["image"],
            output_names=["probabilities"],
            dynamo=False,
        )


def main() -> None:
    torch.manual_seed(0)
    torch.set_num_threads(1)
    rng = np.random.default_rng(0)
    model = nn.Sequential(
        nn.Conv2d(1, 8, 3, padding=1),
        nn.ReLU(),
        nn.Conv2d(8, 16, 3, stride=2, padding=1),
        nn.ReLU(),
        nn.MaxPool2d(2),
        nn.Flatten(),
        nn.Linear(16 * (SIDE // 4) ** 2, 32),
        nn.ReLU(),
        nn.Linear(32, 10),
    )
    train(model, 100, rng, "first.onnx")
    train(model, 600, rng, "retrained.onnx")
    model[3] = nn.LeakyReLU(0.1)
    train(model, 100, rng, "leaky.onnx")

    picture = np.hstack([draw(d, rng, shake=0.4) for d in SAMPLE])
    levels = np.rint(picture * (len(SHADES) - 1)).astype(int)
    (HERE / "digits.txt").write_text("".join("".join(SHADES[v] for v in line).rstrip() + "\n" for line in levels))


if __name__ == "__main__":
    main()
