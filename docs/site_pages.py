"""MkDocs hooks that bring the README and the examples, which lie outside docs/, into the site."""

import re
from pathlib import Path

from mkdocs.structure.files import File

ROOT = Path(__file__).parents[1]


def on_files(files, config):
    """The README becomes the home page, and each example a page that shows its code."""
    pages = {"index.md": (ROOT / "README.md").read_text(encoding="utf-8").replace("](docs/", "](")}
    for path in (ROOT / "examples").rglob("*.py"):
        name = path.relative_to(ROOT).as_posix()
        pages[f"{name}.md"] = f"# {name}\n\n```python\n{path.read_text(encoding='utf-8')}```\n"
    for name, text in pages.items():
        files.append(File.generated(config, name, content=text))
    return files


def on_page_markdown(markdown, **_):
    """A link to an example's file leads to its page."""
    return re.sub(r"\]\(\.\./(examples/\S+\.py)\)", r"](\1.md)", markdown)
