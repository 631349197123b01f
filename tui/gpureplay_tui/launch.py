"""The two commands' entry points, which tune the process before anything heavy is imported."""

import atexit
import gc
import os


def command_line() -> None:
    _tune()
    from gpureplay_tui.cli.main import main

    gc.freeze()
    main()


def debugger() -> None:
    _tune()
    from gpureplay_tui.cli.tui import main

    gc.freeze()
    main()


def _tune() -> None:
    # We call no BLAS, whose threads would spin on the cores that shaders need.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    # Start-up makes many objects and little garbage, and none is worth collecting at the exit.
    gc.set_threshold(100_000)
    atexit.register(gc.freeze)
