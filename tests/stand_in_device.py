"""A second device with no GPU: its tensors compute on the CPU, but refuse to mix with the CPU's.

It finds a tensor left in the wrong place. It says nothing of a real card's kernels or speed.
"""

import torch
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves, tree_map_only

DEVICE, CPU = torch.device("meta"), torch.device("cpu")
aten = torch.ops.aten


class Elsewhere(torch.Tensor):
    def __new__(cls, held):
        self = torch.Tensor._make_wrapper_subclass(
            cls, held.shape, held.stride(), held.storage_offset(), dtype=held.dtype, device=DEVICE
        )
        self.held = held
        return self

    def tolist(self):
        return self.held.tolist()

    @classmethod
    def __torch_dispatch__(cls, operation, types, args=(), kwargs=None):
        raise AssertionError("used outside `StandIn`")


class StandIn(TorchDispatchMode):
    products_on_the_cpu = 0

    def __torch_dispatch__(self, operation, types, args=(), kwargs=None):
        kwargs = dict(kwargs or {})
        tensors = [one for one in tree_leaves((args, kwargs)) if isinstance(one, torch.Tensor)]
        there = any(isinstance(one, Elsewhere) for one in tensors)
        if operation is aten.copy_.default:  # as CUDA does, allow copies, indexes and scalars
            there = isinstance(args[0], Elsewhere)
        elif there:
            for one in tensors[:1] if operation is aten.index.Tensor else tensors:
                assert isinstance(one, Elsewhere) or not one.ndim, f"{operation} mixes devices"
        if kwargs.get("device") is not None:
            there, kwargs["device"] = kwargs["device"] == DEVICE, CPU
        self.products_on_the_cpu += operation is aten.addmm.default and not there
        plain_args, kwargs = tree_map_only(Elsewhere, lambda one: one.held, (args, kwargs))
        result = operation(*plain_args, **kwargs)
        if operation.overloadpacket.__name__.endswith("_"):
            return args[0]
        return tree_map_only(torch.Tensor, Elsewhere, result) if there else result
