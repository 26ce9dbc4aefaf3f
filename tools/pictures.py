"""Remakes the manual's pictures: ``./run python -m tools.pictures``. Needs Chromium and Pillow."""

import io
import subprocess
import sys
import tempfile
from pathlib import Path

from PIL import Image

from tests.report.browser import Browser

ROOT = Path(__file__).parents[1]
LAST_CHARTS = {"training": "What each rank did", "failures": "Throughput and faults"}
"""For each example, the chart with which its picture ends."""

_MARGIN, _COLOURS = 10, 128


def main() -> None:
    with tempfile.TemporaryDirectory() as scratch, Browser() as browser:
        for example, title in LAST_CHARTS.items():
            report = Path(scratch, f"{example}.html")
            command = ["-m", "plait", "sim", f"examples/{example}.yaml", "--report", report]
            subprocess.run([sys.executable, *command], cwd=ROOT, check=True)
            with browser.open(report) as page:
                box = page.block(title).bounding_box()
                whole = Image.open(io.BytesIO(page.frame.page.screenshot(full_page=True)))
            top = whole.crop((0, 0, whole.width, round(box["y"] + box["height"]) + _MARGIN))
            picture = top.quantize(_COLOURS, Image.Quantize.FASTOCTREE, dither=Image.Dither.NONE)
            picture.save(ROOT / f"docs/images/{example}.png", optimize=True)


if __name__ == "__main__":
    main()
