"""What a person reads when labels have been purified, or labels or a model scored."""

import shlex
from pathlib import Path
from typing import TYPE_CHECKING, Any

from dmlp_cli.cli.terminal import percent, say, show_table
from dmlp_cli.errors import listed, some_of
from dmlp_cli.terms import REASON_MEANINGS

if TYPE_CHECKING:
    from dmlp_cli.pipeline.evaluate_labels import LabelScores
    from dmlp_cli.pipeline.evaluate_model import ModelScores

CONFUSIONS_SHOWN, COPIES_SHOWN = 5, 3
CLASSES_SHOWN = 20
WIDEST_MATRIX = 12
WIDEST_AS_ONE_FIGURE = 0.2


def flag(name: str, path: Path, default: str) -> str:
    """The flag that a suggested command needs, if the path is not its default."""
    return "" if path == Path(default) else f" {name} {shlex.quote(str(path))}"


def describe_classes(sizes: dict[str, int]) -> None:
    show_table(("class", "rows"), ((name, f"{rows:,}") for name, rows in list(sizes.items())[:CLASSES_SHOWN]))
    if len(sizes) > CLASSES_SHOWN:
        say(f"  and {len(sizes) - CLASSES_SHOWN:,} more (--json has them all)")


def describe_purified(summary: dict[str, Any], out: Path) -> None:
    assessment = summary["assessment"]
    filled = f", and labelled {summary['newly_labelled']:,} that had none" if summary["newly_labelled"] else ""
    held_out = summary["held_out"] or {"rows": 0}
    dropped = f" That leaves out the dropped rows: {count:,}." if (count := summary["actions"]["drop"]) else ""
    say(f"Changed {summary['changed']:,} of {summary['training_rows']:,} labels{filled}.{dropped}", "bold")
    if summary["proposed"]:
        say(f"Proposed: {summary['proposed']:,} more, which are not sure enough and wait for review.")
    if summary["suspect"]:
        say(f"Suspect: {summary['suspect']:,} more, which stay as they are and come early in review.")
    if summary["corrected"]:
        say(f"Set by people: {summary['corrected']:,} more.")
    if held_out["rows"]:
        say(
            f"Held out: {held_out['rows']:,} more rows, unchanged. {held_out['suspect']:,} of their labels are suspect."
        )
        if unknown := held_out["unknown_classes"]:
            say(f"No training row has their classes {some_of(unknown)}, so those are not checked.", "yellow")
    say(f"Estimated noise rate: {_noise(summary)} of the given labels were wrong.")
    if wanted := summary["spot_checks"]["to_narrow"]:
        say(
            f"People's mistakes and the features' own look alike here. Verdicts on about {wanted:,} random rows would "
            "narrow that range: every second row of dmlp review and dmlp select is one, until there are enough."
        )
    say("Rows: " + ", ".join(f"{count:,} {action}" for action, count in summary["actions"].items() if count) + ".")
    _describe_reasons(summary)
    if assessment["after"]:
        before, after = (
            f"{percent(each['value'])} ({percent(each['low'])} to {percent(each['high'])})"
            for each in (assessment["before"], assessment["after"])
        )
        say(f"Labels right, with 95% intervals: {before} before, {after} after.")
    say(assessment["reason"], "" if assessment["verdict"] == "improved" else "yellow")
    _describe_adapting(summary)
    if pairs := summary.get("indistinct_classes"):
        heading = "The features cannot tell these apart, so no row moved between them. Each pair may be one class:"
        say(listed(heading, [f"{first!r} and {second!r}" for first, second in pairs]), "yellow")
    if (groups := summary.get("groups")) and groups["count"]:
        by_column = f", by their pictures and by {groups['column']!r}" if groups["column"] else ""
        say(f"{groups['rows']:,} images are related, in {groups['count']:,} groups{by_column}. No group judges itself.")
    if summary["shrunk"]:
        sizes = dict(
            zip(summary["classes"], zip(summary["rows_before"], summary["rows_after"], strict=True), strict=True)
        )
        lines = ["{!r}: {:,} rows, now {:,}".format(name, *sizes[name]) for name in summary["shrunk"]]
        say(
            listed(
                "With the proposed changes, these classes shrink a lot. Look at their rows:",
                lines,
            ),
            "yellow",
        )
    if confusions := summary["confusions"][:CONFUSIONS_SHOWN]:
        say("\nMost confused classes, with the proposed changes:")
        show_table(
            ("given", "purified", "rows"), ((row["given"], row["label"], f"{row['rows']:,}") for row in confusions)
        )
    _describe_conflicts_and_sources(summary)
    folder = flag("--purified", out, "purified")
    say(f"\n{out / 'labels.csv'} has the labels, and {out / 'report.html'} a page to share.")
    say(f"Next: dmlp review{folder} to check the doubtful rows, or dmlp train{folder}")


