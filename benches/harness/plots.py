"""Draws the manual's line charts as SVG."""

import math
from html import escape

WIDTH, HEIGHT = 640, 320
# The edges of the area that holds the lines.
LEFT, RIGHT, TOP, BOTTOM = 60, 540, 20, 270
COLOURS = ["#0072b2", "#d55e00", "#009e73"]


def percent_lines(x_title: str, xs: list[int], lines: dict[str, list[float]]) -> str:
    """Draws changes in percent, with a named line for each list of as many values as `xs`."""
    values = [value for line in lines.values() for value in line]
    lowest, highest = math.floor(min(-1, *values)), math.ceil(max(0, *values))

    def place(x: float, percent: float) -> tuple[int, int]:
        down = (highest - percent) / (highest - lowest)
        return round(LEFT + (RIGHT - LEFT) * x / max(xs)), round(TOP + (BOTTOM - TOP) * down)

    parts = [f'<rect width="{WIDTH}" height="{HEIGHT}" fill="white"/>']
    for percent in range(lowest, highest + 1):
        y = place(0, percent)[1]
        parts.append(f'<path d="M{LEFT} {y}H{RIGHT}" stroke="#ddd"/>')
        parts.append(_text(LEFT - 8, y + 4, f"{percent}%", "end"))
    parts += [_text(place(x, 0)[0], BOTTOM + 18, f"{x:,}", "middle") for x in xs]
    parts.append(_text((LEFT + RIGHT) // 2, BOTTOM + 40, x_title, "middle"))
    for (name, line), colour in zip(lines.items(), COLOURS, strict=False):
        points = [place(x, percent) for x, percent in zip(xs, line, strict=True)]
        path = " ".join(f"{x},{y}" for x, y in points)
        parts.append(f'<polyline points="{path}" fill="none" stroke="{colour}" stroke-width="2"/>')
        parts.append(_text(RIGHT + 8, points[-1][1] + 4, name, "start", colour))
    size = f'viewBox="0 0 {WIDTH} {HEIGHT}" width="{WIDTH}"'
    opening = f'<svg xmlns="http://www.w3.org/2000/svg" {size} font-family="sans-serif">'
    return "\n".join([opening, *parts, "</svg>", ""])


def _text(x: int, y: int, text: str, anchor: str, colour: str = "black") -> str:
    style = f'font-size="13" text-anchor="{anchor}" fill="{colour}"'
    return f'<text x="{x}" y="{y}" {style}>{escape(text)}</text>'
