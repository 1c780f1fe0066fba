"""List the files that a weights path refers to."""

from pathlib import Path

from lle_cli.errors import DataError

FORMAT = 1
"""The version of the weight files and checkpoints that lle writes."""
_SUFFIXES = (".h5", ".index", ".pt", ".pth", ".safetensors", ".tar")


def list_checkpoints(path: Path) -> list[Path]:
    """Return `path`, or the checkpoints in that directory and its direct subdirectories.

    A TensorFlow checkpoint is represented by its index file.
    """
    if not path.is_dir():
        return [path]
    files = sorted(f for f in (*path.glob("*"), *path.glob("*/*")) if f.suffix in _SUFFIXES)
    if not files:
        raise DataError(f"{path}: is a directory with no checkpoint in it")
    return files


def get_tensorflow_data_path(index: Path) -> Path:
    return index.with_suffix(".data-00000-of-00001")


def list_weight_files(path: Path) -> list[Path]:
    """Return every file that is read for the weights at `path`."""
    files = list_checkpoints(path)
    data = (get_tensorflow_data_path(file) for file in files if file.suffix == ".index")
    return [*files, *filter(Path.exists, data)]
