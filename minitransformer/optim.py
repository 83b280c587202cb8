"""Adam (Kingma and Ba, 2015) and the learning-rate schedule (section 5.3); and the base of other optimisers."""

from collections.abc import Iterable, Mapping

import numpy as np

from autograd import Tensor, array_module
from autograd.backend import Array, to_device

__all__ = ["Adam", "Optimizer", "inverse_sqrt_schedule", "linear_schedule", "paper_peak"]


class Adam:
    """Moves each weight by about `lr` a step, whatever the scale of its gradient. `betas` and `eps` are the paper's."""

    def __init__(
        self,
        parameters: Iterable[Tensor],
        lr: float = 1e-3,
        betas: tuple[float, float] = (0.9, 0.98),
        eps: float = 1e-9,
    ) -> None:
        self.parameters = list(dict.fromkeys(leaves(parameters)))  # a tied weight that is listed twice moves once
        self.lr, self.betas, self.eps = lr, betas, eps
        self.steps = [0] * len(self.parameters)
        self.m = [array_module(p.data).zeros_like(p.data) for p in self.parameters]  # running mean of the gradient
        self.v = [array_module(p.data).zeros_like(p.data) for p in self.parameters]  # running mean of its square

    def step(self) -> None:
        """Update every parameter that has a gradient, in place. One whose `requires_grad` is False is frozen."""
        for i, p in enumerate(self.parameters):
            if p.requires_grad and p.grad is not None:
                self.steps[i] += 1
                self.update(p.data, p.grad, self.m[i], self.v[i], self.steps[i])
                p.version.writes += 1

    def update(self, w: Array, g: Array, m: Array, v: Array, t: int) -> None:
        beta_1, beta_2 = self.betas
        m[...] = beta_1 * m + (1 - beta_1) * g
        v[...] = beta_2 * v + (1 - beta_2) * g * g
        m_hat = m / (1 - beta_1**t)  # both means started at 0, which makes them too small at first
        v_hat = v / (1 - beta_2**t)
        w -= self.lr * m_hat / (v_hat**0.5 + self.eps)

    def zero_grad(self) -> None:
        for p in self.parameters:
            p.grad = None

    def state_dict(self) -> dict[str, np.ndarray]:
        state = {"steps": np.array(self.steps, np.int64)}
        for i, (m, v) in enumerate(zip(self.m, self.v, strict=True)):
            state[f"m.{i}"], state[f"v.{i}"] = to_device(m, "cpu"), to_device(v, "cpu")
        return state

    def load_state_dict(self, state: Mapping[str, np.ndarray]) -> None:
        self.steps = state["steps"].tolist()
        for i, p in enumerate(self.parameters):
            self.m[i][...], self.v[i][...] = to_device(state[f"m.{i}"], p.device), to_device(state[f"v.{i}"], p.device)


class Optimizer:
    """The base of an optimiser that is a named part. Write `update`; this class saves and restores its state."""

    def __init__(self, parameters: Mapping[str, Tensor]) -> None:
        self.parameters, self.lr, self.steps = dict(parameters), 0.0, 0
        self.state: dict[str, dict[str, Array]] = {name: {} for name in parameters}

    def update(self, name: str, w: Array, g: Array, state: dict[str, Array]) -> None:
        """Move the weights w in place, given their gradient g. `state` is this parameter's own, and starts empty."""
        raise NotImplementedError

    def step(self) -> None:
        self.steps += 1
        for name, p in self.parameters.items():
            if p.requires_grad and p.grad is not None:
                self.update(name, p.data, p.grad, self.state[name])
                p.version.writes += 1

    def state_dict(self) -> dict[str, np.ndarray]:
        arrays = {f"{name}:{key}": x for name, state in self.state.items() for key, x in state.items()}
        return {key: np.asarray(to_device(x, "cpu")) for key, x in arrays.items()} | {"steps": np.array(self.steps)}

    def load_state_dict(self, state: Mapping[str, np.ndarray]) -> None:
        self.steps = int(state["steps"])
        for name, key in (x.split(":", 1) for x in state if x != "steps"):
            x, p = np.array(state[f"{name}:{key}"]), self.parameters[name]
            is_a_number = x.ndim == 0 and x.dtype != p.dtype  # such as a count
            self.state[name][key] = x.item() if is_a_number else to_device(x, p.device)


def leaves(parameters: Iterable[Tensor]) -> list[Tensor]:
    """List the parameters, and refuse those that training could never move: only a leaf is given a `.grad`."""
    listed = list(parameters)
    if isinstance(parameters, Tensor) or not listed or not all(isinstance(p, Tensor) for p in listed):
        raise ValueError("an optimiser needs a list of one or more Tensors, such as model.parameters() or [w]")
    if any(p.node is not None for p in listed):
        raise ValueError(
            "a parameter was computed from another Tensor, so it gets no gradient; "
            "write Tensor(0.1 * array, requires_grad=True), not 0.1 * Tensor(array, requires_grad=True)"
        )
    return listed


def laid_out(state: Mapping[str, np.ndarray], old: dict[str, int], new: dict[str, int]) -> dict[str, np.ndarray]:
    """An optimiser's state for another flat buffer. Each layout has its weights' sizes by name; new ones get zeros."""

    def moved(flat: np.ndarray) -> np.ndarray:
        parts = dict(zip(old, np.split(flat, np.cumsum([*old.values()])[:-1]), strict=True))
        return np.concatenate([parts.get(name, np.zeros(size, flat.dtype)) for name, size in new.items()])

    return {key: moved(x) if x.shape == (sum(old.values()),) and ":" not in key else x for key, x in state.items()}


def paper_peak(d_model: int, warmup: int) -> float:
    """The highest rate that equation 3 reaches, at the end of the warm-up: 7.0e-4 for the base model."""
    return (d_model * warmup) ** -0.5


def inverse_sqrt_schedule(step: int, peak: float, warmup: int) -> float:
    """Rise in a straight line, then fall as 1 / sqrt(step). Steps count from 1.

    With `paper_peak` this is equation 3: d_model^-0.5 * min(step^-0.5, step * warmup^-1.5).
    """
    return peak * min(step / warmup, (warmup / step) ** 0.5)


def linear_schedule(step: int, peak: float, warmup: int, progress: float) -> float:
    """The same warm-up, then a straight line down to 0 at the end of the run (progress 1). Not in the paper.

    The warm-up takes at most a fifth of the run, or a short run would end before it had reached a useful rate.
    """
    rising = max(step / warmup, 5 * progress)
    if rising <= 1:
        return peak * rising
    top = progress / rising  # the progress at which the warm-up ended
    return peak * (1 - progress) / (1 - top)
