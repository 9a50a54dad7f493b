import functools

import models
import pytest
from gguf import GGMLQuantizationType as Type

TYPES = {"quantised": models.QUANTISED, "floats": models.FLOATS, "foreign": (Type.Q8_0, Type.Q4_1)}


@pytest.fixture(scope="session")
def model(tmp_path_factory):
    """Gives the path of a random model."""
    folder = tmp_path_factory.mktemp("models")

    @functools.cache
    def write(architecture="llama", weights="quantised"):
        return models.write_random(folder / f"{architecture}-{weights}.gguf", architecture, TYPES[weights])

    return write
