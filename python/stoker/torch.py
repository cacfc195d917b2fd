"""For PyTorch: a loader as an IterableDataset, and sharded embedding tables as a Module."""

import copy
import sys
import warnings
from collections.abc import Callable, Generator, Iterable, Iterator, Mapping
from contextlib import closing, nullcontext
from multiprocessing.context import get_spawning_popen
from types import FrameType
from typing import Any

import torch
import torch.distributed
from torch.utils.data import IterableDataset, default_collate, get_worker_info

from stoker import _arguments, _engine
from stoker._embedding import ShardedEmbedding
from stoker._embedding_inputs import Bags, Table
from stoker._next_pass import NextPass, State, whole_epoch
from stoker._seeding import seeded
from stoker._timed_pass import TimedPass
from stoker._transfer import Counted, Destination, parse_device
from stoker.errors import ConfigError, StokerWarning
from stoker.loader import Batch, Loader, Path
from stoker.report import Report

__all__ = ["Bags", "Dataset", "ShardedEmbedding", "Table"]


def _is_in_worker() -> bool:
    return get_worker_info() is not None


def _is_idle_worker() -> bool:
    """The first worker reads everything: its loader has threads, and one memory budget."""
    worker = get_worker_info()
    return worker is not None and worker.id > 0


def _kept(value: Any) -> Any:
    """In a form that can be used again, to open the same loader in a spawned worker."""
    return list(value) if isinstance(value, Iterator) else value


def _destination(device: Any, pin_memory: bool | None) -> Destination:
    device = None if device is None else parse_device(device)
    if pin_memory is None:
        return Destination(device, pins=device is not None and device.type == "cuda")
    pins = _arguments.flag(pin_memory, "pin_memory")
    if pins and not torch.cuda.is_available():
        warnings.warn(
            "pin_memory is True, but PyTorch finds no CUDA device. Batches will not be pinned.",
            StokerWarning,
            stacklevel=3,
        )
        pins = False
    return Destination(device, pins)


def _refuse_second_batching(caller: FrameType) -> None:
    """A DataLoader tells its dataset nothing, so this looks at the fetcher that asks for a batch.
    One batch at a time with a collate_fn of the user's is a known way to pass batches through."""
    fetcher = caller.f_locals.get("self") if caller.f_code.co_name == "fetch" else None
    if getattr(fetcher, "auto_collation", False) is not True:
        return
    size = len(caller.f_locals.get("possibly_batched_index", ()))
    if size > 1 or getattr(fetcher, "collate_fn", None) is default_collate:
        raise ConfigError(
            f"the DataLoader has batch_size={size}, and would stack batches that "
            "stoker.torch.Dataset has made already. Use DataLoader(dataset, batch_size=None)."
        )


