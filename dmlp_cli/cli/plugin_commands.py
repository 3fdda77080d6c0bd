"""The command that lists plugins."""

from dmlp_cli import registry
from dmlp_cli.cli import flags
from dmlp_cli.cli.terminal import finish, say, show_table
from dmlp_cli.specs import API_VERSION


def plugins(json: flags.Json = False) -> None:
    """List the installed encoders, methods, exporters and readers, and any plugin that failed to load."""
    installed = registry.installed()

    def describe() -> None:
        offers = [(kind, offer) for kind in registry.KINDS for offer in registry.offers(kind)]
        rows = [(kind, offer.spec.name, offer.plugin.package, offer.spec.summary) for kind, offer in offers]
        show_table(("kind", "name", "package", "summary"), rows)
        for plugin in installed:
            if plugin.error:
                say(f"The {plugin.owner} is broken: {plugin.error}", "red")

    listed = [
        {"name": plugin.name, "package": plugin.package, "error": plugin.error}
        | {f"{kind}s": [spec.name for spec in plugin.specs.get(kind, [])] for kind in registry.KINDS}
        for plugin in installed
    ]
    finish({"api_version": API_VERSION, "plugins": listed}, json, describe)
