"""Train a small PyTorch model on Parquet shards, with a validation split.

./dev demo    # writes the shards
./dev run python examples/train_torch.py build/demo/train
"""

import argparse
from typing import Literal

import torch

import stoker

FEATURES = ("col1", "col2", "col3", "col4")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data")
    parser.add_argument("--epochs", type=int, default=2)
    arguments = parser.parse_args()

    columns = {"labels": stoker.Column("label", dtype="int64")}
    columns |= {name: stoker.Column(shape=(16, 16, -1), dtype="float32") for name in FEATURES}

    def load(split: Literal["train", "validation"]) -> stoker.Loader:
        return stoker.Loader(
            arguments.data,
            batch_size=512,
            columns=columns,
            shuffle=split == "train",
            split=split,
            validation_fraction=0.1,
            memory="256MiB",
            framework="torch",
        )

    train, validation = load("train"), load("validation")

    model = torch.nn.Sequential(
        torch.nn.Linear(4096, 64), torch.nn.ReLU(), torch.nn.Linear(64, 1000)
    )
    optimizer = torch.optim.Adam(model.parameters())

    def loss_of(batch: dict[str, torch.Tensor]) -> torch.Tensor:
        features = torch.cat([batch[name].flatten(1) for name in FEATURES], dim=1)
        return torch.nn.functional.cross_entropy(model(features), batch["labels"])

    for epoch in range(arguments.epochs):
        for batch in train:
            optimizer.zero_grad()
            torch.autograd.backward(loss_of(batch))
            optimizer.step()
        with torch.no_grad():
            total = sum(loss_of(batch).item() * len(batch["labels"]) for batch in validation)
        print(f"epoch {epoch}: validation loss {total / validation.rows:.3f}")
    print(train.report())


if __name__ == "__main__":
    main()
