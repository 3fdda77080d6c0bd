from copy import deepcopy

import pytest
import torch

from dmlp_cli.training.small_maps import speed_up_small_maps


@pytest.mark.parametrize(("side", "stride"), [(1, 1), (2, 1), (2, 2), (3, 1), (4, 1), (4, 2), (7, 2), (8, 2), (9, 1)])
def test_outputs_and_gradients_match_a_plain_convolution(side, stride):
    torch.manual_seed(0)
    plain = torch.nn.Conv2d(5, 7, 3, stride, 1, bias=False).to(memory_format=torch.channels_last)
    fast, images = deepcopy(plain), torch.randn(6, 5, side, side, requires_grad=True)
    speed_up_small_maps(fast)
    assert type(fast) is not type(plain)
    expected = plain(images)
    with torch.autocast("cpu", torch.bfloat16):
        found = fast(images).float()
    slope = torch.randn_like(expected)
    pairs = zip(
        (found, *torch.autograd.grad(found, (images, fast.weight), slope)),
        (expected, *torch.autograd.grad(expected, (images, plain.weight), slope)),
        strict=True,
    )
    for ours, reference in pairs:
        assert (ours - reference).norm() < 0.01 * reference.norm()
