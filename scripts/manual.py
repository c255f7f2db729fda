"""Draw the manual's figures by running its examples: uv run scripts/manual.py

A page shows the picture that one of its examples saves under the same name. A report is
photographed by Chromium.
"""

import contextlib
import io
import os
import re
import shlex
import shutil
import subprocess
import tempfile
from pathlib import Path

from leastwise.cli.running import run

ROOT = Path(__file__).parent.parent
PAGES = sorted((ROOT / "docs").rglob("*.md"))
EXAMPLE = re.compile(r"^```(python|sh)\n(.*?)^```\n(?:\n```text\n(.*?)^```\n)?", re.M | re.S)


def run_examples(text, folder):
    """Run a page's examples in a folder. Return what each printed, beside what the page shows."""
    shutil.copytree(ROOT / "examples", folder / "examples")
    namespace, outputs = {}, []
    for language, code, shown in EXAMPLE.findall(text):
        with contextlib.chdir(folder), contextlib.redirect_stdout(io.StringIO()) as printed:
            if language == "python":
                exec(code, namespace)
            else:
                for command in re.findall(r"^(?:uv run )?leastwise (.*)", code, re.M):
                    if run(shlex.split(command, comments=True)):
                        raise RuntimeError(f"this failed: leastwise {command}")
        outputs.append((printed.getvalue(), shown))
    return outputs


def figures_in(text):
    return re.findall(r"figures/([\w-]+\.png)\)", text)


def photograph(page, picture):
    as_root = hasattr(os, "geteuid") and os.geteuid() == 0
    flags = ["--headless", "--hide-scrollbars", "--disable-background-networking"]
    flags += ["--window-size=1000,1050", f"--screenshot={picture}"]
    flags += ["--no-sandbox"] if as_root else []
    subprocess.run(["chromium", *flags, page.as_uri()], check=True, capture_output=True)


def main():
    for page in PAGES:
        if names := figures_in(text := page.read_text("utf-8")):
            with tempfile.TemporaryDirectory() as folder:
                run_examples(text, Path(folder))
                for picture in (Path(folder, name) for name in names):
                    if not picture.exists():
                        photograph(picture.with_suffix(".html"), picture)
                    print(shutil.copy(picture, ROOT / "docs" / "figures"))


if __name__ == "__main__":
    main()
