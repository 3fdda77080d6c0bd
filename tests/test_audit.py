"""The audit's parts, on tensors."""

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image, ImageDraw
from torch.nn.functional import normalize

from dmlp_cli.audit import by_pixels
from dmlp_cli.audit.outliers import find_outliers
from dmlp_cli.audit.registration import difference
from dmlp_cli.audit.related import find_related
from dmlp_cli.audit.sets import connect
from dmlp_cli.audit.suppliers import rate_suppliers
from dmlp_cli.audit.unusable import find_blank_and_dark, without_blank_classes
from dmlp_cli.data.images.sketch import pixels_of, sketch_of
from dmlp_cli.purifier import neighbours
from tests.pictures import COPIES, picture
from tests.synthetic import clusters, share

GREY = (128, 128, 128)


def duplicates_of(features, thumbnails):
    return find_related(features, thumbnails).duplicates


def sketches(images):
    return torch.from_numpy(np.stack([sketch_of(image.convert("RGB")) for image in images])).float()


@pytest.mark.parametrize("how", COPIES)
def test_each_kind_of_near_duplicate_is_found_and_nothing_else(how):
    originals = [picture(GREY, seed) for seed in range(80)]
    groups = duplicates_of(None, sketches([*originals, *map(COPIES[how], originals[:20])]))
    assert groups.tolist() == [*range(80), *range(20)]


def test_one_shape_in_other_colours_is_no_copy():
    originals = [picture(GREY, seed) for seed in range(40)]
    recoloured = [Image.merge("RGB", image.split()[::-1]) for image in originals[:10]]
    assert duplicates_of(None, sketches(originals + recoloured)).tolist() == list(range(50))


