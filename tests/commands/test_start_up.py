"""A running stage imports only the libraries that it needs."""

import pytest
from helpers import imports_of, make_test_image, save

pytestmark = pytest.mark.usefixtures("working_directory")


@pytest.mark.parametrize("command", ["curve gamma", "curve clahe", "run 'curve gamma | curve le'"])
def test_curve_on_jpeg_imports_no_unneeded_library(command):
    save("in.jpg", make_test_image())
    modules = imports_of(f"lle {command} in.jpg -o out.jpg")
    assert {"numpy", "typer"} <= modules
    assert not modules & {"rich", "PIL", "cv2", "numpy.ma", "scipy", "torch"}
