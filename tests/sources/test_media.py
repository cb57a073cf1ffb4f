"""Text and images. The pretrained networks here are tiny and random, and load from a folder."""

import io
import sys

import numpy as np
import polars as pl
import pytest
import torch
from PIL import Image

from tidegauge import compare
from tidegauge.encoding import Encoding, pretrained
from tidegauge.encoding.vectors import Vector
from tidegauge.errors import InputError

SPORT, MONEY = (
    ["goal", "match", "team", "coach", "score"],
    ["bank", "share", "price", "trade", "stock"],
)
SCAN = {"detectors": ["scan"]}


def strokes(rows, upright, seed):
    """Noisy images of one bar, which stands upright in a share of them."""
    rng = np.random.default_rng(seed)
    images = rng.integers(40, size=(rows, 12, 12), dtype=np.uint8)
    for image, place, stands in zip(
        images, rng.integers(10, size=rows), rng.random(rows) < upright, strict=True
    ):
        (image.T if stands else image)[place : place + 2] = 255
    return images


def notes(rows, sport, seed):
    rng = np.random.default_rng(seed)
    topics = [SPORT if draw < sport else MONEY for draw in rng.random(rows)]
    texts = [" ".join(rng.choice(words, rng.integers(4, 9))) for words in topics]
    return pl.DataFrame({"note": [None, *texts[1:]], "x": rng.normal(size=rows)})


def assert_encodes_again(result, rows):
    """As a logged model does: from JSON, on raw rows."""
    prepared = result._state.prepared
    encoding = Encoding.model_validate_json(prepared.encoding.model_dump_json())
    fitted = prepared.features()[prepared.reference_rows :]
    again = encoding.transform(rows)[prepared.positions[prepared.reference_rows :]]
    assert np.isclose(again, fitted).mean() > 0.97  # Rounding moves a value that lies on a cut.
    assert encoding.transform(rows.clear(1)).shape == (1, fitted.shape[1])


@pytest.fixture(scope="module")
def models(tmp_path_factory):
    transformers = pytest.importorskip("transformers")
    text, image = tmp_path_factory.mktemp("text"), tmp_path_factory.mktemp("image")
    words = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", *SPORT, *MONEY]
    sizes = {
        "hidden_size": 24,
        "num_hidden_layers": 1,
        "num_attention_heads": 2,
        "intermediate_size": 8,
    }
    with torch.random.fork_rng():
        torch.manual_seed(0)
        transformers.BertModel(
            transformers.BertConfig(vocab_size=len(words), **sizes)
        ).save_pretrained(text)
        transformers.ViTModel(
            transformers.ViTConfig(image_size=12, patch_size=6, **sizes)
        ).save_pretrained(image)
    transformers.BertTokenizer(vocab={word: k for k, word in enumerate(words)}).save_pretrained(
        text
    )
    (image / "preprocessor_config.json").write_text(
        '{"image_processor_type": "ViTImageProcessor", "size": 12}'
    )
    return {"text": str(text), "image": str(image)}


def test_a_change_of_topic_is_found_and_no_text_is_quoted(models):
    options = {"columns": {"text": "note"}, "models": models}
    reference, current = notes(300, 0.5, 0), notes(300, 0.85, 1)
    result = compare(reference, current, **options)
    assert [finding.columns for finding in result.findings] == [("note",)]
    assert "coach" not in result.model_dump_json() + result.to_html()
    assert compare(reference.reverse(), current.reverse(), **options).detectors == result.detectors
    assert_encodes_again(result, current)


def test_text_does_not_drown_an_ordinary_column(models):
    current = notes(300, 0.5, 1).with_columns(pl.col("x") + 0.6)
    result = compare(notes(300, 0.5, 0), current, columns={"text": "note"}, models=models)
    assert [finding.columns for finding in result.findings] == [("x",)]
    assert result.detectors["ctt"].pvalue <= 0.05