def test_shots_of_one_scene_are_not_copies_but_a_copy_among_them_is():
    def shot(seed):
        image, x, y = picture(GREY, 0), 18 + 10 * (seed % 6), 20 + 14 * (seed // 6)
        ImageDraw.Draw(image).ellipse((x, y, x + 7, y + 7), "black")
        return image

    shots = [shot(seed) for seed in range(30)]
    groups = duplicates_of(None, sketches([*shots, COPIES["mirrored"](shots[3])]))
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
def test_distinct_embeddings_are_hardly_ever_near_duplicates(width):
    assert share(duplicates_of(clusters(width=width).features, None) != torch.arange(1500)) < 0.005


def test_near_and_identical_embeddings_are_joined_however_many():
    features, generator = clusters(width=64).features, torch.Generator().manual_seed(0)
    near = features[[*range(1, 41), *[50] * 200]] + 0.03 * torch.randn(240, 64, generator=generator)
    groups = duplicates_of(torch.cat([features, near, features[:1].repeat(3000, 1)]), None)
    assert groups.tolist() == [*range(1500), *range(1, 41), *[50] * 200, *[0] * 3000]


def variants(pictures, each, noise):
    """Embeddings in which every row is a variant, and the first variant of each row's picture."""
    source = torch.arange(pictures).repeat_interleave(each)
    shifts = torch.randn(len(source), 128, generator=torch.Generator().manual_seed(1))
    return clusters(pictures, width=128).features[source] + noise * shifts, source * each


@pytest.mark.parametrize("each", [2, 4, 10, 21])
def test_variants_are_grouped_even_if_every_row_is_one(each):
    features, first = variants(100, each, 0.5)
    assert share(find_related(features, None).groups == first) > 0.99


def test_a_chain_of_similar_rows_is_no_group():
    steps = torch.randn(600, 64, generator=torch.Generator().manual_seed(0))
    assert torch.bincount(find_related(steps.unfold(0, 40, 1).sum(2), None).groups).max() <= 3


@pytest.mark.parametrize("width", [2, 4, 16, 32])
def test_clusters_in_few_dimensions_are_no_groups(width):
    features = clusters(3000, classes=100, width=width, distance=3 * width**0.5).features
    assert share(find_related(features, None).groups != torch.arange(3000)) < 0.01


def test_small_tight_classes_are_not_related():
    features, first = variants(100, 5, 0.3)
    assert all(sets.tolist() == list(range(500)) for sets in find_related(features, None, first // 5)[:3])


@pytest.mark.parametrize("turn", [turn for turn in Image.Transpose if turn != Image.Transpose.FLIP_LEFT_RIGHT])
def test_a_turned_picture_is_in_the_group_but_no_near_duplicate(turn):
    originals = [picture(GREY, seed) for seed in range(40)]
    found = find_related(None, sketches([*originals, *(image.transpose(turn) for image in originals[:10])]))
    assert (found.duplicates.tolist(), found.groups.tolist()) == (list(range(50)), [*range(40), *range(10)])


def test_many_near_duplicates_of_one_picture_are_one_set():
    originals = [picture(GREY, seed) for seed in range(80)]
    resized = [originals[0].resize((side, side)) for side in range(60, 100)]
    assert duplicates_of(None, sketches(originals + resized)).tolist() == [*range(80), *[0] * 40]


@settings(max_examples=20)
@given(st.integers(0, 10_000), st.integers(0, 7))
def test_the_descriptor_ignores_the_orientation_and_the_cosines_find_it(seed, turn):
    upright = sketches([picture(GREY, seed)])
    turned = upright.clone()
    turned[0, :-1] = upright[0, :-1].view(-1, 3)[by_pixels.ORIENTATIONS[turn]].flatten()
    one, other = by_pixels._spectra(turned), by_pixels._spectra(upright)
    assert torch.allclose(by_pixels._invariant(one), by_pixels._invariant(other), atol=1e-4)
    assert by_pixels._cosines(one, other[:, None])[0, 0, turn] == pytest.approx(1, abs=1e-4)


@pytest.mark.parametrize(("differing", "is_the_class"), [(20, True), (10, False)])
def test_look_alikes_that_differ_in_label_systematically_are_only_a_group(differing, is_the_class):
    originals = [picture(GREY, seed) for seed in range(40)]
    images = [*originals, *map(COPIES["mirrored"], originals[:20]), originals[0]]
    labels = torch.tensor([0] * 40 + [1] * differing + [0] * (20 - differing) + [1])
    found = find_related(None, sketches(images), labels)
    assert found.groups.tolist() == [*range(40), *range(20), 0]
    assert found.duplicates.tolist() == ([*range(60), 0] if is_the_class else found.groups.tolist())


@settings(max_examples=30, deadline=None)
@given(st.integers(1, 40), st.sampled_from([1, 3, 64]), st.booleans(), st.integers(0, 10_000))
def test_sets_are_led_by_their_first_row_and_nested(rows, width, has_thumbnails, seed):
    generator = torch.Generator().manual_seed(seed)
    source, is_edited = (torch.randint(high, (rows,), generator=generator) for high in (rows, 2))
    features, shifts = torch.randn(2, rows, width, generator=generator)
    features = features[source] + 0.1 * is_edited[:, None] * shifts
    thumbnails = sketches([picture(GREY, int(each)) for each in source]) if has_thumbnails else None
    duplicates, _, groups, _ = find_related(features, thumbnails, torch.randint(-1, 3, (rows,), generator=generator))
    for leaders in (duplicates, groups):
        assert torch.equal(leaders[leaders], leaders) and (leaders <= torch.arange(rows)).all()
    assert torch.equal(groups[duplicates], groups)
    assert (duplicates[:, None] == duplicates)[(features[:, None] == features).all(2)].all()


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
def test_outliers_are_found_scattered_or_in_clusters(junk_sizes):
    data = clusters(sizes=[400] * 4 + junk_sizes, width=64, distance=14, noise=0)
    junk, labels = data.truth >= 4, torch.where(data.truth >= 4, torch.arange(len(data.truth)) % 4, data.truth)
    found, _, typicality = find_outliers(data.features, labels, labels, None)
    for flagged in (found, typicality.is_outlier(data.features)):
        assert share(flagged[junk]) > 0.9
        assert share(flagged[~junk]) < 0.015


@pytest.mark.parametrize("is_padded", [False, True])
def test_the_parts_of_a_broad_class_are_no_outliers(is_padded):
    data = clusters(sizes=[900, 60, 150, 150, 150, 150], width=64, distance=14, noise=0)
    labels = (data.truth == 1).long()
    padding = torch.arange(len(labels))[:, None] if is_padded else None
    assert share(find_outliers(data.features, labels, labels, padding)[0]) < 0.01


@pytest.mark.parametrize("seed", range(5))
def test_only_a_truly_bad_source_stands_out(seed):
    generator = torch.Generator().manual_seed(seed)
    sources, labels = (torch.randint(size, (4000,), generator=generator) for size in (40, 5))
    rates = torch.where(sources == 7, 0.6, 0.1 + 0.3 * (labels == 0))
    wrong = torch.rand(4000, generator=generator) < rates
    assert rate_suppliers(sources, labels, wrong).is_unreliable.nonzero().flatten().tolist() == [7]
    assert not rate_suppliers(labels, labels, wrong).is_unreliable.any()
