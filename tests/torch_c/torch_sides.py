"""libtreadle_torch and PyTorch behind one interface, so that one procedure observes both."""

import ast
import contextlib
import warnings

import numpy as np
import torch_client as client
from torch_client import at, atg


class Ours:
    Error = client.Failure
    seed = at.manual_seed
    clone = atg.clone
    copy = at.copy_
    data = atg.data
    set_grad_enabled = at.grad_set_enabled
    set_requires_grad_ = atg.set_requires_grad
    gradients = staticmethod(client.gradients)
    tensor = staticmethod(client.tensor)

    def call(self, row, values, reference=None):
        return client.call_operator(row.symbol, *values)

    def dtype(self, tensor):
        return tensor.dtype if at.defined(tensor) else None

    def is_sparse(self, tensor):
        with contextlib.suppress(client.Failure):
            return bool(atg._indices(tensor))
        return False

    def dense(self, tensor):
        if tensor.dtype.startswith("q"):
            return atg.dequantize(tensor)
        return atg.to_dense(tensor) if self.is_sparse(tensor) else tensor

    def values(self, tensor):
        try:
            return self.dense(tensor).numpy()
        except client.Failure as error:
            if "meta" in str(error):
                return np.zeros(tensor.shape)
            if "batched" in str(error):  # Those of the cases are of level 1.
                return atg._remove_batch_dim(tensor, 1, 0, 0).numpy()
            raise

    def multiply(self, tensor, weights):
        return atg.mul(self.dense(tensor), weights)

    def requires_grad(self, tensor):
        return bool(at.requires_grad(tensor))

    def fill(self, tensor, value):
        at.fill_int64(atg.detach(tensor), value)

    def touch(self, tensor):
        """Writes to none of its elements, which still counts as a change."""
        at.fill_int64(atg.as_strided(atg.detach(tensor), [0], [1], 0), 0)


class Reference:
    Error = (RuntimeError, IndexError, ValueError, TypeError)

    def __init__(self, torch):
        self.torch = torch
        self.is_exact = torch.__version__.startswith("1.7.")
        self.seed, self.clone = torch.manual_seed, torch.clone
        self.copy, self.set_requires_grad_ = torch.Tensor.copy_, torch.Tensor.requires_grad_
        self.set_grad_enabled = torch.set_grad_enabled
        torch.set_num_threads(1)
        with contextlib.suppress(ImportError):
            __import__("torch.fft")

    def tensor(self, values, dtype=None, requires_grad=False):
        made = self.torch.from_numpy(np.array(values, order="C")).clone()
        return made.to(getattr(self.torch, dtype or values.dtype.name)).requires_grad_(
            requires_grad
        )

    def data(self, tensor):
        return tensor.data

    def argument(self, parameter, value):
        if parameter.type == "ScalarType":
            return getattr(self.torch, value)
        if parameter.type == "Device":
            return self.torch.device("cpu")
        if parameter.is_list and isinstance(value, int):
            return [value] * parameter.length
        if parameter.is_list:
            return list(value)
        return {"float": float, "bool": bool}.get(parameter.type, lambda v: v)(value)

    def call(self, row, values, reference=None):
        parameters = row.outs + row.inputs
        given = {p.name: self.argument(p, value) for p, value in zip(parameters, values)}
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            if reference is None:
                return self.run(row, given)
            results = reference(self.torch, *(given[p.name] for p in row.inputs))
            return self.store(row, given, results)

    def run(self, row, given):
        if self.is_exact:
            try:
                return self.run_as_graph(row, given, row.parameters)
            except RuntimeError as error:  # A graph cannot call a kernel with several destinations.
                if len(row.outs) < 2 or "KernelFunction" not in str(error):
                    raise
            plain = [p for p in row.parameters if p not in row.outs]
            return self.store(row, given, self.run_as_graph(row, given, plain))
        operator = getattr(self.torch.ops.aten, row.name)
        operator = getattr(operator, row.overload or "default", operator)
        positional = []
        for p in row.parameters:
            if p.is_keyword or p.name not in given:
                break
            positional.append(given.pop(p.name))
        return operator(*positional, **given)

    def run_as_graph(self, row, given, parameters):
        """Only a typed graph makes PyTorch 1.7.1 choose the right overload."""
        values, inputs, constants = [], [], []
        for p in parameters:
            value = given[p.name] if p.name in given else self.default(p)
            if value is None:
                constants.append(f"  %{p.name}_ : None = prim::Constant()\n")
                continue
            if p.type == "ScalarType":
                value = client.DTYPES.index(str(value).removeprefix("torch."))
            kind = "int" if p.type in ("ScalarType", "MemoryFormat") else p.type
            suffix = "?[]" if p.is_list and p.name == "indices" else "[]" * p.is_list
            inputs.append(f"%{p.name}_ : {kind}{suffix}")
            values.append(value)
        results = [f"%result{number}" for number in range(len(row.results))]
        typed = ", ".join(f"{name} : {kind}" for name, kind in zip(results, row.results))
        graph = self.torch._C.parse_ir(
            f"graph({', '.join(inputs)}):\n{''.join(constants)}"
            f"  {typed} = aten::{row.name}({', '.join(f'%{p.name}_' for p in parameters)})\n"
            f"  %all : ({', '.join(row.results)}) = prim::TupleConstruct({', '.join(results)})\n"
            "  return (%all)\n"
        )
        with self.torch.jit.optimized_execution(False):
            found = self.torch._C._create_function_from_graph("run", graph)(*values)
        return found[0] if len(found) == 1 else found

    def default(self, parameter):
        return (
            0 if parameter.default == "contiguous_format" else ast.literal_eval(parameter.default)
        )

    def store(self, row, given, results):
        """Makes the in-place and `_out` forms of a reference that is a plain function."""
        if row.form == "in_place":
            return given[row.inputs[0].name].copy_(results)
        if row.form != "out":
            return results
        listed = results if len(row.outs) > 1 else [results]
        return [given[p.name].resize_(r.shape).copy_(r) for p, r in zip(row.outs, listed)]

    def dtype(self, tensor):
        return None if tensor is None else str(tensor.dtype).removeprefix("torch.")

    def values(self, tensor):
        tensor = tensor.detach()
        if tensor.is_quantized:
            tensor = tensor.dequantize()
        if tensor.layout != self.torch.strided:
            tensor = tensor.to_dense()
        if tensor.dtype == self.torch.bfloat16:
            tensor = tensor.float()
        return tensor.clone().numpy()

    def multiply(self, tensor, weights):
        return (tensor.to_dense() if tensor.is_sparse else tensor) * weights

    def requires_grad(self, tensor):
        return tensor is not None and tensor.requires_grad

    def fill(self, tensor, value):
        tensor.detach().fill_(value)

    def touch(self, tensor):
        tensor.detach().as_strided([0], [1], 0).zero_()

    def gradients(self, roots, inputs, keep_graph=True, create_graph=False):
        seeds = [self.torch.ones_like(root) for root in roots]
        grad = self.torch.autograd.grad
        return grad(roots, inputs, seeds, keep_graph, create_graph, allow_unused=True)
