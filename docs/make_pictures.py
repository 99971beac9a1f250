"""Write docs/images: run the tutorial's code, and photograph the report that it saves.

Run `python -m docs.make_pictures`. It needs `chromium` and `chromedriver` on the PATH.
"""

import contextlib
import io
import re
import shutil
import tempfile
from pathlib import Path
from typing import Any

from matplotlib import pyplot
from PIL import Image

from tests.browsers import open_browser, set_viewport

DOCS = Path(__file__).resolve().parent
# A block of code, and the picture that follows it, if one does.
_STEP = re.compile(r"```python\n(.*?)```\n\n(?:!\[.*?\]\(images/(.*?)\))?", re.DOTALL)


def run_tutorial(folder: Path, pictures: Path) -> dict[str, Any]:
    """Run the tutorial in `folder`, save each step's figure in `pictures`, and return its names."""
    shutil.copytree(DOCS.parent / "examples", folder / "examples", copy_function=shutil.copy)
    names: dict[str, Any] = {}
    pyplot.switch_backend("agg")
    with contextlib.chdir(folder), pyplot.rc_context({"figure.figsize": (6, 3.6)}):
        for code, picture in _STEP.findall((DOCS / "tutorial.md").read_text("utf-8")):
            exec(code, names)
            if picture:
                pyplot.figure(pyplot.get_fignums()[-1]).savefig(png := io.BytesIO(), dpi=100)
                _save_small(png.getvalue(), pictures / picture)
            pyplot.close("all")
    return names


def _save_small(png: bytes, path: Path) -> None:
    image = Image.open(io.BytesIO(png)).convert("RGB")
    image.quantize(256, Image.Quantize.MAXCOVERAGE, dither=Image.Dither.NONE).save(path)


def main() -> None:
    """Write every picture."""
    with tempfile.TemporaryDirectory() as folder:
        run_tutorial(Path(folder), DOCS / "images")
        with open_browser("chromium") as browser:
            set_viewport(browser, 1120, 2000)
            browser.get(Path(folder, "loans.html").as_uri())
            box = browser.find_element("id", "comparison").rect
            set_viewport(browser, 1120, int(box["y"] + box["height"]) + 10)
            _save_small(browser.get_screenshot_as_png(), DOCS / "images" / "report.png")


if __name__ == "__main__":
    main()
