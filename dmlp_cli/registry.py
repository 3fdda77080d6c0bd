"""Find plugins through the `dmlp` entry-point group. A broken one is recorded and stops nothing else."""

from collections.abc import Iterable
from dataclasses import dataclass, field, is_dataclass
from functools import cache
from importlib.metadata import EntryPoint, entry_points
from typing import Any

import pluggy

from dmlp_cli.errors import DmlpError, did_you_mean
from dmlp_cli.specs import (
    API_VERSION,
    BoxReaderSpec,
    EncoderSpec,
    ExporterSpec,
    MethodSpec,
    ReaderSpec,
    Spec,
    SpecWithOptions,
)

GROUP = "dmlp"
KINDS: dict[str, type[Spec]] = {
    "encoder": EncoderSpec,
    "method": MethodSpec,
    "pretrainer": MethodSpec,
    "exporter": ExporterSpec,
    "reader": ReaderSpec,
    "box_reader": BoxReaderSpec,
}
hookspec = pluggy.HookspecMarker(GROUP)


class Hooks:
    @hookspec
    def dmlp_encoders(self) -> Iterable[EncoderSpec]:
        """Encoders, for `--encoder`."""
        return ()

    @hookspec
    def dmlp_methods(self) -> Iterable[MethodSpec]:
        """Methods, for `dmlp train --method`."""
        return ()

    @hookspec
    def dmlp_pretrainers(self) -> Iterable[MethodSpec]:
        """Self-supervised methods, for `dmlp pretrain --method`."""
        return ()

    @hookspec
    def dmlp_exporters(self) -> Iterable[ExporterSpec]:
        """Formats, for `dmlp export --format`."""
        return ()

    @hookspec
    def dmlp_readers(self) -> Iterable[ReaderSpec]:
        """Files that hold many images, for any command that takes a folder of them."""
        return ()

    @hookspec
    def dmlp_box_readers(self) -> Iterable[BoxReaderSpec]:
        """Formats of detection data sets, for `dmlp features` and `dmlp export --format table`."""
        return ()


@dataclass(frozen=True)
class Plugin:
    name: str
    package: str
    specs: dict[str, list[Any]] = field(default_factory=dict)
    error: str | None = None

    @property
    def owner(self) -> str:
        return f"plugin {self.name} ({self.package})"


@dataclass(frozen=True)
class Offer:
    """One spec, and the plugin that it came from."""

    spec: Any
    plugin: Plugin

    def load(self) -> Any:
        try:
            return self.spec.load()
        except Exception as error:
            raise DmlpError(f"The {self.plugin.owner} cannot load {self.spec.target}: {_describe(error)}") from error


@cache
def installed() -> tuple[Plugin, ...]:
    return tuple(_load(entry) for entry in sorted(entry_points(group=GROUP), key=lambda entry: entry.name))


def offers(kind: str) -> list[Offer]:
    return [Offer(spec, plugin) for plugin in installed() for spec in plugin.specs.get(kind, [])]


def find(kind: str, name: str) -> Offer:
    available = offers(kind)
    found = [offer for offer in available if offer.spec.name == name]
    found = found or [offer for offer in available if getattr(offer.spec, "serves_any_name", False)]
    if len(found) > 1:
        owners = " and the ".join(offer.plugin.owner for offer in found)
        raise DmlpError(f"The {kind} {name!r} is claimed by the {owners}. Uninstall one of them.")
    if not found:
        names = [offer.spec.name for offer in available]
        broken = "".join(f" The {plugin.owner} is broken: {plugin.error}" for plugin in installed() if plugin.error)
        raise DmlpError(f"Unknown {kind} {name!r}.{did_you_mean(name, names)} Installed: {', '.join(names)}.{broken}")
    return found[0]


def _load(entry: EntryPoint) -> Plugin:
    package = f"{entry.dist.name} {entry.dist.version}" if entry.dist else "unknown package"
    try:
        # A manager of its own ties each result, and each failure, to this plugin.
        manager = pluggy.PluginManager(GROUP)
        manager.add_hookspecs(Hooks)
        manager.register(entry.load(), entry.name)
        manager.check_pending()
        specs = {
            kind: [_checked(spec, kind) for result in getattr(manager.hook, f"dmlp_{kind}s")() for spec in result]
            for kind in KINDS
        }
    except (Exception, SystemExit) as error:
        return Plugin(entry.name, package, error=_describe(error))
    return Plugin(entry.name, package, specs)


def _checked(spec: object, kind: str) -> Spec:
    if not isinstance(spec, KINDS[kind]):
        raise TypeError(f"dmlp_{kind}s must return {KINDS[kind].__name__} objects, not {type(spec).__name__}")
    if spec.api_version not in range(1, API_VERSION + 1):
        raise TypeError(
            f"{spec.name} is written for plugin API {spec.api_version}, and this dmlp has 1 to {API_VERSION}"
        )
    if isinstance(spec, SpecWithOptions) and not is_dataclass(spec.options):
        raise TypeError(f"the options of {spec.name} must be a dataclass")
    return spec


def _describe(error: BaseException) -> str:
    return f"{type(error).__name__}: {error}"
