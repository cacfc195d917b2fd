import os
import sys
from collections.abc import Sequence

from stoker import _engine
from stoker.cnn._options import parse_options
from stoker.cnn._ranks import Place, launched_place, start_ranks
from stoker.errors import ConfigError, Error


def _run(words: Sequence[str]) -> int:
    options = parse_options(words)
    options.out.mkdir(parents=True, exist_ok=True)
    _engine.save_report(None, os.fsencode(options.out), [], options.force)
    place = launched_place(options.out)
    if place is None and options.num_gpus and options.num_gpus > 1:
        return start_ranks(options.num_gpus, words)
    if place and options.num_gpus not in (None, place.world_size):
        raise ConfigError(
            f"--num-gpus is {options.num_gpus}, but the launcher started {place.world_size} ranks. "
            "Leave it out."
        )
    try:
        from stoker.cnn._run import run  # PyTorch takes seconds to import
    except ModuleNotFoundError as error:
        raise ConfigError(f"{error} in {sys.executable}. Install torch and torchvision.") from None
    run(options, place or Place())
    return 0


def main() -> int:
    try:
        return _run(sys.argv[1:])
    except KeyboardInterrupt:
        return 130
    except (Error, OSError) as error:
        sys.stderr.write(f"error: {error}\n")  # in one piece, since all ranks may fail at once
        return 2 if isinstance(error, ConfigError) else 1


if __name__ == "__main__":
    sys.exit(main())
