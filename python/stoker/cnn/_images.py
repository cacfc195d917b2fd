"""Batches of uint8 images, with their channels last, and labels: on the device."""

from collections.abc import Iterator
from functools import partial
from itertools import chain, repeat

import torch

import stoker
from stoker.cnn._options import Options
from stoker.errors import DataError
from stoker.loader import Batch
from stoker.torch import Dataset


def synthetic_batch(options: Options, device: torch.device) -> Batch:
    shape = (options.batch_size, options.image_size, options.image_size, 3)
    return {
        "image": torch.randint(256, shape, dtype=torch.uint8, device=device),
        "label": torch.randint(options.num_classes, shape[:1], device=device),
    }


def _check_labels(classes: int, batch: Batch) -> Batch:
    """On the CPU: a GPU would only say that some kernel's assertion has failed."""
    labels = batch["label"]
    if labels.dim() != 1:
        raise DataError(
            f"each image has labels of shape {list(labels.shape[1:])}, but must have one class. "
            "Name another --label-column."
        )
    if len(wrong := labels[(labels < 0) | (labels >= classes)]):
        raise DataError(
            f"an image has the label {int(wrong[0])}, but the model's classes are 0 to "
            f"{classes - 1}. Raise --num-classes, or use labelled images."
        )
    return batch


class RealImages:
    """Full batches without end: data with too few images is read for several epochs."""

    def __init__(self, options: Options, device: torch.device, world_size: int) -> None:
        image = stoker.Image(
            options.image_column, size=options.image_size, crop="random", flip=True, layout="hwc"
        )
        self.dataset = Dataset(
            options.data,
            batch_size=options.batch_size,
            columns={"image": image, "label": stoker.Column(options.label_column, dtype="int64")},
            shuffle=True,
            threads=options.threads,
            memory=options.memory,
            direct_io=options.direct,
            storage_options=dict(option.split("=", 1) for option in options.storage),
            transform=partial(_check_labels, options.num_classes),
            device=device,
        )
        self.warnings = []
        if (rows := self.dataset.rows) < world_size:
            found = f"{rows} images for {world_size} ranks" if rows else "no images"
            raise DataError(f"{' '.join(options.data)}: there are {found}. Check --data.")
        needed = (options.warmup_steps + options.steps) * options.batch_size * world_size
        if needed > rows:
            self.warnings.append(
                f"The steps take {needed:,} images, but the data has {rows:,}, "
                "so they are read again, with a pause at the start of each epoch."
            )

    def __iter__(self) -> Iterator[Batch]:
        size, rest = self.dataset.batch_size, None
        for batch in chain.from_iterable(repeat(self.dataset)):
            if rest is not None:  # an epoch's last batches are short
                batch = {name: torch.cat([rest[name], batch[name]]) for name in batch}
            rows = len(batch["label"])
            if rows >= size:
                yield {name: column[:size] for name, column in batch.items()}
                batch = {name: column[size:] for name, column in batch.items()}
            rest = None if rows == size else batch
