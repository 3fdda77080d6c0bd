"""A linear probe on the noisy labels: REED without its third stage. Its predictions are the new labels."""

from collections.abc import Iterator

from benchmarks.baselines.linear import Classifier, Snapshot, loss_gradient


def plain_epoch(classifier: Classifier) -> None:
    for rows, features in classifier.batches():
        targets = classifier.one_hot(classifier.given[rows])
        classifier.step(loss_gradient(features, classifier.logits(features), targets))


def probe(classifier: Classifier) -> Iterator[Snapshot]:
    for _ in range(classifier.schedule.epochs):
        plain_epoch(classifier)
        yield classifier.snapshot()
