"""Where the `tidlperf` command starts, and `python -m tidlperf` too."""

import gc


def main() -> None:
    # A command is short-lived and makes few reference cycles, so the garbage collector would only cost time.
    gc.disable()
    from tidlperf import cli

    try:
        cli.main()
    finally:
        gc.freeze()  # otherwise Python still collects garbage at exit


if __name__ == "__main__":
    main()
