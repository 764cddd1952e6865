"""Where the `tidlperf` command starts, and `python -m tidlperf` too."""

import gc


def main() -> None:
    # A command is short and makes few cycles. Collecting among the imports and a long log's tables only costs time.
    gc.disable()
    from tidlperf import cli

    try:
        cli.main()
    finally:
        gc.freeze()  # or Python collects once more on its way out


if __name__ == "__main__":
    main()
