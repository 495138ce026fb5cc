"""Prints Markdown tables a row at a time, because a row can take minutes to measure."""

import statistics


def header(labels: list[str], figures: list[str]) -> None:
    """Starts a table whose columns of labels come before its columns of figures."""
    row(*labels, *figures)
    print("|" + "---|" * len(labels) + "--:|" * len(figures), flush=True)


def row(*cells: str) -> None:
    print("|" + "".join(f" {cell} |" if cell else " |" for cell in cells), flush=True)


def change(ratio: float, decimals: int = 2) -> str:
    """Writes a ratio as a change in percent, so that 0.9 becomes -10.00%."""
    return f"{100 * (ratio - 1):+.{decimals}f}%"


def mean_change(ratios: list[float], decimals: int = 2) -> str:
    """Writes the geometric mean of ratios as a change, or a dash if there are none."""
    return change(statistics.geometric_mean(ratios), decimals) if ratios else "-"


def caption(text: str) -> None:
    print(f"\n{text}\n", flush=True)
