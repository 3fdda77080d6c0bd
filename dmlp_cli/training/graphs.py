"""CUDA graphs. A small network's kernels take longer to launch than to run, and a replay launches them at once."""

import torch
from torch import Tensor, nn
from torch.func import functional_call

from dmlp_cli.hardware import as_current

# Past this many pixels in a batch, launches no longer matter and a graph would only hold memory.
MOST_PIXELS = 2_200_000
WARM_UP_PASSES = 2


def worth_replaying(images: Tensor) -> bool:
    return images.is_cuda and not images.requires_grad and images.numel() <= 3 * MOST_PIXELS


class Replay:
    """One network's forward pass for one shape and mode, and its backward pass if gradients are on."""

    def __init__(self, network: nn.Module, example: Tensor) -> None:
        with as_current(example.device):
            self._capture(network, example)

    def _capture(self, network: nn.Module, example: Tensor) -> None:
        self.input, self.trains = example.clone(), torch.is_grad_enabled()
        self.parameters = [parameter for parameter in network.parameters() if parameter.requires_grad]
        # Aliases share the weights' memory but not their autograd history, which belongs to another stream.
        aliases = {name: p.detach().requires_grad_() for name, p in network.named_parameters() if p.requires_grad}
        buffers = [buffer.clone() for buffer in network.buffers()]
        self.forward, self.backward = torch.cuda.CUDAGraph(), torch.cuda.CUDAGraph()
        stream = torch.cuda.Stream()
        stream.wait_stream(torch.cuda.current_stream())
        # Capturing must not use up random numbers, or a resumed run would draw others.
        with torch.random.fork_rng([example.device]):
            with torch.cuda.stream(stream):
                for _ in range(WARM_UP_PASSES):
                    output = functional_call(network, aliases, self.input)
                    if self.trains:
                        torch.autograd.grad(output.sum(), list(aliases.values()), allow_unused=True)
            torch.cuda.current_stream().wait_stream(stream)
            with torch.cuda.graph(self.forward, stream=stream, capture_error_mode="thread_local"):
                output = functional_call(network, aliases, self.input)
            self.output, self.output_gradient = output.detach(), torch.zeros_like(output)
            if self.trains:
                with torch.cuda.graph(self.backward, self.forward.pool(), stream, capture_error_mode="thread_local"):
                    found = torch.autograd.grad(
                        output, list(aliases.values()), self.output_gradient, materialize_grads=True
                    )
                    self.gradients = [_laid_out_like(*pair) for pair in zip(self.parameters, found, strict=True)]
        for buffer, before in zip(network.buffers(), buffers, strict=True):
            buffer.copy_(before)

    def __call__(self, images: Tensor) -> Tensor:
        self.input.copy_(images)
        self.forward.replay()
        output = self.output.clone()
        if self.trains:
            output.requires_grad_().register_hook(self._backward)
        return output

    def _backward(self, gradient: Tensor) -> None:
        self.output_gradient.copy_(gradient)
        self.backward.replay()
        for parameter, found in zip(self.parameters, self.gradients, strict=True):
            parameter.grad = found if parameter.grad is None else parameter.grad + found


def _laid_out_like(parameter: Tensor, gradient: Tensor) -> Tensor:
    """Fused optimizers need a gradient to have its parameter's strides."""
    return gradient if gradient.stride() == parameter.stride() else torch.empty_like(parameter).copy_(gradient)
