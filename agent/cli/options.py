"""What the long-running commands share: number options and a progress bar."""

import argparse
from collections.abc import Callable
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from rich.progress import Progress


def count(least: int) -> Callable[[str], int]:
    """An argparse type for a whole number of at least `least`."""

    def number(text: str) -> int:
        if int(text) < least:
            raise argparse.ArgumentTypeError(f"{text} is less than {least}")
        return int(text)

    return number


def progress_bar() -> "Progress":
    """On standard error."""
    from rich.console import Console
    from rich.progress import Progress, TimeElapsedColumn

    return Progress(*Progress.get_default_columns(), TimeElapsedColumn(), console=Console(stderr=True))
