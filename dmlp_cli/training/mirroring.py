"""Whether a mirrored image is still of its class. Text, digits and arrows are not."""

import torch
from torch import Tensor

from dmlp_cli.networks.network import frozen_network
from dmlp_cli.tensors import random_order
from dmlp_cli.training.driver import Driver

ROWS_TRIED, FEWEST_IN_A_CLASS = 200, 8
# Mirroring also changes some close calls on everyday photos.
MOST_CHANGED, MOST_CHANGED_IN_A_CLASS = 0.3, 0.7


@torch.no_grad()
def can_mirror(driver: Driver) -> bool:
    """By what the linear head says of some images and of their mirror images. True if there is no head to ask."""
    if not (head := driver.head):
        return True
    frozen, rows = frozen_network(driver.encoder, driver.store.device), driver.rows[random_order(len(driver.rows), 0)]
    plain, mirrored = (
        head(driver.store.outputs(view, rows[:ROWS_TRIED])[:, : driver.encoder.width]).argmax(1)
        for view in (frozen, lambda images: frozen(images.flip(3)))
    )
    return are_alike(plain, mirrored)


def are_alike(plain: Tensor, mirrored: Tensor) -> bool:
    sizes, changed = torch.bincount(plain), torch.bincount(plain, (plain != mirrored).float())
    has_lost_a_class = ((sizes >= FEWEST_IN_A_CLASS) & (changed > MOST_CHANGED_IN_A_CLASS * sizes)).any()
    return bool(changed.sum() <= MOST_CHANGED * len(plain) and not has_lost_a_class)
