"""Draw the README's picture from a run's metrics.json, with two of the report's own figures.

tripspan run green:2024-01..2024-06 --out half-year
python scripts/readme_picture.py half-year/metrics.json docs/intervals.png
"""

import argparse
import io
import json
from pathlib import Path

from matplotlib.figure import Figure
from PIL import Image

from tripspan.report import canvas
from tripspan.report.figures import by_predicted_duration, sample_trips


def pixels(figure: Figure) -> Image.Image:
    picture = io.BytesIO()
    with canvas.style():
        figure.savefig(picture, format="png", dpi=170)
    return Image.open(picture)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("metrics", type=Path)
    parser.add_argument("picture", type=Path)
    arguments = parser.parse_args()
    metrics = json.loads(arguments.metrics.read_text())
    left, right = (pixels(draw(metrics)) for draw in (sample_trips, by_predicted_duration))
    both = Image.new("RGB", (left.width + right.width, max(left.height, right.height)), "white")
    both.paste(left, (0, 0))
    both.paste(right, (left.width, 0))
    both.save(arguments.picture, optimize=True)


if __name__ == "__main__":
    main()
