"""The links in the docs lead somewhere, and so do the pages that the source names."""

import re
from collections.abc import Iterator
from pathlib import Path

ROOT = Path(__file__).parent.parent
PAGES = [*ROOT.glob("*.md"), *ROOT.glob("docs/**/*.md"), *ROOT.glob("[!.]*/README.md")]
SOURCE_FOLDERS = ["benches", "crates", "python", "report", "scripts", "tests", "viewer"]


def prose(page: Path) -> str:
    """The page without its blocks of code."""
    return re.sub(r"(?ms)^ *```.*?^ *```", "", page.read_text("utf-8"))


def anchors(page: Path) -> set[str]:
    """The anchors that GitHub gives to the page's headings."""
    headings = re.findall(r"(?m)^#+ (.*)", prose(page))
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def resolves(link: str, page: Path) -> bool:
    """Whether a link that stands on `page` leads to a file, and to a heading if it names one."""
    path, _, anchor = link.partition("#")
    target = page.parent / path if path else page
    return target.exists() and (not anchor or anchor in anchors(target))


def named_pages() -> Iterator[tuple[Path, str]]:
    """Each mention of a page under docs/ in a source file."""
    for folder in SOURCE_FOLDERS:
        for file in (ROOT / folder).rglob("*"):
            if file.suffix in (".rs", ".py", ".pyi", ".js", ".html"):
                text = file.read_text("utf-8", errors="replace")
                for name in re.findall(r"\bdocs/[\w/-]+\.md(?:#[\w-]+)?", text):
                    yield file, name


def test_every_relative_link_leads_to_a_file_and_its_heading() -> None:
    links = [
        (page, link)
        for page in PAGES
        for link in re.findall(r"\]\((?!https?:)([^)\s]+)\)", prose(page))
    ]
    assert links
    assert [(page, link) for page, link in links if not resolves(link, page)] == []


def test_every_page_that_the_source_names_exists() -> None:
    named = list(named_pages())
    assert named
    assert [(file, name) for file, name in named if not resolves(name, ROOT / "README.md")] == []


def test_the_first_reports_are_what_the_command_prints() -> None:
    snapshot = (ROOT / "tests/snapshots/summary-slow.txt").read_text("utf-8")
    printed = snapshot.partition("\n")[2].partition("--- standard error")[0]
    for page in ("README.md", "docs/getting-started.md"):
        assert f"\n{printed}```" in (ROOT / page).read_text("utf-8")


def test_the_readme_links_to_every_page() -> None:
    readme = prose(ROOT / "README.md")
    pages = [page.relative_to(ROOT).as_posix() for page in ROOT.glob("docs/**/*.md")]
    assert [page for page in pages if f"]({page})" not in readme] == []
