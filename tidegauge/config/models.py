"""The pretrained models that read text and images."""

from typing import Annotated

from pydantic import AfterValidator, Field, ValidationInfo

from tidegauge.config.base import Section, beside_config


def _whole_path(name: str, info: ValidationInfo) -> str:
    """A folder as an absolute path, so that a logged model finds it too; a hub name as it is."""
    folder = beside_config(name, info)
    return str(folder.absolute()) if folder.is_dir() else name


Model = Annotated[str, Field(min_length=1), AfterValidator(_whole_path)]


class Models(Section):
    """Each model is a name on the Hugging Face hub, or a folder.

    Attributes
    ----------
    image
        By default images go through an autoencoder trained on both windows instead.
    max_rows
        The row budget of a table with text or image files, which are slow to read.
    """

    text: Model = "sentence-transformers/all-MiniLM-L6-v2"
    image: Model | None = None
    max_rows: Annotated[int, Field(ge=100)] = 10_000
