"""The training loop for PyTorch modules, and the trainer of acoustic models, with its optimizers and checkpoints."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from operator import index
from pathlib import Path
from typing import NamedTuple
from zipfile import ZipFile

import numpy as np
import torch
from torch import nn
from torch.optim import Optimizer

from asr.errors import InputError
from asr.support.files import write_atomically
from asr.training.neural.mmi import CROSS_ENTROPY_WEIGHT, MmiObjective
from asr.training.neural.schedule import compute_learning_rate

LEARNING_RATE = 0.004
TOTAL_WEIGHT_DECAY = 4.0  # weight decay × learning rate × updates, which suits short and long runs alike
WARMUP_FRACTION = 0.03


def run_updates[Batch](
    module: nn.Module,
    optimizers: Sequence[Optimizer],
    batches: Iterable[Batch],
    backpropagate: Callable[[Batch], torch.Tensor],
    *,
    get_learning_rate: Callable[[], float] | None = None,
    max_gradient_norm: float | None = None,
) -> Iterator[float]:
    """Update `module` once for each of `batches`, and yield the loss after each update.

    `backpropagate` runs the forward and backward passes and returns the loss. Without `get_learning_rate`, the caller
    sets the rate between updates.
    """
    for batch in batches:
        loss = backpropagate(batch)
        if max_gradient_norm:
            nn.utils.clip_grad_norm_(module.parameters(), max_gradient_norm)
        for optimizer in optimizers:
            if get_learning_rate:
                optimizer.param_groups[0]["lr"] = get_learning_rate()
            optimizer.step()
            optimizer.zero_grad()
        yield loss.item()


class Muon(Optimizer):
    """Momentum with each matrix's update orthogonalized (Jordan et al., 2024), which needs fewer updates than Adam.

    `torch.optim.Muon` always computes in bfloat16, which most processors only emulate.
    """

    def __init__(self, matrices: list[nn.Parameter], weight_decay: float, dtype: torch.dtype) -> None:
        super().__init__(matrices, {"lr": 0.0, "weight_decay": weight_decay})
        self._dtype = dtype

    @torch.no_grad()
    def step(self, closure: None = None) -> None:  # type: ignore[override]
        (group,) = self.param_groups
        for matrix in group["params"]:
            if not self.state[matrix]:
                self.state[matrix]["momentum"] = torch.zeros_like(matrix)
            momentum = self.state[matrix]["momentum"].lerp_(matrix.grad, 0.1)
            x = matrix.grad.lerp_(momentum, 0.9).to(self._dtype)  # Nesterov
            x = x / (x.norm() + 1e-12)
            for _ in range(4):  # the Newton-Schulz iteration drives every singular value toward 1
                gram = x @ x.T
                x = torch.addmm(x, torch.addmm(gram, gram, gram, beta=-4.775, alpha=2.0315), x, beta=3.4445)
            matrix.mul_(1 - group["lr"] * group["weight_decay"])
            matrix.add_(x, alpha=-0.2 * group["lr"] * x.shape[1] ** 0.5)


class TrainingConfig(NamedTuple):
    hidden_dim: int
    batch_size: int  # in chunks
    update_count: int
    mmi_start_fraction: float  # of the updates; 1 means cross entropy only


class Minibatch(NamedTuple):
    inputs: np.ndarray  # (chunks, frames, input_dim)
    labels: np.ndarray  # (chunks, frames, subsampling factor) the aligned states, for MMI
    targets: np.ndarray  # (chunks, frames, any count) equally weighted states, for cross entropy


class AcousticTrainer:
    """Trains `module` with cross entropy and then LF-MMI: Muon for the TDNN layers' matrices, AdamW for the rest."""

    def __init__(self, module: nn.Module, config: TrainingConfig, mmi: MmiObjective) -> None:
        self.completed_epochs = 0
        self.completed_updates = 0
        self._config = config
        self._mmi = mmi
        self._device = torch.device("cuda" if torch.cuda.is_available() else "cpu")
        self._dtype = torch.bfloat16 if _has_native_bfloat16(self._device) else torch.float32
        self._module = module.to(self._device)
        weight_decay = TOTAL_WEIGHT_DECAY / LEARNING_RATE / config.update_count
        matrices = [parameter for name, parameter in module.named_parameters() if ".linear." in name]
        others = [parameter for name, parameter in module.named_parameters() if ".linear." not in name]
        adam = torch.optim.AdamW(others, betas=(0.9, 0.98), weight_decay=weight_decay, fused=True)
        self._optimizers = adam, Muon(matrices, weight_decay, self._dtype)

    def train(self, batches: Iterable[Minibatch]) -> Iterator[float]:
        """Yield the cross entropy after each update, until `batches` or the configured updates run out."""
        losses = run_updates(
            self._module, self._optimizers, batches, self._backpropagate, get_learning_rate=self._get_learning_rate
        )
        for _, loss in zip(range(self.completed_updates, self._config.update_count), losses, strict=False):
            self.completed_updates += 1
            yield loss

    def save_checkpoint(self, path: Path) -> None:
        with suppress(InputError, OSError, RuntimeError):  # on a full disk, only the ability to resume is lost
            state_dicts = [component.state_dict() for component in (self._module, *self._optimizers)]
            with write_atomically(path) as temporary_path:
                torch.save([self.completed_epochs, self.completed_updates, *state_dicts], temporary_path)

    def load_checkpoint(self, path: Path) -> bool:
        """Return whether the checkpoint is valid. If not, part of it may have been loaded, so discard the module."""
        try:
            with ZipFile(path) as archive:
                if archive.testzip():  # PyTorch writes checksums, but never verifies them
                    return False
            checkpoint = torch.load(path, self._device, weights_only=True)
            self.completed_epochs, self.completed_updates, module_state, *optimizer_states = checkpoint
            self._module.load_state_dict(module_state)
            for optimizer, optimizer_state in zip(self._optimizers, optimizer_states, strict=True):
                optimizer.load_state_dict(optimizer_state)
            return self._is_state_valid()
        except Exception:  # a damaged file can raise nearly anything
            return False

    @property
    def _fraction_done(self) -> float:
        """The midpoint of the current update."""
        return (self.completed_updates + 0.5) / self._config.update_count

    def _get_learning_rate(self) -> float:
        return compute_learning_rate(LEARNING_RATE, WARMUP_FRACTION, self._fraction_done)

    def _backpropagate(self, batch: Minibatch) -> torch.Tensor:
        with torch.autocast(self._device.type, torch.bfloat16, enabled=self._dtype == torch.bfloat16):
            logits = self._module(torch.from_numpy(batch.inputs).to(self._device, self._dtype))
        targets = torch.from_numpy(batch.targets).to(self._device, torch.int64)
        cross_entropy = -logits.log_softmax(2).gather(2, targets).float().mean()
        if self._fraction_done < self._config.mmi_start_fraction:
            cross_entropy.backward()
        else:
            mmi_gradient = self._mmi.compute_gradient(logits.detach().float().cpu().numpy(), batch.labels)
            gradients = [cross_entropy.new_tensor(CROSS_ENTROPY_WEIGHT), torch.from_numpy(mmi_gradient).to(logits)]
            torch.autograd.backward([cross_entropy, logits], gradients)
        return cross_entropy

    def _is_state_valid(self) -> bool:
        """Check what `load_state_dict` does not: the counters, the shapes of the optimizers' moments, and NaNs."""
        moments = [
            (parameter, moment)
            for optimizer in self._optimizers
            for parameter, state in optimizer.state.items()
            for moment in state.values()
        ]
        tensors = [*self._module.state_dict().values(), *(moment for _, moment in moments)]
        return (
            0 < index(self.completed_epochs) <= index(self.completed_updates) <= self._config.update_count
            and all(moment.shape in (parameter.shape, ()) for parameter, moment in moments)
            and all(tensor.isfinite().all() for tensor in tensors)
        )


def _has_native_bfloat16(device: torch.device) -> bool:
    """Emulated bfloat16 is far slower than float32."""
    if device.type == "cuda":
        return torch.cuda.is_bf16_supported(including_emulation=False)
    return bool(torch.cpu.get_capabilities().get("avx512_bf16"))
