"""Layers and a training loop for small networks that leave torch's global state alone."""

import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager

import numpy as np
import torch
from torch import Tensor, nn

from tidegauge.detectors.design import Float32Array
from tidegauge.detectors.layers import AdamState

_STEPS_A_CALL = 32
_CHUNK_VALUES = 2**18
_CHUNK_VALUES_CUDA = 2**25


class _Uninitialised:
    """Skips torch's own initialisation, which would draw from the global generator."""

    def reset_parameters(self) -> None:
        pass


class Linear(_Uninitialised, nn.Linear):
    """A dense layer that waits for ``initialise``."""


class Conv2d(_Uninitialised, nn.Conv2d):
    """A convolution that waits for ``initialise``."""


class ConvTranspose2d(_Uninitialised, nn.ConvTranspose2d):
    """A transposed convolution that waits for ``initialise``."""


def initialise(layers: nn.Module, rng: np.random.Generator) -> None:
    """Draw He-scaled weights and small biases from ``rng``, the same on every device."""
    for parameter in layers.parameters():
        scale = math.sqrt(2 / parameter[0].numel()) if parameter.ndim > 1 else 0.1
        drawn = scale * rng.standard_normal(parameter.shape, dtype=np.float32)
        parameter.detach().copy_(torch.from_numpy(drawn))


class Adam:
    """Adam on one flat buffer, with decoupled decay towards the weights that it started from.

    A step is a handful of kernels whatever the number of layers, and never waits for the device.
    ``torch.optim`` would cost a second to import in every new process.
    """

    def __init__(
        self,
        parameters: Iterable[Tensor],
        *,
        rate: float,
        decay: float = 0.0,
        beta2: float = 0.99,
    ) -> None:
        self.beta2 = beta2
        self.parameters, self.rate, self.decay, self.steps = list(parameters), rate, decay, 0
        self.start = nn.utils.parameters_to_vector(self.parameters).detach()
        self.mean, self.square = torch.zeros_like(self.start), torch.zeros_like(self.start)

    def minimise(
        self,
        loss: Callable[[Tensor], Tensor],
        batches: Tensor | Sequence[Tensor],
        *,
        anneal: bool = False,
    ) -> Tensor:
        """Take one step for each batch, and return the losses on the device.

        With ``anneal``, the rate falls to zero over the second half of the steps.
        """
        losses = []
        with self._flat_weights() as weights:
            for batch, rate in zip(batches, self._rates(len(batches), anneal), strict=True):
                with torch.enable_grad():
                    value = loss(batch)
                parts = torch.autograd.grad(value, self.parameters)
                gradient = torch.cat([part.reshape(-1) for part in parts])
                self.mean.lerp_(gradient, 0.1)
                self.square.lerp_(gradient.square_(), 1 - self.beta2)
                weights.lerp_(self.start, self.rate * self.decay)
                weights.addcdiv_(self.mean, self.square.sqrt().add_(1e-8), value=-rate)
                losses.append(value.detach())
        return torch.stack(losses)

    def minimise_compiled(
        self,
        take_steps: Callable[[Tensor, Float32Array, AdamState], Float32Array],
        batches: Tensor,
        *,
        anneal: bool = False,
    ) -> Tensor:
        """As ``minimise``, on the CPU and without autograd.

        ``take_steps`` is given some of the batches, their rates and the state. It returns losses.
        """
        rates = torch.tensor(self._rates(len(batches), anneal), dtype=torch.float32)
        runs = zip(batches.split(_STEPS_A_CALL), rates.split(_STEPS_A_CALL), strict=True)
        with self._flat_weights() as weights:
            vectors = weights.numpy(), self.start.numpy(), self.mean.numpy(), self.square.numpy()
            state = *vectors, np.float32(self.rate * self.decay), np.float32(self.beta2)
            losses = [take_steps(some, their.numpy(), state) for some, their in runs]
        return torch.from_numpy(np.concatenate(losses))

    def _rates(self, count: int, anneal: bool) -> list[float]:
        """The rates of the next steps, corrected for the moments' start at zero."""
        steps = self.steps + 1 + np.arange(count)
        self.steps += count
        rates = self.rate * np.sqrt(1 - self.beta2**steps) / (1 - 0.9**steps)
        return (rates * np.minimum(2 - 2 * np.arange(count) / count, 1) ** anneal).tolist()

    @contextmanager
    def _flat_weights(self) -> Iterator[Tensor]:
        """One vector, of which the parameters are views for the time being."""
        weights = nn.utils.parameters_to_vector(self.parameters).detach()
        nn.utils.vector_to_parameters(weights, self.parameters)
        yield weights
        for parameter in self.parameters:  # Views of one buffer would each be pickled whole.
            parameter.data = parameter.data.clone()


def runs_compiled(rows: Tensor) -> bool:
    """Whether compiled code may stand in for torch, which it cannot under autograd or export."""
    return rows.is_cpu and not (torch.is_grad_enabled() or torch.compiler.is_compiling())


def chunk_rows(pooled: Tensor) -> int:
    """How many rows to process at once: enough to fill a GPU, or to stay in a CPU's cache."""
    values = _CHUNK_VALUES_CUDA if pooled.is_cuda else _CHUNK_VALUES
    return max(values // max(pooled[0].numel(), 64), 256)


def sample_rows(pooled: Tensor, max_rows: int, rng: np.random.Generator) -> Tensor:
    """Up to ``max_rows`` rows in random order, whichever window they are from."""
    chosen = rng.choice(len(pooled), min(max_rows, len(pooled)), replace=False)
    return pooled[torch.as_tensor(chosen, device=pooled.device)]
