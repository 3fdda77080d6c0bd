"""The small descriptions that plugins and the host exchange. Importing this does not import torch."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, field, replace
from pkgutil import resolve_name
from typing import TYPE_CHECKING, Any, Literal

if TYPE_CHECKING:
    from torch import Tensor, device, nn

API_VERSION = 3
ValueRange = tuple[float, float] | Literal["own", "type"]
"""The values of a deep image that become black and white: these two, each image's own, or its type's full scale."""


def option[T](default: T, help: str) -> T:
    """A field of an options dataclass. It becomes a command-line flag with this default and help."""
    return field(default=default, metadata={"help": help})


@dataclass(frozen=True)
class NoOptions:
    pass


@dataclass(frozen=True)
class Spec:
    name: str
    summary: str
    target: str
    """`module:attribute`, imported only when used."""
    api_version: int = field(default=1, kw_only=True)
    """The plugin API that it is written for. A dmlp with an earlier one refuses it."""

    def load(self) -> Any:
        return resolve_name(self.target)


@dataclass(frozen=True)
class EncoderSpec(Spec):
    """The target takes an `EncoderRequest` and returns an `Encoder`."""

    serves_any_name: bool = False
    """Whether it is asked for every name that no other plugin claims."""


@dataclass(frozen=True)
class ReaderSpec(Spec):
    """The target takes a file's path and returns a `Shard`, or None if the file holds no images."""

    suffixes: tuple[str, ...] = ()
    """Of the files that it is offered."""


@dataclass(frozen=True)
class BoxReaderSpec(Spec):
    """The target takes a `BoxRequest` and returns `Annotations`, or None if the files are not of its format."""

    suffixes: tuple[str, ...] = ()
    """Of the files that it is offered, in lower case."""


@dataclass(frozen=True)
class Shard:
    """One file that holds many images."""

    names: list[str]
    """Each image's file name, or a blank."""
    read: Callable[[int], bytes]
    """A row's encoded image, or no bytes. It is called from several threads, and pickled for worker processes."""
    columns: dict[str, list[str]] | None = None
    """The rows' labels and other cells. By default, the file is read as a label table."""


@dataclass(frozen=True)
class SpecWithOptions(Spec):
    options: type = NoOptions
    """A dataclass whose fields are made by `option`."""


@dataclass(frozen=True)
class ExporterSpec(SpecWithOptions):
    """The target is a function of the options and an `ExportTask`."""

    default_out: str | None = None
    """The folder that it writes without `--out`. The default is its name."""
    needs_images: bool = False
    """If so, the images must be at hand, and rows whose image is missing are left out."""


@dataclass(frozen=True)
class MethodSpec(SpecWithOptions):
    """The target is a subclass of `Method`."""

    on_features: bool = False
    """If so, the target is instead a function from the options and a `FeatureTask` to a linear head."""


@dataclass(frozen=True)
class Preprocessing:
    size: int
    mean: tuple[float, ...] = (0.0, 0.0, 0.0)
    std: tuple[float, ...] = (1.0, 1.0, 1.0)
    crop_share: float = 1.0
    """The share of the shorter side that the central crop keeps."""
    interpolation: str = "bicubic"
    value_range: ValueRange = "own"
    """The host sets this from the data set."""
    crop_mode: Literal["center", "squash"] = "center"
    """`squash` keeps the whole picture, and stretches it to a square."""


@dataclass(frozen=True)
class EncoderRequest:
    name: str
    image_size: int | None = None
    """What the user asked for. With None, the encoder chooses."""
    typical_side: int = 224
    """The usual shorter side of the user's images."""
    pretrained: bool = True
    small_stem: bool = False
    """Whether to downsample less at the start, as suits training from scratch on tiny images."""
    whole_picture: bool = False
    """Whether to keep all of each image in view. It is off for what version 0.1.0 stored, which must stay as it was."""


@dataclass(frozen=True)
class Shortcuts:
    """Quicker ways to run a module than its own forward pass. Each takes the module, or a copy, first."""

    frozen: Callable[[nn.Module, device], nn.Module]
    """A copy for inference. After the module's outputs come `extra_width` more, which only the purifier uses."""
    extra_width: int
    trunk: Callable[[nn.Module, device], nn.Module]
    """A copy for inference of all but the top. Its outputs must not have four dimensions."""
    top: Callable[[nn.Module, Tensor], Tensor]
    """From the trunk's outputs to the module's."""
    tuned: Callable[[nn.Module], Iterable[nn.Parameter]]
    """The top's parameters."""


@dataclass(frozen=True)
class Encoder:
    module: nn.Module
    """From normalised (images, 3, size, size) to (images, width)."""
    width: int
    preprocessing: Preprocessing
    timm_config: dict[str, Any] | None = None
    """For an unchanged timm backbone, what timm's config.json says of it."""
    static: bool = False
    """Whether its forward pass is a fixed sequence of GPU kernels, which a CUDA graph can replay."""
    shortcuts: Shortcuts | None = None

    @property
    def features_width(self) -> int:
        return self.width + (self.shortcuts.extra_width if self.shortcuts else 0)

    def with_module(self, module: nn.Module) -> Encoder:
        return replace(self, module=module)

    def reading(self, value_range: ValueRange) -> Encoder:
        return replace(self, preprocessing=replace(self.preprocessing, value_range=value_range))


@dataclass(frozen=True)
class EncoderRecord:
    """Which encoder made some features, as stored beside them."""

    name: str
    preprocessing: Preprocessing
    fingerprint: str
    """Of its weights and preprocessing, apart from the value range."""
    width: int | None = None
    """How many of the features are the network's own outputs. None means all."""
    has_weights: bool = True

    @classmethod
    def from_json(cls, record: dict[str, Any]) -> EncoderRecord:
        settings: dict[str, Any] = {
            key: tuple(value) if isinstance(value, list) else value for key, value in record["preprocessing"].items()
        }
        settings["value_range"] = stored_range(settings)
        has_weights = record.get("has_weights", record["name"] != "pixels")  # version 1 does not say
        return cls(record["name"], Preprocessing(**settings), record["fingerprint"], record.get("width"), has_weights)


def stored_range(header: dict[str, Any]) -> ValueRange:
    """Version 1 of the formats has none, and read deep images at their type's full scale."""
    found = header.get("value_range", "type")
    return tuple(found) if isinstance(found, list) else found
