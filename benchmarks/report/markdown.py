"""Markdown tables, and the marked blocks of a page that hold them."""

import re
from collections.abc import Iterable, Mapping, Sequence

_BLOCK = re.compile(r"<!-- begin ([\w-]+) -->\n.*?<!-- end \1 -->", re.DOTALL)
NOT_MEASURED = "Not measured."


def table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> str:
    body = [f"| {' | '.join(map(str, row))} |" for row in rows]
    return (
        "\n".join([f"| {' | '.join(header)} |", "|---" * len(header) + "|", *body]) if body else NOT_MEASURED
    )


def figure(value: float) -> str:
    """Four digits, or whole thousands."""
    return f"{value:,.0f}" if value >= 1000 else f"{value:.4g}"


def fill(page: str, blocks: Mapping[str, str]) -> str:
    """Rewrites what lies between `<!-- begin NAME -->` and `<!-- end NAME -->`, and nothing else."""

    def block(match: re.Match[str]) -> str:
        name = match[1]
        if name not in blocks:
            raise SystemExit(f'the page has a block "{name}", but the report knows only {", ".join(blocks)}')
        return f"<!-- begin {name} -->\n\n{blocks[name]}\n\n<!-- end {name} -->"

    return _BLOCK.sub(block, page)
