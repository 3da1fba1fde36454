"""The frame, style and player that all pages share. A page is one file and asks the network for nothing."""

import base64
import re
from functools import cache

import jinja2

_IMPORT = re.compile(r'^import [^;]*"\.[^"]*";\n', re.MULTILINE)


def render_page(package: str, template: str, /, **values: object) -> str:
    """The HTML of a Jinja template that lies in `package`. Every value is escaped.

    The template extends "frame.html", is given a `title`, and fills the blocks `body`, `style` and `script`.
    After `{% from "parts.html" import player, table %}`, `player(excerpt)` shows an `audiofeat.Excerpt`.
    In `script`, `module(name) | safe` inlines an ES module less its imports: name those first. All share one scope.
    """
    html = _environment(package).get_template(template).render(values)
    # A file's name may hold bytes that are no text.
    return html.encode(errors="replace").decode()


@cache
def _environment(package: str) -> jinja2.Environment:
    loader = jinja2.ChoiceLoader([jinja2.PackageLoader(name, ".") for name in (package, __package__)])
    environment = jinja2.Environment(
        loader=loader, autoescape=True, undefined=jinja2.StrictUndefined, trim_blocks=True, lstrip_blocks=True
    )
    environment.filters["base64"] = lambda content: base64.b64encode(content).decode()
    environment.globals["module"] = lambda name: _IMPORT.sub("", loader.get_source(environment, name)[0])
    return environment
