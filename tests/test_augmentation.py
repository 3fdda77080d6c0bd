import pytest
import torch
from torch.testing import assert_close

from dmlp_cli.training.augmentation import Augmentation, blur, crop_and_flip, mix_up, recolour


@pytest.fixture
def copies():
    torch.manual_seed(0)
    return torch.rand(1, 3, 16, 16).repeat(400, 1, 1, 1)


def test_each_image_gets_its_own_draws(copies):
    views = Augmentation(jitter=0.4, grey_chance=0.2, blur_chance=0.5)(copies)
    assert views.shape == copies.shape and views.min() >= 0 and views.max() <= 1 + 1e-6
    assert len(views.unique(dim=0)) == 400


@pytest.mark.parametrize(("flip", "mirrored"), [(True, 0.5), (False, 0)])
def test_crops_keep_enough_and_flip_half(copies, flip, mirrored):
    copies[:, 0], copies[:, 1] = torch.linspace(0, 1, 16), torch.linspace(0, 1, 16)[:, None]
    views = crop_and_flip(copies, 0.5, flip)
    width, height = views[:, 0, 0, -1] - views[:, 0, 0, 0], views[:, 1, -1, 0] - views[:, 1, 0, 0]
    assert float((width < 0).float().mean()) == pytest.approx(mirrored, rel=0.15)
    area = width.abs() * height
    assert 0.48 < area.min() < 0.55 and 0.9 < area.max() <= 1


def test_grey_is_the_luma_of_a_share_of_the_images(copies):
    views = recolour(copies, 0, 0.25)
    grey = views.std(1).amax((1, 2)) < 1e-4
    assert 70 < grey.sum() < 130
    assert_close(views[grey][0, 0], 0.299 * copies[0, 0] + 0.587 * copies[0, 1] + 0.114 * copies[0, 2])
    assert_close(views[~grey], copies[~grey])


def test_blur_smooths_a_share_of_the_images():
    torch.manual_seed(0)
    images = torch.rand(40, 3, 224, 224)
    views = blur(images, 0.5)
    assert 10 < (views.std((1, 2, 3)) < 0.28).sum() < 30
    assert_close(views.mean((1, 2, 3)), images.mean((1, 2, 3)), atol=1e-3, rtol=0)


def test_mix_up_mixes_every_tensor_alike(copies):
    images, shares = mix_up(4.0, original := torch.rand(8, 5), torch.eye(8))
    assert_close(images, shares @ original)
    assert 0.5 <= shares.diag().min() < 1


@pytest.mark.parametrize("concentration", [1e-5, 1e-3, 0.011])
def test_a_tiny_concentration_hardly_mixes(concentration):
    torch.manual_seed(0)
    rows = torch.eye(20)
    assert sum(mix_up(concentration, rows)[0].trace() for _ in range(200)) / 200 > 19.7
