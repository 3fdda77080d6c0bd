"""A pretend CUDA device. Its tensors hold real values on the CPU, and refuse to mix with others as a GPU's do.

Meta tensors have no values, so they cannot pass through a whole command. This finds misplaced tensors there, and says
nothing of kernels, precision or speed.
"""

import warnings
from contextlib import ExitStack, contextmanager
from unittest.mock import patch

import torch
from torch.overrides import TorchFunctionMode
from torch.utils._pytree import tree_leaves

GPU = torch.device("cuda", 0)
HARDWARE = {
    "torch.cuda.is_available": True,
    "torch.cuda.device_count": 1,
    "torch.cuda.get_device_capability": (7, 0),
    "torch.cuda.get_arch_list": ["sm_70"],
    "torch.cuda.is_current_stream_capturing": False,
    "torch.cuda._exchange_device": 0,
    "torch.cuda._maybe_exchange_device": 0,
    "torch.cuda.get_rng_state": None,
    "torch.cuda.set_rng_state": None,
    "torch.cuda.mem_get_info": (1 << 34, 1 << 34),
    "torch.cuda.memory_reserved": 0,
    "torch.cuda.memory_allocated": 0,
    "torch.accelerator.is_available": False,
    "dmlp_cli.training.learner.worth_replaying": False,
}
# These read only the shape or the layout of their other arguments, or may cross devices.
FOLLOW_THE_FIRST = {"copy_", "expand_as", "view_as", "new_tensor", "__set__", "_has_compatible_shallow_copy_type"}
INDEXING = {"__getitem__", "__setitem__", "index_put_", "index_put"}


def tensors_in(values):
    return [value for value in tree_leaves(values) if isinstance(value, torch.Tensor)]


def is_on_gpu(tensor):
    """The mark is on the memory, so that views and parameters have it too."""
    return getattr(tensor.untyped_storage(), "is_on_gpu", False)


def placed(result, on_gpu):
    for tensor in tensors_in(result) if on_gpu else ():
        tensor.untyped_storage().is_on_gpu = True
    return result


def moved(tensor, converted, to_gpu):
    return placed(converted if is_on_gpu(tensor) == to_gpu else converted.clone(), to_gpu)


def refuse(name, why):
    raise RuntimeError(f"On a GPU, {name} would fail: {why}.")


def read_attribute(getter, tensor):
    answers = {"device": GPU, "is_cuda": True, "is_cpu": False} if is_on_gpu(tensor) else {}
    name = getattr(getter.__self__, "__name__", "")
    return answers[name] if name in answers else placed(getter(tensor), bool(answers))


def convert(tensor, *args, copy=False, **kwargs):
    device, dtype, _, layout = torch._C._nn._parse_to(*args, **kwargs)
    to_gpu = is_on_gpu(args[0]) if tensors_in(args) else device.type == "cuda" if device else is_on_gpu(tensor)
    return moved(tensor, tensor.to(dtype=dtype, copy=copy, memory_format=layout or torch.preserve_format), to_gpu)


def place_of_result(name, args, kwargs):
    tensors = tensors_in((args, kwargs))
    if name in FOLLOW_THE_FIRST:
        return is_on_gpu(tensors[0])
    if name == "tensor_split":
        return (
            refuse(name, "its indices must be on the CPU") if any(map(is_on_gpu, tensors[1:])) else is_on_gpu(args[0])
        )
    if name in INDEXING:
        indices = tensors_in(args[1])
        if not is_on_gpu(args[0]) and any(is_on_gpu(index) and index.ndim for index in indices):
            refuse(name, "a tensor on the CPU has an index on the GPU")
        if not indices and not isinstance(args[1], list) or name == "__getitem__":
            return is_on_gpu(args[0])
        tensors = tensors_in((args[0], args[2:]))
    on_gpu = any(map(is_on_gpu, tensors))
    is_in_place = name.endswith("_") and not name.endswith("__") or name.startswith("__i")
    if on_gpu and any(not is_on_gpu(t) and (t.ndim or is_in_place and t is tensors[0]) for t in tensors):
        refuse(name, "its tensors are on two devices")
    if on_gpu and name in ("numpy", "__array__"):
        refuse(name, "the tensor is not on the CPU")
    return on_gpu


class PretendGpu(TorchFunctionMode):
    def __torch_function__(self, function, types, args=(), kwargs=None):
        name, kwargs = getattr(function, "__name__", ""), dict(kwargs or {})
        if name == "__get__":
            return read_attribute(function, args[0])
        if name == "to":
            return convert(*args, **kwargs)
        if name == "cpu":
            return moved(args[0], args[0], False)
        if name == "__deepcopy__":
            return placed(function(*args), is_on_gpu(args[0]))
        if name == "_parse_to" or name == "device":
            return function(*args, **kwargs)
        if kwargs.get("device") is None:
            on_gpu = place_of_result(name, args, kwargs)
        elif on_gpu := torch.device(kwargs["device"]).type == "cuda":
            kwargs["device"] = "cpu"
        if on_gpu and kwargs.get("generator"):
            refuse(name, "its generator is on the CPU")
        result = function(*args, **kwargs)
        return (
            moved(args[0], result, on_gpu) if name == "as_tensor" and tensors_in(args[:1]) else placed(result, on_gpu)
        )


@contextmanager
def pretend_gpu():
    with ExitStack() as stack:
        for name, answer in HARDWARE.items():
            stack.enter_context(patch(name, lambda *args, answer=answer, **kwargs: answer))
        stack.enter_context(warnings.catch_warnings())
        warnings.filterwarnings("ignore", ".*pin_memory")
        stack.enter_context(PretendGpu())
        yield
