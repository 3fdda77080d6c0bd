"""Commands that make, score and use models."""

import shlex
from pathlib import Path
from typing import Annotated

from typer import Argument, Context, Option

import dmlp_cli as api
from dmlp_cli.cli import flags
from dmlp_cli.cli.plugin_flags import plugin_options
from dmlp_cli.cli.summaries import describe_label_scores, describe_model_scores, flag
from dmlp_cli.cli.terminal import TerminalReporter, finish, percent, say
from dmlp_cli.errors import DmlpError
from dmlp_cli.settings import DEFAULT_METHOD, DEFAULT_PRETRAIN_ENCODER, Optimisation, TableOptions

Flip = Annotated[bool, Option(help="Mirror images at random. Turn it off for text, digits and the like.")]
Method = Annotated[str, Option(help="One from dmlp plugins. With --help, its own flags are shown.")]
TestImages = Annotated[Path | None, Argument(help="A folder of images.")]
TestFeatures = Annotated[Path | None, Option(help="Features in place of images, for a model made by the eac method.")]


def train(
    context: Context,
    method: Method = DEFAULT_METHOD,
    purified: flags.PurifiedFolder = Path("purified"),
    encoder: Annotated[str | None, Option(help="The network to start from. The default made the features.")] = None,
    image_size: flags.ImageSize = None,
    given_labels: Annotated[bool, Option("--given-labels", help="Train on the original labels, to compare.")] = False,
    new_classes: flags.NewClasses = None,
    flip: Flip = True,
    images: flags.MovedImages = None,
    features: Annotated[Path | None, Option(help="Where the features are now, if they have moved.")] = None,
    monitor: Annotated[
        Path | None, Option(help="Labelled images to score after each epoch. Nothing is chosen by it.")
    ] = None,
    monitor_labels: Annotated[Path | None, Option(help="Their labels, if they are not in class folders.")] = None,
    out: Annotated[Path, Option(help="The folder to write.")] = Path("model"),
    seed: flags.Seed = 0,
    device: flags.Device = None,
    overwrite: flags.Overwrite = False,
    json: flags.Json = False,
    optimisation: Optimisation = Optimisation(),
    tables: TableOptions = TableOptions(),
) -> None:
    """Train a classifier on the purified labels. A run that was cut short resumes."""
    result = api.train(
        method,
        purified=purified,
        options=plugin_options(context),
        encoder=encoder,
        image_size=image_size,
        given_labels=given_labels,
        new_classes=new_classes or (),
        tables=tables,
        flip=flip,
        optimisation=optimisation,
        images=images,
        features=features,
        monitor=monitor,
        monitor_labels=monitor_labels,
        out=out,
        seed=seed,
        device=device,
        overwrite=overwrite,
        reporter=TerminalReporter(),
    )

    def describe() -> None:
        say(f"{out} holds a classifier of {result.classes:,} classes.", "bold")
        if result.loads_in_timm:
            say(f"It is a stock timm model: timm.create_model({f'local-dir:{out}'!r}, pretrained=True).")
        else:
            say(f"It is not a stock timm model. Load it with dmlp_cli.load_model({str(out)!r}).")
        test = "TEST_IMAGES" if result.takes_images else "--features TEST.safetensors --labels TEST.csv"
        say(f"Next: dmlp evaluate{'' if result.has_held_out else ' ' + test}{flag('--model', out, 'model')}")

    finish(result, json, describe)


def evaluate(
    images: TestImages = None,
    model: Annotated[Path | None, Option(help="The folder that dmlp train wrote.", show_default="model")] = None,
    features: TestFeatures = None,
    purified: Annotated[Path | None, Option(help="Score the labels in this folder, not a model.")] = None,
    labels: Annotated[Path | None, Option(help="The true labels. Class folders need none.")] = None,
    out: Annotated[Path, Option(help="The table of held-out rows that the model gets wrong.")] = Path(
        "disagreements.csv"
    ),
    device: flags.Device = None,
    overwrite: flags.Overwrite = False,
    json: flags.Json = False,
    tables: TableOptions = TableOptions(),
) -> None:
    """Score a model on the held-out split or on test images, or purified labels against the true ones."""
    reporter = TerminalReporter()
    if purified is None:
        scores = api.evaluate_model(
            images,
            model=model or "model",
            features=features,
            labels=labels,
            out=out,
            device=device,
            overwrite=overwrite,
            tables=tables,
            reporter=reporter,
        )
        finish(scores, json, lambda: describe_model_scores(scores))
    elif images or model or features or not labels:
        raise DmlpError("To score purified labels, pass --purified and the true labels as --labels, and nothing else.")
    else:
        label_scores = api.evaluate_labels(purified, labels, tables=tables, reporter=reporter)
        finish(label_scores, json, lambda: describe_label_scores(label_scores))


