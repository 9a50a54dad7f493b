"""Every relative link and anchor in the Markdown files resolves, as does every page that the code names."""

import os
import re
import tempfile
import unittest
from pathlib import Path

ROOT = Path(__file__).parents[2]
FOLDERS = ["bench", "docs", "include", "kernels", "reference", "src", "tests", ".ci"]


def files():
    yield from (path for path in ROOT.iterdir() if path.is_file())
    for folder in FOLDERS:
        yield from (path for path in (ROOT / folder).rglob("*") if path.is_file() and path.suffix != ".pyc")


def prose(page):
    return re.sub(r"^ *```.*?^ *```", "", page.read_text("utf-8"), flags=re.DOTALL | re.MULTILINE)


def anchors(page):
    """As GitHub makes them from the headings."""
    found = set()
    for heading in re.findall(r"^#+ (.*)", prose(page), re.MULTILINE):
        first = anchor = re.sub(r"[^\w\- ]", "", heading.lower()).replace(" ", "-")
        repeats = 0
        while anchor in found:
            repeats += 1
            anchor = f"{first}-{repeats}"
        found.add(anchor)
    return found


def links(page):
    """Each relative link, with the file and the anchor that it names."""
    for link in re.findall(r"\]\(([^)\s]+)\)", re.sub(r"`[^`]*`", "", prose(page))):
        if not re.match(r"\w+:", link):
            path, _, anchor = link.partition("#")
            yield link, Path(os.path.normpath(page.parent / path)) if path else page, anchor


def broken_links(page):
    return [
        link
        for link, target, anchor in links(page)
        if not target.exists() or (anchor and anchor not in anchors(target))
    ]


class LinksTest(unittest.TestCase):
    maxDiff = None

    def test_links_resolve(self):
        pages = [path for path in files() if path.suffix == ".md"]
        self.assertIn(ROOT / "docs/arithmetic.md", pages)
        self.assertEqual([f"{page}: {link}" for page in pages for link in broken_links(page)], [])

    def test_the_index_lists_every_page(self):
        index = ROOT / "docs/README.md"
        listed = {index, *(target for _, target, _ in links(index))}
        self.assertEqual(set((ROOT / "docs").rglob("*.md")) - listed, set())

    def test_pages_that_the_code_names_exist(self):
        missing = [
            f"{path}: {name}"
            for path in files()
            for name in re.findall(r"\bdocs/[\w/-]+\.md", path.read_text("utf-8", errors="replace"))
            if not (ROOT / name).exists()
        ]
        self.assertEqual(missing, [])

    def test_finds_a_missing_file_and_a_missing_anchor(self):
        with tempfile.TemporaryDirectory() as folder:
            page = Path(folder) / "page.md"
            page.write_text(
                "# The engine's `split_k`\n```sh\n# comment\nf[0](x)\n```\n"
                "[a](#the-engines-split_k) [b](page.md#comment) [`c`](gone.md) [d](https://example.com)\n"
            )
            self.assertEqual(broken_links(page), ["page.md#comment", "gone.md"])


if __name__ == "__main__":
    unittest.main()
