"""How the classifier is fine-tuned."""

from dataclasses import dataclass

from tidegauge.detectors.checks import check_settings
from tidegauge.errors import InputError


@dataclass(frozen=True, kw_only=True)
class FineTuning:
    """How to train the network to tell rows apart, by cross-entropy.

    Attributes
    ----------
    freeze_encoder
        Train only the layers after the encoder.
    steps, batch_size, learning_rate
        Adam's schedule over all stages together. Images use a quarter of the batch.
    weight_decay
        The pull back towards the starting weights. Like any prior it fades, past 2,000 rows.
    """

    freeze_encoder: bool = False
    steps: int = 270
    batch_size: int = 128
    learning_rate: float = 0.005
    weight_decay: float = 8.0

    def __post_init__(self) -> None:
        check_settings(self)
        if not 0 <= self.weight_decay * self.learning_rate < 1:
            raise InputError(
                f"weight_decay is {self.weight_decay}; use at least 0 and under 1 / learning_rate"
            )
