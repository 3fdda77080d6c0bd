"""Commands that take a data set from images to corrected labels."""

from pathlib import Path
from typing import Annotated, Literal

from typer import Argument, Option

import dmlp_cli as api
from dmlp_cli.cli import flags
from dmlp_cli.cli.summaries import describe_label_scores, describe_purified, flag
from dmlp_cli.cli.terminal import TerminalReporter, finish, say
from dmlp_cli.settings import DEFAULT_ENCODER, PaperSettings, TableOptions


def features(
    images: Annotated[Path, Argument(help="Class folders, or any folder with --labels.")],
    labels: Annotated[Path | None, Option(help="A table of ids (paths inside IMAGES) and given labels.")] = None,
    encoder: Annotated[str, Option(help="A timm name, a pretrain folder or a plugin's encoder.")] = DEFAULT_ENCODER,
    image_size: flags.ImageSize = None,
    out: Annotated[Path, Option(help="The file to write.")] = Path("feats.safetensors"),
    device: flags.Device = None,
    overwrite: flags.Overwrite = False,
    json: flags.Json = False,
    tables: TableOptions = TableOptions(),
) -> None:
    """Encode images with a frozen encoder. A run that was cut short resumes."""
    result = api.features(
        images,
        labels=labels,
        encoder=encoder,
        image_size=image_size,
        out=out,
        device=device,
        overwrite=overwrite,
        tables=tables,
        reporter=TerminalReporter(),
    )

    def describe() -> None:
        say(f"{out} holds {result.rows:,} rows of width {result.width:,} in {result.classes:,} classes.", "bold")
        say(f"Next: dmlp purify{flag('--features', out, 'feats.safetensors')} --val TRUSTED.csv")

    finish(result, json, describe)


def purify(
    features: flags.Features = Path("feats.safetensors"),
    val: Annotated[
        list[Path] | None, Option(help="A table of trusted labels. Repeat it; the later table wins.")
    ] = None,
    labels: flags.GivenLabels = None,
    val_features: Annotated[
        Path | None, Option(help="Features of trusted images that are not in the data set.")
    ] = None,
    preset: Annotated[Literal["auto", "paper"], Option(help="paper is Algorithm 1 as published.")] = "auto",
    out: Annotated[Path, Option(help="The folder to write.")] = Path("purified"),
    images: flags.MovedImages = None,
    check_order: Annotated[
        bool, Option(help="Stop if the labels are at chance on embeddings from other tools.")
    ] = True,
    seed: flags.Seed = 0,
    device: flags.Device = None,
    overwrite: flags.Overwrite = False,
    json: flags.Json = False,
    tables: TableOptions = TableOptions(),
    paper: PaperSettings = PaperSettings(),
) -> None:
    """Repair the labels, guided by the trusted ones."""
    result = api.purify(
        features,
        val=val,
        labels=labels,
        val_features=val_features,
        preset=preset,
        paper=paper,
        out=out,
        images=images,
        seed=seed,
        device=device,
        overwrite=overwrite,
        check_order=check_order,
        tables=tables,
        reporter=TerminalReporter(),
    )
    finish(result.summary, json, lambda: describe_purified(result.summary, out))


def demo(
    out: Annotated[Path, Option(help="The folder to write.")] = Path("dmlp-demo"),
    seed: flags.Seed = 0,
    device: flags.Device = None,
    overwrite: flags.Overwrite = False,
    json: flags.Json = False,
) -> None:
    """Run the whole job on handwritten digits with wrong labels injected. Needs no network."""
    from dmlp_cli.pipeline.demo import demo

    result = demo(out, seed=seed, device=device, overwrite=overwrite, reporter=TerminalReporter())

    def describe() -> None:
        describe_purified(result.purified.summary, out / "purified")
        say(f"\nMeasured against {out / 'truth.csv'}:")
        describe_label_scores(result.scores)

    finish(vars(result.scores) | {"out": out}, json, describe)