def _describe_adapting(summary: dict[str, Any]) -> None:
    if adapted := summary.get("adapted"):
        say(f"The tuned networks are one of the scorers, with a stacking weight of {adapted.get('weight', 0):.2f}.")
    elif summary.get("suggests_adapting"):
        say(
            f"About {percent(summary['remaining_noise_rate'])} of the labels may still be wrong, since the features "
            "part these classes poorly. Adding --adapt tunes the encoder, and takes minutes."
        )


def _describe_reasons(summary: dict[str, Any]) -> None:
    if rows := [(name, f"{count:,}", REASON_MEANINGS[name]) for name, count in summary["reasons"].items() if count]:
        show_table(("reason", "rows", ""), rows)


def _describe_conflicts_and_sources(summary: dict[str, Any]) -> None:
    if count := summary["copies"]["in_conflict"]:
        say(f"\nSets of near-duplicates with different given labels: {count:,}. summary.json lists them all.")
        for group in summary["copies"]["conflicts"][:CONFUSIONS_SHOWN]:
            given = [f"{name} ({label or 'no label'})" for name, label in group["given"].items()]
            say(f"  {group['label']}: {', '.join(given[:COPIES_SHOWN])}{' and more' * (len(given) > COPIES_SHOWN)}")
    if sources := summary["sources"][:CONFUSIONS_SHOWN]:
        say(
            "\nLeast reliable annotators and suppliers:",
            "yellow" if any(each["is_unreliable"] for each in sources) else "",
        )
        rows = (
            (
                each["column"],
                each["value"] or "(blank)",
                f"{each['labels']:,}",
                percent(each["wrong"]),
                percent(each["others"]),
            )
            for each in sources
        )
        show_table(("column", "value", "labels", "changed", "of the others'"), rows)


def _noise(summary: dict[str, Any]) -> str:
    low, high = summary["noise_range"] or (0, 0)
    is_pinned_down = high - low <= max(0.01, WIDEST_AS_ONE_FIGURE * summary["noise_rate"])
    return percent(summary["noise_rate"]) if is_pinned_down else f"{percent(low)} to {percent(high)}"


def describe_label_scores(scores: LabelScores) -> None:
    say(f"Label accuracy: {percent(scores.accuracy_before)} before, {percent(scores.accuracy)} after.", "bold")
    say(f"On {scores.rows:,} rows that were not trusted: {scores.fixed:,} labels fixed, {scores.broken:,} broken.")
    say(f"Flags: precision {percent(scores.flag_precision)}, recall {percent(scores.flag_recall)}.")


def describe_model_scores(scores: ModelScores) -> None:
    say(f"Accuracy: {percent(scores.accuracy)} on {scores.rows:,} rows.", "bold")
    if scores.trained_on:
        say(
            f"Without the {scores.trained_on:,} copies of training images: {percent(scores.accuracy_without_copies)}.",
            "yellow",
        )
    if scores.suspect:
        say(
            f"{scores.suspect:,} of these labels are suspect. On the other rows, which are easier, "
            f"it is {percent(scores.accuracy_on_others)}.",
            "yellow",
        )
    elif scores.suspect == 0:
        say("None of these labels is suspect.")
    if scores.disagreements:
        say(f"{scores.disagreements} has the disagreements. Fill in its label column and pass it to dmlp purify --val.")
    say(f"Balanced accuracy: {percent(scores.balanced_accuracy)}. Top-5: {percent(scores.top5_accuracy)}.\n")
    classes = list(scores.per_class.items())
    if len(classes) > CLASSES_SHOWN:
        say(f"The {CLASSES_SHOWN} classes with the lowest recall (--json has them all):")
        classes = sorted(classes, key=lambda item: 2 if item[1].recall is None else item[1].recall)[:CLASSES_SHOWN]
    rows = ((name, each.rows, *map(percent, (each.precision, each.recall, each.f1))) for name, each in classes)
    show_table(("class", "rows", "precision", "recall", "F1"), rows)

    names, confusion = list(scores.per_class), scores.confusion
    if len(names) <= WIDEST_MATRIX:
        say("\nConfusion matrix, with a row for each true class and a column for each predicted one:")
        cells = (
            (number, name, *(confusion.get(name, {}).get(other, 0) for other in names))
            for number, name in enumerate(names, 1)
        )
        show_table(("", "", *map(str, range(1, len(names) + 1))), cells)
    else:
        say("\nCommonest mistakes (--json has the whole confusion matrix):")
        mistakes = [
            (true, guess, count) for true, row in confusion.items() for guess, count in row.items() if guess != true
        ]
        show_table(("true", "predicted", "rows"), sorted(mistakes, key=lambda mistake: -mistake[2])[:CLASSES_SHOWN])