def test_text_has_a_smaller_row_budget(models):
    tables = notes(300, 0.5, 0), notes(300, 0.5, 1)
    result = compare(*tables, columns={"text": "note"}, models=models | {"max_rows": 100}, **SCAN)
    assert (result.current.rows_seen, result.current.rows_used) == (300, 100)


def test_a_model_that_cannot_load_is_named(models, tmp_path, monkeypatch):
    tables = notes(30, 0.5, 0), notes(30, 0.5, 1)
    with pytest.raises(InputError, match=r"models\.text: cannot load"):
        compare(*tables, columns={"text": "note"}, models={"text": str(tmp_path)})
    monkeypatch.setitem(sys.modules, "transformers", None)
    pretrained._load.cache_clear()
    with pytest.raises(InputError, match="embed extra"):
        compare(*tables, columns={"text": "note"}, models=models)


def test_the_axes_of_a_wide_embedding_hold_what_the_exact_ones_do():
    rng = np.random.default_rng(0)
    rows = rng.normal(size=(300, 600)) / np.sqrt(1 + rng.permutation(600))
    column, _ = Vector.fit("v", pl.Series(rows))
    rows -= rows.mean(0)
    held = np.linalg.norm(rows @ np.array(column.axes[::-1]).T, axis=0)
    assert held == pytest.approx(np.linalg.svdvals(rows)[:16], rel=0.01)


def test_image_arrays_go_through_the_autoencoder():
    reference, current = strokes(200, 0.5, 0), strokes(200, 0.9, 1)
    result = compare(reference, current)
    assert result.findings[0].columns == ("image",)
    assert compare(reference[::-1], current[::-1]).detectors == result.detectors
    assert_encodes_again(result, pl.DataFrame({"image": current}))


def test_folders_of_images(tmp_path):
    for seed, (name, light) in enumerate({"before": 1, "after": 0.6}.items()):
        (tmp_path / name / "class").mkdir(parents=True)
        (tmp_path / name / "labels.txt").touch()
        for k, image in enumerate(strokes(60, 0.5, seed)):
            picture = Image.fromarray((image * light).astype(np.uint8)).resize((40 + k, 40))
            picture.save(tmp_path / name / "class" / f"{k}.{'JPG' if k % 2 else 'png'}")
    result = compare(tmp_path / "before", tmp_path / "after", **SCAN)
    assert "brightness down" in result.findings[0].sentence


def test_paths_start_beside_the_data_and_a_lost_image_is_a_null(tmp_path, models):
    for k, image in enumerate(strokes(90, 0.5, 0)):
        Image.fromarray(image).save(tmp_path / f"{k}.png")
    files = tmp_path / "before.csv", tmp_path / "after.csv"
    for first, file in zip((0, 60), files, strict=True):
        pl.DataFrame(
            {"photo": [f"{first + k}.png" for k in range(60)], "x": [0, 1] * 30}
        ).write_csv(file)
    result = compare(*files, columns={"image": "photo"}, models=models, **SCAN)
    assert result.findings[0].sentence == "`photo`: nulls 0% to 50%"
    nothing = pl.DataFrame({"photo": [str(tmp_path / "gone.png")] * 30})
    assert "no image in `photo` can be read" in compare(nothing, nothing).summary


@pytest.mark.parametrize("form", ["bytes", "channels first", "flat"])
def test_other_forms_of_image_through_a_backbone(form, models):
    def table(images):
        if form == "bytes":
            files = [io.BytesIO() for _ in images]
            for image, file in zip(images, files, strict=True):
                Image.fromarray(image).save(file, "png")
            return pl.DataFrame({"image": [file.getvalue() for file in files]})
        cells = np.stack([images / 255] * 3, 1) if form != "flat" else images.reshape(-1, 144)
        return pl.DataFrame({"image": cells})

    columns = {"image": "image"} if form == "flat" else {}
    current = table(strokes(100, 1, 1))
    result = compare(table(strokes(100, 0, 0)), current, columns=columns, models=models, **SCAN)
    assert result.findings[0].columns == ("image",)
    assert_encodes_again(result, current)
