"""What MkDocs needs so that the Markdown that reads well in the repository also makes the site."""

import re
from pathlib import Path

from mkdocs.structure.files import File

ROOT = Path(__file__).parent.parent


def on_files(files, config):
    """Add the changelog and the example tables, which lie outside `docs/`."""
    for path in (ROOT / "CHANGELOG.md", *(ROOT / "examples").glob("*.*")):
        name = path.relative_to(ROOT).as_posix()
        files.append(File.generated(config, name, abs_src_path=str(path)))
    return files


def on_page_markdown(markdown, **_):
    """Mend the links to and from those. Unlike GitHub, MkDocs wants no \\ before a bar in code."""
    markdown = markdown.replace("../examples/", "examples/").replace("](docs/", "](")
    return re.sub(r"`[^`\n]+`", lambda code: code[0].replace(r"\|", "|"), markdown)
