"""A network as a method uses it. Precision, CUDA graphs, the schedule and other processes are handled here."""

from collections.abc import Callable
from copy import deepcopy

import torch
from torch import Tensor, nn

from dmlp_cli import processes
from dmlp_cli.networks.network import Network
from dmlp_cli.training.graphs import Replay, worth_replaying


class Predictor:
    def __init__(self, network: Network, static: bool) -> None:
        # An encoder may arrive in either mode, and from here on the outer module's flag speaks for all of it.
        self.network, self._static = network.eval(), static
        self._replays: dict[tuple[object, ...], Replay] = {}

    @torch.no_grad()
    def predict(self, images: Tensor) -> Tensor:
        """Outputs in evaluation mode, without gradients. No image's output depends on the others."""
        return self._forward(images, training=False)

    @torch.no_grad()
    def embed(self, images: Tensor) -> Tensor:
        """(images, width): the head's inputs, in evaluation mode and without gradients."""
        return self._in_mode(False).with_embeddings(images)[1]

    def _in_mode(self, training: bool) -> Network:
        return self.network if self.network.training == training else self.network.train(training)

    def _forward(self, images: Tensor, training: bool, replay: bool = True) -> Tensor:
        if not (replay and self._static and worth_replaying(images)):
            return self._in_mode(training)(images)
        key = (images.shape, training, torch.is_grad_enabled())
        if key not in self._replays:
            self._replays[key] = Replay(self._in_mode(training), images)
        return self._replays[key](images)


class Learner(Predictor):
    """Call it for outputs in training mode, then `update` it with a loss."""

    def __init__(
        self, network: Network, static: bool, optimizer: torch.optim.Optimizer, next_rate: Callable[[], float]
    ) -> None:
        super().__init__(network, static)
        self.optimizer, self._next_rate = optimizer, next_rate
        self.parameters = [parameter for parameter in network.parameters() if parameter.requires_grad]
        self._awaits_step = False

    def __call__(self, images: Tensor) -> Tensor:
        # A graph holds the activations of one pass, so further passes before the step run without it.
        outputs = self._forward(images, training=True, replay=not (self._awaits_step and torch.is_grad_enabled()))
        self._awaits_step |= torch.is_grad_enabled()
        return outputs

    def with_embeddings(self, images: Tensor) -> tuple[Tensor, Tensor]:
        """Outputs and the head's inputs from one pass in training mode. Gradients flow through both."""
        return self._in_mode(True).with_embeddings(images)

    def backward(self, loss: Tensor) -> None:
        """Leaves in each parameter's `grad` the mean gradient over all processes."""
        loss.backward()
        processes.average(parameter.grad for parameter in self.parameters if parameter.grad is not None)

    def step(self) -> None:
        factor = self._next_rate()
        for group in self.optimizer.param_groups:
            group["lr"] = group["peak"] * factor
        self.optimizer.step()
        for parameter in self.parameters:
            parameter.grad = None
        self._awaits_step = False

    def update(self, loss: Tensor) -> None:
        self.backward(loss)
        self.step()


class Follower(Predictor):
    """A moving average of a learner's weights and batch-norm statistics."""

    def __init__(self, leader: Learner) -> None:
        super().__init__(deepcopy(leader.network).requires_grad_(False), leader._static)
        frozen = {name for name, parameter in leader.network.named_parameters() if not parameter.requires_grad}
        self._own, self._leading = (
            [
                tensor
                for name, tensor in network.state_dict().items()
                if tensor.is_floating_point() and name not in frozen
            ]
            for network in (self.network, leader.network)
        )
        for module in self.network.modules():
            if isinstance(module, nn.modules.batchnorm._BatchNorm):
                module.momentum = 1.0

    @torch.no_grad()
    def calibrate(self, images: Tensor) -> None:
        """Replace the batch-norm statistics with those of these images."""
        self._forward(images, training=True)

    def follow(self, momentum: float) -> None:
        torch._foreach_lerp_(self._own, self._leading, 1 - momentum)
