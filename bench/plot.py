"""The plot in docs/performance.md, as SVG."""

from html import escape

_COLOURS = {"floor": "#a3aec0", "fold-engine": "#2459d6", "peer": "#eaa221"}
_LINE, _LEFT, _LONGEST = 22, 110, 400


def draw(results, path):
    """`results` holds each contender's run, for each log."""
    scale = _LONGEST / max(run.cpu for runs in results.values() for run in runs.values())
    parts, y = [], 8
    for log, runs in results.items():
        parts.append(f'<text x="12" y="{y + 16}" font-weight="bold">{escape(log)}</text>')
        for name, run in runs.items():
            y, width = y + _LINE, round(run.cpu * scale)
            label = f"{run.cpu:.2f} s of CPU, {run.megabytes:,.0f} MB"
            parts += [
                f'<text x="{_LEFT - 8}" y="{y + 15}" text-anchor="end">{name}</text>',
                f'<rect x="{_LEFT}" y="{y + 2}" width="{width}" height="17" '
                f'fill="{_COLOURS[name]}"/>',
                f'<text x="{_LEFT + width + 8}" y="{y + 15}">{label}</text>',
            ]
        y += _LINE + 8
    path.write_text(
        f'<svg xmlns="http://www.w3.org/2000/svg" width="700" height="{y}" '
        'font-family="sans-serif" font-size="13">\n<rect width="100%" height="100%" fill="#fff"/>\n'
        + "\n".join(parts)
        + "\n</svg>\n"
    )
