"""GPT-2 style models, with tied embeddings and learned positions, and their training settings."""

import math
from dataclasses import dataclass

from dataledger.model.scaling import Schedule, Shape
from dataledger.scaling.tuning import Advice, Size

WIDTHS = [*range(16, 128, 8), *range(128, 512, 32), *range(512, 2048, 64), *range(2048, 8193, 256)]
_WIDER = range(8704, 32769, 512)
_CLOSE = 0.03


def gpt2_params(n_layer: int, d_model: int, vocab_size: int, context_length: int) -> int:
    return n_layer * (12 * d_model + 13) * d_model + (2 + vocab_size + context_length) * d_model


def _usual_layers(width: int) -> int:
    return max(2, round(width / 64)) if width <= 2048 else 32 + (width - 2048) // 128


def params_of(shape: Shape, kind: str | None) -> int:
    return shape.params_non_embedding if kind == "non-embedding" else shape.params


def size_of(shape: Shape, tokens: float) -> Size:
    return Size(shape.params, shape.params_non_embedding, tokens)


@dataclass(frozen=True)
class Family:
    vocab_size: int
    context_length: int

    def shape(self, width: int, layers: int | None = None) -> Shape:
        layers = layers or _usual_layers(width)
        head = next(size for size in (64, 32, 16, 8) if width % size == 0 and width >= 2 * size)
        total = gpt2_params(layers, width, self.vocab_size, self.context_length)
        return Shape(total, gpt2_params(layers, width, 0, 0), layers, width, width // head)

    def nearest(self, params: float, kind: str | None, most: float | None) -> Shape | None:
        """The most usual shape that is close to N, else the closest. None if all are far off."""
        shapes = []
        for width in (*WIDTHS, *_WIDER):
            usual = self.shape(width)
            a_layer = usual.params_non_embedding / usual.n_layer
            wanted = usual.n_layer + (params - params_of(usual, kind)) / a_layer
            least, deepest = max(2, usual.n_layer // 2), 3 * usual.n_layer // 2
            depths = {min(max(whole(wanted), least), deepest) for whole in (math.floor, math.ceil)}
            shapes += [self.shape(width, layers) for layers in depths]

        def rank(shape: Shape) -> tuple[float, float]:
            off = abs(math.log(params_of(shape, kind) / params))
            return max(off, _CLOSE), abs(math.log(shape.n_layer / _usual_layers(shape.d_model)))

        allowed = (shape for shape in shapes if params_of(shape, kind) <= (most or math.inf))
        best = min(allowed, key=rank, default=None)
        return best if best and rank(best)[0] < math.log(2) else None

    def schedule(
        self, shape: Shape, tokens: float, advice: Advice, batch: float | None = None
    ) -> Schedule:
        """Where no law reaches, rules of thumb give the learning rate and B.

        By those the learning rate is 6e-4 at GPT-2's width, and B follows the tokens alone: if it
        grew with N, larger models would take fewer steps, and a fit would find N of no use.
        """
        size = size_of(shape, tokens)
        rate = advice.best("lr", size, 0.12 / shape.d_model**0.8)
        wanted = advice.best("batch", size, math.sqrt(tokens) / 2)
        sequences = max(1, round(wanted / self.context_length))
        batch = batch or self.context_length * (sequences if sequences < 64 else sequences // 8 * 8)
        steps = int(tokens / batch)
        return Schedule(
            context_length=self.context_length,
            batch_tokens=int(batch),
            steps=steps,
            learning_rate=float(f"{rate:.{3 if advice.leading else 2}g}"),
            lr_schedule="cosine",
            warmup_steps=max(1, steps // 20),
        )