class Dataset(IterableDataset[Any]):
    """One rank's batches of torch tensors. Iterate over it, or over a DataLoader with
    `batch_size=None`; the batches and their order are the same with any number of workers.

    Args:
        data: As for `stoker.Loader`.
        batch_size: Rows per step on each rank.
        transform: Takes each batch, on the CPU, and returns what is delivered. While it runs, the
            global CPU generators of torch, numpy and random are seeded from the batch's place in
            the order, so that a random transform resumes exactly.
        device: Where to deliver the tensors. A CUDA device gets each batch during the step before.
        pin_memory: Use page-locked memory. Default: if `device` is a CUDA device.
        **options: The other arguments of `stoker.Loader`.

    Raises:
        Error: As `stoker.Loader` does. An exception of `transform` ends the pass.
    """

    def __init__(
        self,
        data: Path | Iterable[Path],
        batch_size: int,
        *,
        transform: Callable[[Batch], Any] | None = None,
        device: torch.device | str | int | None = None,
        pin_memory: bool | None = None,
        **options: Any,
    ) -> None:
        if (framework := options.pop("framework", "torch")) != "torch":
            raise ConfigError(
                f"framework is {framework!r}, but this dataset delivers torch tensors. "
                "Use stoker.Loader for others."
            )
        if transform is not None and not callable(transform):
            raise ConfigError(f"transform is {transform!r}, but must be a function of a batch.")
        self._transform = transform
        self._destination = _destination(device, pin_memory)
        self._is_placed_by_launcher = all(options.get(k) is None for k in ("rank", "world_size"))
        # May hold secrets.
        self._options = {name: _kept(value) for name, value in options.items()}
        self._options |= {"data": _kept(data), "batch_size": batch_size, "framework": "torch"}
        self._opened: Loader | None = Loader(**self._options)
        self._options |= {"rank": self.rank, "world_size": self.world_size}
        self._next_pass = NextPass(self._loader.state_dict())
        self._position: State | None = None  # of the latest pass, until another is asked for
        self._consumer = _engine.Consumer()

    @property
    def batch_size(self) -> int:
        return self._loader.batch_size

    @property
    def rank(self) -> int:
        return self._loader.rank

    @property
    def world_size(self) -> int:
        return self._loader.world_size

    @property
    def rows(self) -> int:
        """The rows of all ranks together, before `drop_last`."""
        return self._loader.rows

    @property
    def epoch(self) -> int:
        return int(self._next_pass.state()["epoch"])

    @property
    def steps_left(self) -> int:
        """The batches that the next pass would give."""
        self._loader.load_state_dict(self._next_pass.state())
        return self._loader.steps_left

    def __len__(self) -> int:
        """The steps of a whole epoch, the same on every rank."""
        return len(self._loader)

    def __iter__(self) -> Iterator[Any]:
        """A pass starts when its first batch is asked for, and ends any earlier one."""
        if _is_idle_worker():
            return iter(())
        self._check_place()
        self._position = None
        if self.steps_left == 0:
            # Used up now, since StatefulDataLoader drops unread the pass of a finished state.
            self._position = self._next_pass.start(_is_in_worker())[1]
            return iter(())
        return self._hand_over()

    def set_epoch(self, epoch: int) -> None:
        """Sets the epoch of the next pass. The same epoch again keeps a loaded position."""
        epoch = _arguments.integer(epoch, "epoch", 0, _arguments.MOST_INT64)
        state = self._next_pass.state()
        if epoch != state["epoch"]:
            state, self._position = whole_epoch(state, epoch), None
        elif self._next_pass.was_started_in_worker:
            self._position = None
        self._next_pass.move_to(state, is_from_set_epoch=True)

    def state_dict(self) -> dict[str, Any]:
        """The position after the batches handed over, as `stoker.Loader` gives it."""
        if _is_idle_worker():
            return {}
        if self._next_pass.was_started_in_worker and not _is_in_worker():
            raise ConfigError(
                "a DataLoader's worker reads this dataset ahead of its use, so the dataset cannot "
                "tell which batches were taken. Use num_workers=0, or save the state of "
                "torchdata's StatefulDataLoader."
            )
        return copy.deepcopy(self._position or self._next_pass.state())

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        """Makes the next pass, and only that one, go on from a saved position. One at the end of
        its epoch gives way to a later epoch that was set and has not begun."""
        if _is_idle_worker():
            return
        self._loader.load_state_dict(state)
        loaded = self._loader.state_dict()
        self._position = None
        # StatefulDataLoader passes a state on only when iterated, so after the loop's set_epoch().
        is_overtaken = self._next_pass.awaits_set_epoch_pass and self.epoch > loaded["epoch"]
        if not (is_overtaken and self._loader.steps_left == 0):
            self._next_pass.move_to(loaded)

    def report(self) -> Report:
        """As `stoker.Loader` gives it. The transform, and any wait for a copy, count as waiting."""
        if self._next_pass.was_started_in_worker and not _is_in_worker():
            raise ConfigError(
                "a DataLoader's worker reads this dataset, so this process has no figures. "
                "Use num_workers=0."
            )
        return Report(*self._loader._engine.report(self._consumer))

    def diagnose(self, step: Callable[[Any], object], **options: Any) -> Report:
        """As `stoker.Loader` does it. The transform and the copy to the device count as part of
        the step."""
        send = self._destination.sender()

        def prepare_and_step(batch: Batch) -> object:
            prepared = self._transformed(batch)
            return step(self._destination.move(prepared) if send is None else send(prepared)())

        return self._loader.diagnose(prepare_and_step if callable(step) else step, **options)

    def close(self) -> None:
        """Ends any pass and frees the buffers kept for the next. The dataset stays usable."""
        self._loader.close()

    def __enter__(self) -> "Dataset":
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def __repr__(self) -> str:
        return repr(self._loader).replace("stoker.Loader", "stoker.torch.Dataset", 1)

    def __getstate__(self) -> dict[str, Any]:
        if self._options.get("storage_options") and get_spawning_popen() is None:
            raise ConfigError(
                "this dataset has storage_options, which can hold secrets, so it is pickled only "
                "for a process that is being started. Save its state_dict(), or create it anew."
            )
        return self.__dict__ | {"_opened": None, "_consumer": None}

    def __setstate__(self, state: dict[str, Any]) -> None:
        self.__dict__.update(state, _consumer=_engine.Consumer())

    @property
    def _loader(self) -> Loader:
        """Its position is scratch: `_next_pass` and `_position` are the dataset's."""
        if self._opened is None:
            self._opened = Loader(**self._options)
        return self._opened

    def _check_place(self) -> None:
        group = torch.distributed
        if not (self._is_placed_by_launcher and group.is_available() and group.is_initialized()):
            return
        if (group.get_rank(), group.get_world_size()) != (self.rank, self.world_size):
            raise ConfigError(
                f"the dataset was created as rank {self.rank} of {self.world_size}, but this "
                f"process is now rank {group.get_rank()} of {group.get_world_size()}. Create it "
                "after init_process_group(), or give rank and world_size."
            )

    def _hand_over(self) -> Iterator[Any]:
        _refuse_second_batching(sys._getframe(1))
        if _is_in_worker() and (self._destination.moves or self._destination.pins):
            raise ConfigError(
                "device and pin_memory cannot work in a DataLoader's worker, whose batches travel "
                "through shared memory. Use num_workers=0, or leave them out."
            )
        with closing(self._run_pass(self._transformed, self._destination)) as batches:
            for _, batch in batches:
                yield batch

    # The rest also serves stoker.huggingface.

    def _transformed(self, batch: Batch) -> Any:
        if self._transform is None:
            return batch
        if (transformed := self._transform(batch)) is None:
            raise ConfigError(f"transform {self._transform!r} returned None. Return the batch.")
        return transformed

    def _rewind(self, epoch: int) -> None:
        """Like set_epoch(), but drops any loaded position."""
        self._position = None
        self._next_pass.move_to(whole_epoch(self._next_pass.state(), epoch))

    def _first_rows(self) -> Batch:
        """A batch that has rows, whatever this rank's share. It disturbs no pass."""
        options = self._options.copy()
        options.update(rank=0, world_size=1, shuffle=False, drop_last=False, threads=1)
        with Loader(**options) as loader:
            return next(iter(loader))

    def _run_pass(
        self, prepare: Callable[[Batch], Any], destination: Destination
    ) -> Generator[Counted, None, None]:
        """`prepare` stands in for the transform, and should call `_transformed`."""
        if self._next_pass.was_finished and self._options.get("shuffle"):
            warnings.warn(
                f"This pass repeats epoch {self.epoch} in the same shuffled order. "
                "Call set_epoch() before each pass.",
                StokerWarning,
                stacklevel=3,
            )
        ticket, start = self._next_pass.start(_is_in_worker())
        self._position = position = dict(start)
        # Closed explicitly, since a traceback that is kept would keep their threads.
        with (
            closing(self._prepared(start, prepare)) as prepared,
            closing(destination.deliver(prepared)) as delivered,
        ):
            # The loader takes a transform for part of the step, and a batch taken ahead for used.
            for counted in TimedPass(delivered, self._consumer, lambda counted: counted[0]):
                position["step"] += 1
                yield counted
        self._next_pass.finish(ticket)

    def _prepared(
        self, start: State, prepare: Callable[[Batch], Any]
    ) -> Generator[Counted, None, None]:
        self._loader.load_state_dict(start)
        place = (int(self._options.get("seed", 0)), start["epoch"], start["earlier"], self.rank)
        for step, batch in enumerate(self._loader, start["step"]):
            rows = len(next(iter(batch.values())))
            with nullcontext() if self._transform is None else seeded(*place, step):
                prepared = prepare(batch)
            yield rows, prepared
