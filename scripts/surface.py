"""Prints the library's public surface, a line for each item, from the pages that `cargo doc` has made of it."""

import html
import re
import sys
from collections.abc import Iterator
from pathlib import Path

AUTOMATIC = ("Send", "Sync")


def plain(markup: str) -> str:
    return html.unescape(re.sub(r"<summary.*?</summary>|<[^>]+>", "", markup, flags=re.DOTALL))


def one_line(text: str) -> str:
    return re.sub(r",? (?=[)}]$|\))|(?<=\() ", "", " ".join(text.split()))


def surface(page: str) -> Iterator[str]:
    for declaration in re.findall(r'<pre class="rust item-decl"><code>(.*?)</code></pre>', page, re.DOTALL):
        text = re.sub(r"\{\s*(?=\S)", "{\n", plain(declaration), count=1)
        yield from (line.strip() for line in text.splitlines() if line.strip() not in ("", "}"))
    written, _, rest = page.partition('id="synthetic-implementations"')
    own, _, traits = written.partition('id="trait-implementations"')
    headers = r'<h{0} class="code-header">(.*?)</h{0}>'
    # An alias's page also has what the standard library gives the type behind it.
    if 'id="aliased-type"' not in page:
        yield from sorted(one_line(plain(method)) for method in re.findall(headers.format(4), own, re.DOTALL))
        automatic = re.findall(headers.format(3), rest.partition('id="blanket-implementations"')[0], re.DOTALL)
        automatic = [it for it in automatic if re.search(rf"\b({'|'.join(AUTOMATIC)}) for", plain(it))]
        found = {one_line(plain(it)) for it in re.findall(headers.format(3), traits, re.DOTALL) + automatic}
        yield from sorted(it for it in found if "StructuralPartialEq" not in it)


def main(folder: Path) -> None:
    for name in sorted(set(re.findall(r'href="(\w+\.\w+\.html)"', (folder / "all.html").read_text()))):
        print(name.removesuffix(".html").replace(".", " "))
        for line in surface((folder / name).read_text()):
            print(f"    {line}")


if __name__ == "__main__":
    main(Path(sys.argv[1]))