def predict(
    images: Annotated[Path | None, Argument(help="A folder of images, or one image.")] = None,
    model: Annotated[Path, Option(help="The folder that dmlp train wrote.")] = Path("model"),
    features: TestFeatures = None,
    labels: Annotated[
        Path | None, Option(help="A table of the rows to label, which gives embeddings their ids.")
    ] = None,
    top: Annotated[int, Option(help="How many of the likeliest classes to give.")] = 1,
    out: Annotated[Path, Option(help="The table to write.")] = Path("predictions.csv"),
    device: flags.Device = None,
    overwrite: flags.Overwrite = False,
    json: flags.Json = False,
    tables: TableOptions = TableOptions(),
) -> None:
    """Label new images with a trained model."""
    found = api.predict(
        images,
        model=model,
        features=features,
        labels=labels,
        top=top,
        out=out,
        device=device,
        overwrite=overwrite,
        tables=tables,
        reporter=TerminalReporter(),
    )
    outliers = 0 if found.is_outlier is None else int(found.is_outlier.sum())
    skipped = {found.listing.ids[row]: reason for row, reason in found.listing.problems.items()}
    rows = len(found.listing)
    finish(
        {"out": out, "rows": rows, "skipped": skipped, "outliers": outliers},
        json,
        lambda: say(
            f"Wrote {rows - len(skipped):,} labels to {out}."
            + f" {outliers:,} images are like no class." * bool(outliers)
        ),
    )


def pretrain(
    context: Context,
    images: Annotated[Path, Argument(help="A folder of images. No labels are needed.")],
    method: Method = "simclr",
    encoder: Annotated[str, Option(help="A timm name, or an earlier pretrain folder.")] = DEFAULT_PRETRAIN_ENCODER,
    pretrained: Annotated[
        bool | None,
        Option("--pretrained/--from-scratch", help="By default, a name with a .tag starts from its weights."),
    ] = None,
    small_stem: Annotated[
        bool | None, Option(help="Downsample less. The default from scratch at 64 px or under.")
    ] = None,
    image_size: flags.ImageSize = None,
    labels: Annotated[Path | None, Option(help="Labels for the monitors, if not in class folders.")] = None,
    flip: Flip = True,
    out: Annotated[Path, Option(help="The folder to write.")] = Path("encoder"),
    seed: flags.Seed = 0,
    device: flags.Device = None,
    overwrite: flags.Overwrite = False,
    json: flags.Json = False,
    optimisation: Optimisation = Optimisation(),
    tables: TableOptions = TableOptions(),
) -> None:
    """Learn an encoder from your own images, without labels. A run that was cut short resumes."""
    result = api.pretrain(
        images,
        method=method,
        options=plugin_options(context),
        encoder=encoder,
        pretrained=pretrained,
        small_stem=small_stem,
        image_size=image_size,
        labels=labels,
        flip=flip,
        optimisation=optimisation,
        out=out,
        seed=seed,
        device=device,
        overwrite=overwrite,
        tables=tables,
        reporter=TerminalReporter(),
    )

    def describe() -> None:
        say(f"{out} holds the encoder.", "bold")
        if before := result.training["before"]:
            after = result.training["metrics"]
            say(
                f"Nearest-neighbour accuracy: {percent(before['knn_accuracy'])} before, "
                f"{percent(after.get('knn_accuracy'))} after. Linear probe: {percent(after.get('linear_accuracy'))}."
            )
        say(f"Next: dmlp features {shlex.quote(str(images))} --encoder {shlex.quote(str(out))}")

    finish(result, json, describe)
