"""Trains digits.onnx on scikit-learn's handwritten digits, and writes a held-out sample beside it.

The data is the UCI "Optical Recognition of Handwritten Digits" set, by E. Alpaydin and C. Kaynak.

    pip install torch onnx scikit-learn
    python examples/train_digits.py
"""

import pathlib

import numpy as np
import torch
from sklearn.datasets import load_digits
from torch import nn

FOLDER = pathlib.Path(__file__).parent
EPOCHS, BATCH, HELD_OUT = 20, 64, 297


class Classifier(nn.Module):
    """Takes float32[batch,1,8,8] with ink from 0 to 16, and gives each picture's digit."""

    def __init__(self) -> None:
        super().__init__()
        self.layers = nn.Sequential(
            nn.Conv2d(1, 16, 3, padding=1),
            nn.BatchNorm2d(16),
            nn.ReLU(),
            nn.Conv2d(16, 32, 3, padding=1),
            nn.BatchNorm2d(32),
            nn.ReLU(),
            nn.MaxPool2d(2),
            nn.Flatten(),
            nn.Linear(32 * 4 * 4, 10),
        )

    def scores(self, pixels: torch.Tensor) -> torch.Tensor:
        return self.layers(pixels / 16)

    def forward(self, pixels: torch.Tensor) -> torch.Tensor:
        return self.scores(pixels).argmax(1)


def train(model: Classifier, pictures: torch.Tensor, digits: torch.Tensor) -> None:
    optimiser = torch.optim.Adam(model.parameters(), 2e-3)
    for _ in range(EPOCHS):
        for batch in torch.randperm(len(digits)).split(BATCH):
            optimiser.zero_grad()
            nn.functional.cross_entropy(model.scores(pictures[batch]), digits[batch]).backward()
            optimiser.step()
    model.eval()


def main() -> None:
    torch.manual_seed(0)
    data = load_digits()
    pictures, digits = torch.tensor(data.images, dtype=torch.float32)[:, None], torch.tensor(data.target)
    model = Classifier()
    train(model, pictures[:-HELD_OUT], digits[:-HELD_OUT])
    right = int((model(pictures[-HELD_OUT:]) == digits[-HELD_OUT:]).sum())
    print(f"{right} of {HELD_OUT} held-out pictures are classified correctly")

    sample = -HELD_OUT + int(np.flatnonzero(data.target[-HELD_OUT:] == 7)[0])
    np.savetxt(FOLDER / "digit.txt", data.images[sample], fmt="%2d")
    np.save(FOLDER / "digit.npy", pictures[sample][None].numpy())
    torch.onnx.export(
        model,
        (pictures[:1],),
        FOLDER / "digits.onnx",
        input_names=["pixels"],
        output_names=["digit"],
        dynamic_axes={"pixels": {0: "batch"}, "digit": {0: "batch"}},
        opset_version=17,
        dynamo=False,
    )


if __name__ == "__main__":
    main()
