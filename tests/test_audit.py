"""The audit's parts, on tensors."""

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image, ImageDraw
from torch.nn.functional import normalize

from dmlp_cli.audit.copies import connect
from dmlp_cli.audit.grouping import group_copies
from dmlp_cli.audit.outliers import find_outliers
from dmlp_cli.audit.registration import difference
from dmlp_cli.audit.sources import rate_sources
from dmlp_cli.audit.unusable import find_blank_and_dark, without_blank_classes
from dmlp_cli.data.images.sketch import pixels_of, sketch_of
from dmlp_cli.purifier import neighbours
from tests.pictures import COPIES, picture
from tests.synthetic import clusters, share

GREY = (128, 128, 128)


def sketches(images):
    return torch.from_numpy(np.stack([sketch_of(image.convert("RGB")) for image in images])).float()


@pytest.mark.parametrize("how", COPIES)
def test_each_kind_of_copy_is_found_and_nothing_else(how):
    originals = [picture(GREY, seed) for seed in range(80)]
    groups = group_copies(None, sketches([*originals, *map(COPIES[how], originals[:20])]))
    assert groups.tolist() == [*range(80), *range(20)]


def test_one_shape_in_other_colours_is_no_copy():
    originals = [picture(GREY, seed) for seed in range(40)]
    recoloured = [Image.merge("RGB", image.split()[::-1]) for image in originals[:10]]
    assert group_copies(None, sketches(originals + recoloured)).tolist() == list(range(50))


def test_shots_of_one_scene_are_not_copies_but_a_copy_among_them_is():
    def shot(seed):
        image, x, y = picture(GREY, 0), 18 + 10 * (seed % 6), 20 + 14 * (seed // 6)
        ImageDraw.Draw(image).ellipse((x, y, x + 7, y + 7), "black")
        return image

    shots = [shot(seed) for seed in range(30)]
    groups = group_copies(None, sketches([*shots, COPIES["mirrored"](shots[3])]))
    assert groups[-1] == groups[3]
    assert len(groups.unique()) >= 28


@settings(max_examples=20)
@given(st.integers(0, 10_000), st.integers(0, 10_000))
def test_the_difference_of_two_pictures_is_symmetric_and_small_only_for_one(first, second):
    one, other = pixels_of(sketches([picture(GREY, first), picture(GREY, second)])).split(1)
    forward, backward = float(difference(one, other)), float(difference(other, one))
    assert forward == pytest.approx(backward, abs=1e-3)
    assert forward < 1e-4 if first == second else 0.1 < forward <= 2


@pytest.mark.parametrize("width", [2, 8, 64, 300])
def test_distinct_embeddings_are_hardly_ever_copies(width):
    assert share(group_copies(clusters(width=width).features, None) != torch.arange(1500)) < 0.005


def test_near_and_identical_embeddings_are_grouped_however_many():
    features, generator = clusters(width=64).features, torch.Generator().manual_seed(0)
    near = features[[*range(1, 41), *[50] * 200]] + 0.03 * torch.randn(240, 64, generator=generator)
    groups = group_copies(torch.cat([features, near, features[:1].repeat(3000, 1)]), None)
    assert groups.tolist() == [*range(1500), *range(1, 41), *[50] * 200, *[0] * 3000]


def test_a_search_by_regions_finds_close_rows(monkeypatch):
    monkeypatch.setattr(neighbours, "MOST_CELLS", 16)
    monkeypatch.setattr(neighbours, "CELLS_PER_REGION", 8)
    points = torch.randn(1500, 32, generator=torch.Generator().manual_seed(0))
    found = neighbours.nearest(normalize(torch.cat([points, points + 0.05 * points.flip(1)])), 3, 32)
    assert share(found.rows[1500:, 0] == torch.arange(1500)) > 0.99


@given(st.lists(st.tuples(st.integers(0, 19), st.integers(0, 19)), max_size=30))
def test_connecting_gives_the_lowest_row_that_can_be_reached(pairs):
    expected = list(range(20))
    for pair in pairs:
        low, high = sorted(expected[row] for row in pair)
        expected = [low if leader == high else leader for leader in expected]
    assert connect(torch.arange(20), *torch.tensor(pairs, dtype=torch.long).view(-1, 2).T).tolist() == expected


def test_blank_and_dark_pictures():
    random, photos = np.random.default_rng(0), [picture(GREY, seed) for seed in range(20)]
    noisy, weave = (
        Image.fromarray(np.uint8(128 + swing))
        for swing in (random.normal(0, 2, (200, 200)), 60 * (np.indices((200, 200))[0] % 2))
    )
    odd = [Image.new("RGB", (50, 70), "teal"), noisy, weave, photos[0].point(lambda level: level // 8)]
    blank, dark = find_blank_and_dark(sketches(photos + odd))
    assert (blank.nonzero().flatten().tolist(), dark.nonzero().flatten().tolist()) == ([20, 21], [23])
    assert not find_blank_and_dark(sketches(photo.point(lambda level: level // 8) for photo in photos))[1].any()


def test_a_class_that_is_mostly_blank_stays():
    blank, labels = torch.tensor([1, 1, 0, 1, 0, 0]).bool(), torch.tensor([0, 0, 0, 1, 1, 1])
    assert without_blank_classes(blank, labels).nonzero().flatten().tolist() == [3]


@pytest.mark.parametrize("junk_sizes", [[1] * 30, [15] * 4])
def test_junk_is_found_scattered_or_in_clusters(junk_sizes):
    data = clusters(sizes=[400] * 4 + junk_sizes, width=64, distance=14, noise=0)
    junk, labels = data.truth >= 4, torch.where(data.truth >= 4, torch.arange(len(data.truth)) % 4, data.truth)
    found, _, typicality = find_outliers(data.features, labels, labels, None)
    for flagged in (found, typicality.is_outlier(data.features)):
        assert share(flagged[junk]) > 0.9
        assert share(flagged[~junk]) < 0.015


@pytest.mark.parametrize("seed", range(5))
def test_only_a_truly_bad_source_stands_out(seed):
    generator = torch.Generator().manual_seed(seed)
    sources, labels = (torch.randint(size, (4000,), generator=generator) for size in (40, 5))
    rates = torch.where(sources == 7, 0.6, 0.1 + 0.3 * (labels == 0))
    wrong = torch.rand(4000, generator=generator) < rates
    assert rate_sources(sources, labels, wrong).is_unreliable.nonzero().flatten().tolist() == [7]
    assert not rate_sources(labels, labels, wrong).is_unreliable.any()
