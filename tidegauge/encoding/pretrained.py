"""Embeddings from pretrained networks, loaded by name from the hub or from a folder."""

from __future__ import annotations

import threading
from collections.abc import Callable, Iterable, Sequence
from functools import lru_cache
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tidegauge.detectors.lazy import torch
from tidegauge.detectors.threads import in_threads
from tidegauge.errors import InputError, TransientError

_MOST_TOKENS = 256
_MOST_CHARACTERS = 20 * _MOST_TOKENS  # The tokenizer would otherwise read all that it then drops.
_BATCH = 32
_TOKENIZING = threading.Lock()  # A tokenizer changes its own settings as it is called.


def embed_texts(texts: Sequence[str], model: str, device: str) -> NDArray[np.float32]:
    """The mean of each text's token vectors, at unit length. Texts of like length go fastest."""
    tokenizer, network = _load(model, "AutoTokenizer", "models.text", device)
    limit = min(_MOST_TOKENS, tokenizer.model_max_length)

    def embed(batch: Sequence[str]) -> torch.Tensor:
        starts = [text[:_MOST_CHARACTERS] for text in batch]
        with _TOKENIZING:
            tokens = tokenizer(
                starts, padding=True, truncation=True, max_length=limit, return_tensors="pt"
            ).to(device)
        states = network(**tokens).last_hidden_state
        return (states * tokens["attention_mask"][..., None]).sum(1)

    batches = [texts[i : i + _BATCH] for i in range(0, len(texts), _BATCH)]
    parts = in_threads(lambda batch: _unit_rows(embed, [batch]), batches, on_cpu=device == "cpu")
    return np.concatenate(parts)


def embed_images(batches: Iterable[list[Any]], model: str, device: str) -> NDArray[np.float32]:
    """Each Pillow image's pooled features, at unit length."""
    processor, network = _load(model, "AutoImageProcessor", "models.image", device)

    def embed(batch: list[Any]) -> torch.Tensor:
        pixels = processor([image.convert("RGB") for image in batch], return_tensors="pt")
        states = network(pixels["pixel_values"].to(device)).last_hidden_state
        # Not the pooler, whose weights are random in a checkpoint that was saved without one.
        return states.mean((2, 3)) if states.ndim == 4 else states.mean(1)

    return _unit_rows(embed, batches)


def _unit_rows(embed: Callable[[Any], torch.Tensor], batches: Iterable[Any]) -> NDArray[np.float32]:
    with torch.inference_mode():
        rows = [torch.nn.functional.normalize(embed(batch).float()).cpu() for batch in batches]
    return torch.cat(rows).numpy()


@lru_cache(maxsize=2)
def _load(model: str, reader: str, setting: str, device: str) -> tuple[Any, torch.nn.Module]:
    """What prepares the model's input, and the network. No code from the model is ever run."""
    try:
        import transformers
    except ImportError:
        raise InputError(f"{setting} needs transformers; install tidegauge's embed extra") from None
    transformers.logging.disable_progress_bar()
    transformers.logging.set_verbosity_error()
    try:
        prepare = getattr(transformers, reader).from_pretrained(model, trust_remote_code=False)
        network = transformers.AutoModel.from_pretrained(
            model, trust_remote_code=False, dtype=torch.float32
        )
    except (OSError, ValueError, ImportError) as error:
        cause = str(error).strip().splitlines()[0]
        kind = TransientError if "couldn't connect" in cause else InputError
        raise kind(
            f"{setting}: cannot load {model!r} ({cause}); name a model on the Hugging Face hub, "
            "or a folder that holds one"
        ) from None
    return prepare, network.to(device).eval()
