"""How a library's texts become vectors."""

from pydantic import Field

from turfwatch.settings.base import Settings


class EncoderSettings(Settings):
    encoder: str | None = Field(
        None, description="A sentence-transformers model or folder. By default, one that suits the posts' language."
    )
    vector_cache: bool = Field(True, description="Keep vectors in ~/.cache/turfwatch, so no text is embedded twice.")
