"""Commands that take a data set from images to corrected labels."""

import shlex
from pathlib import Path
from typing import Annotated, Literal

from typer import Argument, Context, Option

import dmlp_cli as api
from dmlp_cli.cli import flags
from dmlp_cli.cli.plugin_flags import plugin_options
from dmlp_cli.cli.summaries import describe_classes, describe_label_scores, describe_purified, flag
from dmlp_cli.cli.terminal import TerminalReporter, finish, percent, say
from dmlp_cli.settings import DEFAULT_ENCODER, ENCODING_HELP, PaperSettings, TableOptions

Unlabelled = Annotated[list[str] | None, Option(help="A label that means no label, such as Skip or -1. Repeatable.")]
Votes = Annotated[Path | None, Option(help="Several votes an image: a table of id, label and, if known, annotator.")]
CheckOrder = Annotated[bool, Option(help="Stop if the labels are at chance on embeddings from other tools.")]


def features(
    images: Annotated[Path, Argument(help="Class folders, YOLO, COCO, VOC, Parquet, or any folder with --labels.")],
    labels: Annotated[
        Path | None, Option(help="A table of ids (paths inside IMAGES) and labels, or annotation files.")
    ] = None,
    encoder: Annotated[str, Option(help="A timm name, a pretrain folder or a plugin's encoder.")] = DEFAULT_ENCODER,
    image_size: flags.ImageSize = None,
    crop: Annotated[bool, Option("--crop", help="Keep only the central square of each image, as 0.1.0 did.")] = False,
    value_range: Annotated[
        tuple[float, float] | None,
        Option(metavar="LOW HIGH", help="The values of black and white in deep images. The default suits the data."),
    ] = None,
    out: Annotated[Path, Option(help="The file to write.")] = Path("feats.safetensors"),
    device: flags.Device = None,
    overwrite: flags.Overwrite = False,
    json: flags.Json = False,
    tables: TableOptions = TableOptions(),
) -> None:
    """Encode the images that are new or changed, with a frozen encoder. A run that was cut short resumes."""
    result = api.features(
        images,
        labels=labels,
        encoder=encoder,
        image_size=image_size,
        crop=crop,
        value_range=value_range,
        out=out,
        device=device,
        overwrite=overwrite,
        tables=tables,
        reporter=TerminalReporter(),
    )

    def describe() -> None:
        say(f"{out} holds {result.rows:,} rows of width {result.width:,} in {result.classes:,} classes.", "bold")
        describe_classes(result.class_sizes)
        say(f"Next: dmlp purify{flag('--features', out, 'feats.safetensors')}")

    finish(result, json, describe)


def select(
    features: flags.Features = Path("feats.safetensors"),
    labels: flags.GivenLabels = None,
    count: Annotated[
        int | None, Option(help="Rows to choose. The default is from 200 to 2,000, as the data needs.")
    ] = None,
    val: Annotated[list[Path] | None, Option(help="A table of the rows verified so far. Repeatable.")] = None,
    votes: Votes = None,
    purified: Annotated[Path, Option(help="Rows that have a verdict in this folder are not asked again.")] = Path(
        "purified"
    ),
    out: Annotated[Path | None, Option(help="The default is to_verify.csv, then to_verify-2.csv and so on.")] = None,
    images: flags.MovedImages = None,
    unlabelled: Unlabelled = None,
    new_classes: flags.NewClasses = None,
    check_order: CheckOrder = True,
    seed: flags.Seed = 0,
    device: flags.Device = None,
    overwrite: flags.Overwrite = False,
    json: flags.Json = False,
    tables: TableOptions = TableOptions(),
) -> None:
    """Choose which rows to verify, and write a table and a page to verify them in."""
    result = api.select(
        features,
        labels=labels,
        val=val,
        votes=votes,
        purified=purified,
        count=count,
        out=out,
        images=images,
        seed=seed,
        device=device,
        overwrite=overwrite,
        unlabelled=unlabelled or (),
        new_classes=new_classes or (),
        check_order=check_order,
        tables=tables,
        reporter=TerminalReporter(),
    )

    def describe() -> None:
        say(f"Chose {len(result.ids):,} rows, {result.sampled.count('random'):,} of them at random.", "bold")
        words = [*(["--labels", str(labels)] if labels else []), *(["--votes", str(votes)] if votes else [])]
        words += [word for path in val or () for word in ("--val", str(path))]
        command = f"dmlp purify{flag('--features', features, 'feats.safetensors')} {shlex.join([*words, '--val'])}"
        say(f"Verify them in {result.page}, and download the verdicts. Then: {command} {shlex.quote(result.download)}")
        say(f"Or fill in the label column of {result.out}, which is empty now, and pass that table in their place.")

    finish(result, json, describe)


