"""Training as people usually write it: float32, PIL transforms for each image, and a DataLoader."""

from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

import timm
import torch
from PIL import Image
from torch import Tensor, nn
from torch.nn.functional import cross_entropy, normalize
from torch.utils.data import DataLoader, Dataset
from torchvision import transforms as T

from dmlp_cli.data.images.loading import start_method
from dmlp_cli.limits import cores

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
        self.build = build
        self.loader: DataLoader | None = None

    def naive(self) -> None:
        light = [T.RandomResizedCrop(self.size, (0.6, 1.0)), T.RandomHorizontalFlip()]
        for rows, images in self._epoch(lambda: self.build(CLASSES), light, 1):
            self._update(cross_entropy(self.network(images), self.labels[rows]))

    def simclr(self) -> None:
        def with_projector() -> nn.Module:
            backbone = self.build(0)
            width = backbone.num_features
            return nn.Sequential(
                backbone, nn.Linear(width, width), nn.BatchNorm1d(width), nn.ReLU(), nn.Linear(width, 128)
            )

        strong = [T.RandomResizedCrop(self.size, (0.2, 1.0)), T.RandomHorizontalFlip()]
        strong += [T.RandomApply([T.ColorJitter(0.4, 0.4, 0.4, 0.1)], 0.8), T.RandomGrayscale(0.2)]
        for rows, images in self._epoch(with_projector, strong, 2):
            points = normalize(self.network(images))
            similarity = (points @ points.T / 0.5).fill_diagonal_(-torch.inf)
            self._update(cross_entropy(similarity, torch.arange(len(points), device=self.device).roll(len(rows))))

    def _update(self, loss: Tensor) -> None:
        self.optimizer.zero_grad()
        loss.backward()
        self.optimizer.step()

    def _epoch(self, make: Callable[[], nn.Module], steps: list, views: int) -> Iterator[tuple[Tensor, Tensor]]:
        """Workers persist between epochs, so that starting them is not held against this loop."""
        if self.loader is None:
            self.network = make().to(self.device)
            self.optimizer = torch.optim.AdamW(self.network.parameters())
            options = {"num_workers": cores(), "persistent_workers": True, "pin_memory": self.device.type == "cuda"}
            dataset = Views(self.files, T.Compose(steps + TO_TENSOR), views)
            self.loader = DataLoader(
                dataset, self.batch, shuffle=True, multiprocessing_context=start_method(), **options
            )
        for rows, images in self.loader:
            yield rows.to(self.device), torch.cat([view.to(self.device, non_blocking=True) for view in images])


def timm_builder(name: str, size: int, small_stem: bool) -> Callable[[int], nn.Module]:
    def build(classes: int) -> nn.Module:
        model = timm.create_model(name, num_classes=classes, **({"img_size": size} if name.startswith("vit") else {}))
        if small_stem:
            model.conv1, model.maxpool = nn.Conv2d(3, 64, 3, padding=1, bias=False), nn.Identity()
        return model

    return build
