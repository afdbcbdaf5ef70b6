"""Render paragraphs and tables as text or as HTML."""

from html import escape

Table = list[list[str]]
Block = str | Table


def format_score(value: float | None, sign: str = "") -> str:
    """Format a score, with its sign if `sign` is "+"."""
    return "n/a" if value is None else f"{value:{sign}.3f}"


def format_interval(interval: tuple[float, float] | None, sign: str = "") -> str:
    """Format an interval."""
    return "n/a" if interval is None else " to ".join(format_score(end, sign) for end in interval)


def render_text(blocks: list[Block]) -> str:
    """Render for a terminal."""
    return "\n\n".join(
        block if isinstance(block, str) else _render_text_table(block) for block in blocks
    )


def render_html(blocks: list[Block]) -> str:
    """Render for a notebook."""
    body = "".join(
        f"<p>{escape(block)}</p>" if isinstance(block, str) else _render_html_table(block)
        for block in blocks
    )
    # These classes keep MathJax from typesetting whatever lies between two dollar signs.
    return f'<div class="tex2jax_ignore mathjax_ignore">{body}</div>'


def _render_text_table(table: Table) -> str:
    widths = [max(map(len, column)) for column in zip(*table, strict=True)]
    return "\n".join(
        "  ".join([name.ljust(widths[0]), *map(str.rjust, cells, widths[1:], strict=True)])
        for name, *cells in table
    )


def _render_html_table(table: Table) -> str:
    def render_cells(tag: str, texts: list[str]) -> str:
        return "".join(f"<{tag}>{escape(text)}</{tag}>" for text in texts)

    header, *rows = table
    body = "".join(
        f"<tr>{render_cells('th', row[:1])}{render_cells('td', row[1:])}</tr>" for row in rows
    )
    return (
        f"<table><thead><tr>{render_cells('th', header)}</tr></thead><tbody>{body}</tbody></table>"
    )
