import numpy as np
import pytest


@pytest.fixture
def image(photo):
    """An RGB photograph of shape (31, 25, 3)."""
    return np.ascontiguousarray(photo[40:71, 60:85])


@pytest.fixture
def gray_image(image):
    return np.ascontiguousarray(image[..., 1])


@pytest.fixture
def upscale_file(run_upscale):
    """Upscale a file by 4 with the smallest network, and return the output path."""
    return lambda source, output_name=None: run_upscale(source, output_name, "--model", "edsr-xs")


@pytest.fixture
def get_refusal(run_failing_command, tmp_path):
    """Return the message with which `upscale` refuses a file, after checking that it wrote nothing."""

    def get_refusal(source, output_name=None):
        output_path = tmp_path / "refused" / (output_name or source.name)
        message = run_failing_command("upscale", source, "--output", output_path, "--model", "bicubic")
        assert source.name in message
        assert not output_path.parent.exists()
        return message

    return get_refusal
