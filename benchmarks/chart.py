"""The chart on the benchmarks page."""

import math


def bar_chart(microseconds: dict[str, float], highlight: str) -> str:
    height = 30 * len(microseconds) + 50
    marks = ['<text x="12" y="24" font-weight="bold">Time per extra example (log scale; shorter is better)</text>']
    for row, (name, value) in enumerate(sorted(microseconds.items(), key=lambda item: item[1])):
        y, width = 40 + 30 * row, round(100 * math.log10(max(value, 1)))
        colour = "#2563eb" if name == highlight else "#9ca3af"
        marks += [
            f'<text x="130" y="{y + 15}" text-anchor="end">{name}</text>',
            f'<rect x="140" y="{y}" width="{width}" height="20" fill="{colour}"/>',
            f'<text x="{146 + width}" y="{y + 15}">{value:,.0f} µs</text>',
        ]
    frame = f'xmlns="http://www.w3.org/2000/svg" width="660" height="{height}" font-family="sans-serif" font-size="13"'
    return "\n".join([f"<svg {frame}>", '<rect width="100%" height="100%" fill="white"/>', *marks, "</svg>\n"])
