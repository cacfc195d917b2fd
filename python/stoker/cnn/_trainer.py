"""A model, and its training step."""

import os

import torch
from torch.nn.parallel import DistributedDataParallel
from torchvision import models

from stoker.cnn._options import Options
from stoker.cnn._ranks import Place
from stoker.errors import ConfigError
from stoker.loader import Batch

# Of ImageNet's channels, on the scale of uint8.
_MEAN = (123.675, 116.28, 103.53)
_DEVIATION = (58.395, 57.12, 57.375)


def choose_device(wanted: str, place: Place) -> torch.device:
    if wanted == "cpu" or (wanted == "auto" and not torch.cuda.is_available()):
        return torch.device("cpu")
    count = torch.cuda.device_count()
    # With --gpus-per-task, Slurm shows each rank only its own.
    index = 0 if count == 1 and "SLURM_GPUS_PER_TASK" in os.environ else place.local_rank
    if index >= count:
        raise ConfigError(
            f"not enough GPUs: {place.world_size} asked for, but PyTorch finds {count} on "
            f"{os.uname().nodename}. Ask for fewer, or add hosts through a launcher."
        )
    return torch.device("cuda", index)


def _network(options: Options) -> torch.nn.Module:
    network: torch.nn.Module
    if options.model == "inception3":
        network = models.inception_v3(
            num_classes=options.num_classes, aux_logits=False, init_weights=False
        )
    else:  # torchvision's strides are those of v1.5
        network = models.resnet50(num_classes=options.num_classes, zero_init_residual=True)
    return network


class Trainer:
    """SGD with momentum from random weights; through DDP if a process group exists."""

    def __init__(self, options: Options, device: torch.device) -> None:
        torch.backends.cudnn.benchmark = True
        network = _network(options).to(device, memory_format=torch.channels_last)  # type: ignore[call-overload]
        if torch.distributed.is_initialized():
            network = DistributedDataParallel(network, gradient_as_bucket_view=True)
        self._network = network
        self._device = device
        self._uses_fp16 = options.use_fp16
        self._optimizer = torch.optim.SGD(
            network.parameters(), lr=0.01, momentum=0.9, weight_decay=1e-4
        )
        amp = torch.amp if hasattr(torch.amp, "GradScaler") else torch.cuda.amp  # before 2.3
        self._scaler = amp.GradScaler(enabled=options.use_fp16 and device.type == "cuda")
        self._mean, self._deviation = torch.tensor([_MEAN, _DEVIATION], device=device)

    def step(self, batch: Batch) -> float:
        """Returns the loss when the device has done the whole step."""
        images = batch["image"].sub(self._mean).div_(self._deviation).permute(0, 3, 1, 2)
        with torch.autocast(self._device.type, torch.float16, enabled=self._uses_fp16):
            loss = torch.nn.functional.cross_entropy(self._network(images), batch["label"])
        self._optimizer.zero_grad()
        torch.autograd.backward(self._scaler.scale(loss))
        self._scaler.step(self._optimizer)
        self._scaler.update()
        return loss.item()
