"""Quicker ways to run timm's own plain vision transformer: frozen, and with only its top blocks learning."""

from collections.abc import Iterator
from copy import deepcopy
from typing import Any

import torch
from timm.layers import Attention, LayerScale, Mlp
from timm.models.vision_transformer import Block, VisionTransformer
from torch import Tensor, nn

from dmlp_cli.plugin import Shortcuts, frozen_linear

TOP_SHARE = 1 / 3
# A step that sees this share of the patches learns as much, in less time.
PATCHES_KEPT = 0.6


def shortcuts_for(model: Any, with_patches: bool) -> Shortcuts | None:
    is_plain = type(model) is VisionTransformer and model.global_pool == "token" and len(model.blocks) > 1
    if not is_plain or not all((type(b), type(b.attn), type(b.mlp)) == (Block, Attention, Mlp) for b in model.blocks):
        return None
    return Shortcuts(
        frozen=lambda model, device: _Frozen(model, device, with_patches),
        extra_width=2 * model.embed_dim * with_patches,
        trunk=lambda model, device: _Trunk(model, device, _first_tuned(model)),
        top=_top,
        tuned=_tuned_parameters,
    )


class _Trunk(nn.Module):
    """A frozen copy, from images to the tokens that enter block `stop`."""

    def __init__(self, model: Any, device: torch.device, stop: int) -> None:
        super().__init__()
        blocks, model.blocks = model.blocks, nn.Sequential()
        self.model, model.blocks = deepcopy(model).to(device), blocks
        # The first block's inputs span too wide a range for 8 bits.
        self.model.blocks.extend(_frozen_block(block, device, exact=not at) for at, block in enumerate(blocks[:stop]))
        self.eval()

    def forward(self, images: Tensor) -> Tensor:
        with torch.autocast(images.device.type, enabled=False):  # bfloat16 would round the pixels themselves
            tokens = self.model.patch_embed(images)
        return self.model.blocks(self.model.norm_pre(self.model._pos_embed(tokens)))


class _Frozen(_Trunk):
    """The class token. The patches' mean and spread before the last block make up for a lower resolution."""

    def __init__(self, model: Any, device: torch.device, with_patches: bool) -> None:
        super().__init__(model, device, len(model.blocks) - 1)
        self.last, self.with_patches = _frozen_block(model.blocks[-1], device), with_patches

    def forward(self, images: Tensor) -> Tensor:
        tokens = super().forward(images)
        embedding = _class_token(self.model, self.last, tokens).float()
        if not self.with_patches:
            return embedding
        patches = self.model.norm(tokens[:, self.model.num_prefix_tokens :]).float()
        mean = patches.mean(1, keepdim=True)
        return torch.cat([embedding, mean[:, 0], (patches - mean).square_().mean(1).sqrt_()], 1)


def _frozen_block(block: Any, device: torch.device, exact: bool = False) -> nn.Module:
    """timm's block, with each layer scale and the activation folded into the product before it."""
    block = deepcopy(block).to(device).eval()
    has_gelu = type(block.mlp.act) is nn.GELU and block.mlp.act.approximate == "none"
    layers = (
        (block.attn, "qkv", None),
        (block.attn, "proj", block.ls1),
        (block.mlp, "fc1", None),
        (block.mlp, "fc2", block.ls2),
    )
    for owner, name, after in layers:
        layer = getattr(owner, name)
        scale = after.gamma if isinstance(after, LayerScale) else layer.weight.new_ones(layer.out_features)
        bias = 0 * scale if layer.bias is None else layer.bias * scale
        setattr(
            owner, name, frozen_linear(layer.weight * scale[:, None], bias, device, has_gelu and name == "fc1", exact)
        )
    block.ls1 = block.ls2 = nn.Identity()
    block.mlp.act = nn.Identity() if has_gelu else block.mlp.act
    block.attn.fused_attn &= device.type != "cpu"  # there, plain products are over twice as quick
    return block


def _class_token(model: Any, block: Any, tokens: Tensor) -> Tensor:
    """The last block and the pooling. Nothing reads the other tokens after it, so they skip its MLP."""
    own = tokens[:, :1] + block.ls1(block.attn(block.norm1(tokens))[:, :1])
    return model.forward_head(model.norm(own + block.ls2(block.mlp(block.norm2(own)))))


def _first_tuned(model: Any) -> int:
    return len(model.blocks) - max(1, round(TOP_SHARE * len(model.blocks)))


def _tuned_parameters(model: Any) -> Iterator[nn.Parameter]:
    for part in (model.blocks[_first_tuned(model) :], model.norm, model.fc_norm):
        yield from part.parameters()


def _top(model: Any, tokens: Tensor) -> Tensor:
    if model.training:
        lots = torch.rand(tokens.shape[:2], device=tokens.device)
        lots[:, : model.num_prefix_tokens] = -1 - torch.arange(model.num_prefix_tokens, 0, -1, device=tokens.device)
        kept = lots.argsort(1)[:, : model.num_prefix_tokens + round(PATCHES_KEPT * model.patch_embed.num_patches)]
        tokens = tokens.gather(1, kept[..., None].expand(-1, -1, tokens.shape[2]))
    *blocks, last = model.blocks[_first_tuned(model) :]
    for block in (*blocks, last):
        block.attn.fused_attn &= tokens.device.type != "cpu"
    for block in blocks:
        tokens = block(tokens)
    return _class_token(model, last, tokens)
