"""Training as people usually write it: float32, PIL transforms for each image, and a DataLoader."""

from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

import timm
import torch
from PIL import Image
from torch import Tensor, nn
from torch.nn.functional import cross_entropy, normalize, one_hot
from torch.utils.data import DataLoader, Dataset
from torchvision import transforms as T

from dmlp_cli.limits import cores
from dmlp_plugins.dividemix.co_divide import clean_probability

CLASSES = 10
TO_TENSOR = [T.ToTensor(), T.Normalize((0.485, 0.456, 0.406), (0.229, 0.224, 0.225))]


class Views(Dataset):
    def __init__(self, files: Sequence[Path], transform: Callable, views: int) -> None:
        self.files, self.transform, self.views = files, transform, views

    def __len__(self) -> int:
        return len(self.files)

    def __getitem__(self, row: int) -> tuple[int, list[Tensor]]:
        image = Image.open(self.files[row]).convert("RGB")
        return row, [self.transform(image) for _ in range(self.views)]


class PlainLoops:
    """Each method named after a dmlp method runs one epoch of it."""

    def __init__(
        self, files: Sequence[Path], labels: Tensor, build: Callable[[int], nn.Module], size: int, batch: int
    ) -> None:
        self.files, self.labels, self.size, self.batch, self.device = files, labels, size, batch, labels.device
        self.build, self.clean_rows = build, len(files)
        self.networks: list[nn.Module] = []
        self.optimizers: list[torch.optim.Optimizer] = []
        self.loaders: dict[str, tuple[DataLoader, list[int]]] = {}
        self.light = [T.RandomResizedCrop(size, (0.6, 1.0)), T.RandomHorizontalFlip()]

    def naive(self) -> None:
        (network,) = self._networks(1, lambda: self.build(CLASSES))
        for rows, images in self._batches("train", self.light, 1, self.batch):
            self._update(0, cross_entropy(network(images), self.labels[rows]))

    def dividemix(self) -> None:
        networks = self._networks(2, lambda: self.build(CLASSES))
        cleanness = [clean_probability(self._losses(network)) for network in networks]
        for own in (0, 1):
            # As many clean rows as dmlp's own split had, so that both do the same work.
            order = cleanness[1 - own].argsort(descending=True).tolist()
            clean, noisy = order[: self.clean_rows], (order[self.clean_rows :] or order) * len(order)
            pairs = zip(
                self._batches("clean", self.light, 2, self.batch // 2, clean),
                self._batches("noisy", self.light, 2, self.batch // 2, noisy[: len(clean)]),
                strict=True,
            )
            for (rows, images), (_, unlabelled) in pairs:
                self._mix_match(own, rows, images, unlabelled, cleanness[1 - own][rows, None])

    def simclr(self) -> None:
        def with_projector() -> nn.Module:
            backbone = self.build(0)
            width = backbone.num_features
            return nn.Sequential(
                backbone, nn.Linear(width, width), nn.BatchNorm1d(width), nn.ReLU(), nn.Linear(width, 128)
            )

        (network,) = self._networks(1, with_projector)
        strong = [T.RandomResizedCrop(self.size, (0.2, 1.0)), T.RandomHorizontalFlip()]
        strong += [T.RandomApply([T.ColorJitter(0.4, 0.4, 0.4, 0.1)], 0.8), T.RandomGrayscale(0.2)]
        for rows, images in self._batches("views", strong, 2, self.batch):
            points = normalize(network(images))
            similarity = (points @ points.T / 0.5).fill_diagonal_(-torch.inf)
            self._update(0, cross_entropy(similarity, torch.arange(len(points), device=self.device).roll(len(rows))))

    def _mix_match(self, own: int, rows: Tensor, images: Tensor, unlabelled: Tensor, clean: Tensor) -> None:
        network, peer = self.networks[own].train(), self.networks[1 - own].eval()
        with torch.no_grad():
            refined = clean * one_hot(self.labels[rows], CLASSES) + (1 - clean) * network(images).softmax(1).view(
                2, -1, CLASSES
            ).mean(0)
            guessed = torch.cat([network(unlabelled), peer(unlabelled)]).softmax(1).view(4, -1, CLASSES).mean(0)
            targets = normalize(torch.cat([refined, refined, guessed, guessed]) ** 2, p=1)
        inputs, partners = torch.cat([images, unlabelled]), torch.randperm(len(targets))
        share = float(torch.distributions.Beta(4.0, 4.0).sample())
        inputs, targets = (values.lerp(values[partners], min(share, 1 - share)) for values in (inputs, targets))
        logits, labelled = network(inputs), len(images)
        loss = cross_entropy(logits[:labelled], targets[:labelled]) - logits.softmax(1).mean(0).log().mean()
        self._update(own, loss + 25 * (logits[labelled:].softmax(1) - targets[labelled:]).square().mean())

    @torch.no_grad()
    def _losses(self, network: nn.Module) -> Tensor:
        losses = torch.zeros(len(self.files), device=self.device)
        for rows, images in self._batches("plain", [T.Resize(self.size), T.CenterCrop(self.size)], 1, self.batch):
            losses[rows] = cross_entropy(network.eval()(images), self.labels[rows], reduction="none")
        return losses

    def _networks(self, count: int, make: Callable[[], nn.Module]) -> list[nn.Module]:
        if not self.networks:
            self.networks = [make().to(self.device) for _ in range(count)]
            self.optimizers = [torch.optim.AdamW(network.parameters()) for network in self.networks]
        return self.networks

    def _update(self, own: int, loss: Tensor) -> None:
        self.optimizers[own].zero_grad()
        loss.backward()
        self.optimizers[own].step()

    def _batches(
        self, name: str, steps: list, views: int, batch: int, rows: list[int] | None = None
    ) -> Iterator[tuple[Tensor, Tensor]]:
        """Workers persist between epochs, so that starting them is not held against this loop."""
        if name not in self.loaders:
            order: list[int] = []
            dataset = Views(self.files, T.Compose(steps + TO_TENSOR), views)
            options = {"num_workers": cores(), "persistent_workers": True, "pin_memory": self.device.type == "cuda"}
            self.loaders[name] = DataLoader(dataset, batch, sampler=order, **options), order
        loader, order = self.loaders[name]
        order[:] = torch.randperm(len(self.files)).tolist() if rows is None else rows
        for batch_rows, images in loader:
            yield batch_rows.to(self.device), torch.cat([view.to(self.device, non_blocking=True) for view in images])


def timm_builder(name: str, size: int, small_stem: bool) -> Callable[[int], nn.Module]:
    def build(classes: int) -> nn.Module:
        model = timm.create_model(name, num_classes=classes, **({"img_size": size} if name.startswith("vit") else {}))
        if small_stem:
            model.conv1, model.maxpool = nn.Conv2d(3, 64, 3, padding=1, bias=False), nn.Identity()
        return model

    return build
