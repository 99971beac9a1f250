"""Write docs/images: run the tutorial's code, and photograph the report that it saves.

Run `python docs/make_pictures.py`. It needs Playwright, and `chromium` on the PATH.
"""

import contextlib
import io
import re
import shutil
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from matplotlib import pyplot
from PIL import Image
from playwright.sync_api import Browser, sync_playwright

DOCS = Path(__file__).resolve().parent
# A block of code, and the picture that follows it, if one does.
_STEP = re.compile(r"```python\n(.*?)```\n\n(?:!\[.*?\]\(images/(.*?)\))?", re.DOTALL)
_OFFLINE = (
    "--disable-background-networking --disable-component-update --disable-sync --disable-quic"
)


def run_tutorial(folder: Path, pictures: Path) -> dict[str, Any]:
    """Run the tutorial in `folder`, save each step's figure in `pictures`, and return its names."""
    shutil.copytree(DOCS.parent / "examples", folder / "examples")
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


@contextlib.contextmanager
def chromium() -> Iterator[Browser]:
    """Yield the Chromium on the PATH, with its own use of the network turned off."""
    with sync_playwright() as playwright:
        path, flags = shutil.which("chromium"), [*_OFFLINE.split(), "--disable-gpu"]
        with playwright.chromium.launch(executable_path=path, args=flags) as browser:
            yield browser


def _save_small(png: bytes, path: Path) -> None:
    image = Image.open(io.BytesIO(png)).convert("RGB")
    image.quantize(256, Image.Quantize.MAXCOVERAGE, dither=Image.Dither.NONE).save(path)


def main() -> None:
    """Write every picture."""
    with tempfile.TemporaryDirectory() as folder:
        run_tutorial(Path(folder), DOCS / "images")
        with chromium() as browser:
            page = browser.new_page(viewport={"width": 1120, "height": 2000})
            page.goto(Path(folder, "loans.html").as_uri())
            box = page.locator("#comparison").bounding_box()
            top = {"x": 0, "y": 0, "width": 1120, "height": box["y"] + box["height"] + 10}
            _save_small(page.screenshot(clip=top, full_page=True), DOCS / "images" / "report.png")


if __name__ == "__main__":
    main()
