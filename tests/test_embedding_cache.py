"""No text is embedded twice, and the cache gives neither a text nor its embedding away."""

import zlib

import numpy as np
import pytest

from tidegauge.encoding import embedding_cache
from tidegauge.encoding.embedding_cache import embed_once

pytestmark = pytest.mark.usefixtures("home")


class Encoder:
    def __init__(self, version=0):
        self.version, self.asked = version, []

    def __call__(self, texts):
        self.asked += [text for text in texts if len(text) < 10]
        seeds = ([self.version, zlib.crc32(text.encode())] for text in texts)
        return np.array([np.random.default_rng(seed).normal(size=32) for seed in seeds], "f4")


def test_only_new_texts_are_embedded():
    embed_once(["a", "b"], Encoder())
    found = embed_once(["c", "b", "a", "é"], encoder := Encoder())
    assert encoder.asked == ["c", "é"]
    np.testing.assert_array_equal(found, Encoder()(["c", "b", "a", "é"]))


def test_another_version_of_the_model_starts_afresh():
    embed_once(["a"], Encoder())
    np.testing.assert_array_equal(embed_once(["a"], Encoder(1)), Encoder(1)(["a"]))


def test_the_file_is_masked_and_bounded(home, monkeypatch):
    monkeypatch.setattr(embedding_cache, "MOST_TEXTS", 2)
    rows = embed_once(["a", "b", "canary"], Encoder())
    content = (home / "cache" / "embeddings.db").read_bytes()
    assert b"canary" not in content
    assert rows[2, :2].tobytes() not in content
    embed_once(["a", "b", "canary"], encoder := Encoder())
    assert encoder.asked == ["a"]


def test_a_damaged_cache_costs_only_time(home):
    embed_once(["a"], Encoder())
    (home / "cache" / "embeddings.db").write_bytes(b"damaged" * 100)
    np.testing.assert_array_equal(embed_once(["a"], Encoder()), Encoder()(["a"]))
