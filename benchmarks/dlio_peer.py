"""Start DLIO 2.0 from PyPI, with a tracer that does nothing in place of the one it would build."""

import sys
from importlib import import_module
from types import ModuleType
from typing import Any


class _Nothing:
    def __init__(self, *_: object, **__: object) -> None:
        pass

    def __getattr__(self, name: str) -> Any:
        """Decorators and iterators give back what they were given."""
        return lambda given=None, *_, **__: given

    def __enter__(self) -> "_Nothing":
        return self

    def __exit__(self, *_: object) -> None:
        pass

    @staticmethod
    def initialize_log(*_: object, **__: object) -> "_Nothing":
        return _Nothing()


if __name__ == "__main__":
    tracer = ModuleType("dftracer.logger")
    vars(tracer).update(dftracer=_Nothing, dft_fn=_Nothing, DFTRACER_ENABLE=False)
    sys.modules.update({"dftracer": ModuleType("dftracer"), "dftracer.logger": tracer})
    sys.argv[0] = "dlio_benchmark"
    import_module("dlio_benchmark.main").main()