def purify(
    features: flags.Features = Path("feats.safetensors"),
    val: Annotated[
        list[Path] | None,
        Option(
            help="A table of trusted labels and rejections. Later runs use it too. Repeat it; the later table wins."
        ),
    ] = None,
    labels: flags.GivenLabels = None,
    votes: Votes = None,
    val_features: Annotated[
        Path | None, Option(help="Features of trusted images that are not in the data set.")
    ] = None,
    group_column: Annotated[
        str | None, Option(help="Rows with one value in it are related, such as a patient's. patient_id needs no flag.")
    ] = None,
    skip_duplicates: Annotated[
        bool, Option("--skip-duplicates", help="Do not search the images for near-duplicates and variants.")
    ] = False,
    forget: Annotated[
        list[str] | None,
        Option(
            help="Stop using what an earlier run was given: a table of --val, or val, votes and the like. Repeatable."
        ),
    ] = None,
    adapt: Annotated[
        bool, Option("--adapt", help="Tune the encoder on this data, as one more scorer. Takes minutes.")
    ] = False,
    preset: Annotated[Literal["auto", "paper"], Option(help="paper is Algorithm 1 as published.")] = "auto",
    out: Annotated[Path, Option(help="The folder to write.")] = Path("purified"),
    images: flags.MovedImages = None,
    unlabelled: Unlabelled = None,
    new_classes: flags.NewClasses = None,
    check_order: CheckOrder = True,
    seed: flags.Seed = 0,
    device: flags.Device = None,
    overwrite: flags.Overwrite = False,
    json: flags.Json = False,
    tables: TableOptions = TableOptions(),
    paper: PaperSettings = PaperSettings(),
) -> None:
    """Repair the labels, and find near-duplicates, leaks and outliers. Trusted labels are optional, and help."""
    result = api.purify(
        features,
        val=val,
        labels=labels,
        votes=votes,
        val_features=val_features,
        group_column=group_column,
        skip_duplicates=skip_duplicates,
        forget=forget or (),
        adapt=adapt,
        preset=preset,
        paper=paper,
        out=out,
        images=images,
        seed=seed,
        device=device,
        overwrite=overwrite,
        unlabelled=unlabelled or (),
        new_classes=new_classes or (),
        check_order=check_order,
        tables=tables,
        reporter=TerminalReporter(),
    )
    finish(result.summary, json, lambda: describe_purified(result.summary, out))


def review(
    purified: flags.PurifiedFolder = Path("purified"),
    port: Annotated[int, Option(min=0, max=65535, help="The port on 127.0.0.1. 0 takes a free one.")] = 0,
    open_browser: Annotated[bool, Option("--open/--no-open", help="Open the page in your browser.")] = True,
    images: flags.MovedImages = None,
    device: flags.Device = None,
) -> None:
    """Judge the rows that matter most in your browser. Each verdict is saved at once, and the labels improve."""
    result = api.review_labels(
        purified,
        port=port,
        open_browser=open_browser,
        images=images,
        device=device,
        on_ready=lambda address: print(address, flush=True),
        reporter=TerminalReporter(),
    )
    describe_purified(result.summary, purified)


def export(
    context: Context,
    purified: flags.PurifiedFolder = Path("purified"),
    format: Annotated[str, Option(help="One from dmlp plugins. With --help, its own flags are shown.")] = "imagefolder",
    out: Annotated[
        Path | None, Option(help="The folder to write. The default is export, or the format's name.")
    ] = None,
    images: flags.MovedImages = None,
    copy: Annotated[bool, Option("--copy/--link", help="Fill class folders with copies, or symbolic links.")] = True,
    new_classes: flags.NewClasses = None,
    encoding: Annotated[str | None, Option(help=ENCODING_HELP)] = None,
    overwrite: flags.Overwrite = False,
    json: flags.Json = False,
) -> None:
    """Write the corrected data set, by default as class folders. Rows for review go apart."""
    result = api.export(
        purified,
        format=format,
        out=out,
        images=images,
        copy=copy,
        new_classes=new_classes or (),
        encoding=encoding,
        overwrite=overwrite,
        reporter=TerminalReporter(),
        **plugin_options(context),
    )
    message = (
        f"Exported {result.exported + result.review:,} images to {result.out}, {result.review:,} of them for review."
    )
    finish(result, json, lambda: say(message + (f" Left out {result.left_out:,}." if result.left_out else "")))


def demo(
    out: Annotated[Path, Option(help="The folder to write.")] = Path("dmlp-demo"),
    seed: flags.Seed = 0,
    device: flags.Device = None,
    overwrite: flags.Overwrite = False,
    json: flags.Json = False,
) -> None:
    """Run the whole job on handwritten digits with planted wrong labels, duplicates and outliers. Needs no network."""
    from dmlp_cli.pipeline.demo import demo

    result = demo(out, seed=seed, device=device, overwrite=overwrite, reporter=TerminalReporter())

    def describe() -> None:
        describe_purified(result.purified.summary, out / "purified")
        say(f"\nMeasured against {out / 'truth.csv'}:")
        describe_label_scores(result.scores)
        say(f"\n{out / 'corrected/noisy.csv'} is the corrected table, and {out / 'model'} a classifier trained on it.")
        say(f"On the test split it gets {percent(result.model_scores.accuracy)} right.", "bold")

    finish(vars(result.scores) | {"out": out, "test_accuracy": result.model_scores.accuracy}, json, describe)
