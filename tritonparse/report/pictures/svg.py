"""A small canvas. Every text passes through `escape`; colours come from classes in pictures.css."""

from html import escape

from markupsafe import Markup


class Canvas:
    def __init__(self, width: float, height: float, description: str) -> None:
        self._parts = [
            f'<svg class="picture" width="{width:.0f}" height="{height:.0f}" '
            f'viewBox="0 0 {width:.0f} {height:.0f}" role="img" aria-label="{escape(description)}">'
        ]

    def box(self, style: str, x: float, y: float, width: float, height: float, hint: str = "") -> None:
        self._add(
            "rect", f'class="{style}" x="{x:.4g}" y="{y:.4g}" width="{width:.4g}" height="{height:.4g}"', hint
        )

    def dot(self, style: str, x: float, y: float, hint: str = "") -> None:
        self._add("circle", f'class="{style}" cx="{x:.4g}" cy="{y:.4g}" r="5"', hint)

    def path(self, style: str, steps: str) -> None:
        self._add("path", f'class="{style}" d="{steps}"', "")

    def text(self, style: str, x: float, y: float, text: str) -> None:
        """`style` may hold `mid` or `end`, which align the text on `x`."""
        self._parts.append(f'<text class="{style}" x="{x:.4g}" y="{y:.4g}">{escape(text)}</text>')

    def finish(self) -> Markup:
        return Markup("".join(self._parts) + "</svg>")

    def _add(self, tag: str, attributes: str, hint: str) -> None:
        ending = f"><title>{escape(hint)}</title></{tag}>" if hint else "/>"
        self._parts.append(f"<{tag} {attributes}{ending}")
