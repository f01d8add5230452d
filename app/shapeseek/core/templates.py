"""The Jinja configuration that all HTML reports share."""

from collections.abc import Callable, Mapping

import jinja2


def create_template_environment(
    package: str, filters: Mapping[str, Callable[..., str]]
) -> jinja2.Environment:
    """Load templates from the `templates` directory of `package`, with HTML escaping enabled."""
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader(package),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters.update(filters)
    return environment
