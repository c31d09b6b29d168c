"""Arrays that other tools wrote: .npy and safetensors, read without pickle."""

from pathlib import Path

import numpy as np
from safetensors import SafetensorError, safe_open

from steerscope.core.vectors import Floats
from steerscope.errors import SteerscopeError


class TensorFile:
    """A safetensors file, read one tensor or one row at a time, as float32."""

    def __init__(self, path: Path) -> None:
        import ml_dtypes  # noqa: F401  (teaches numpy bfloat16; slow to import)

        self.path = path
        try:
            with safe_open(path, "numpy") as file:
                self.shapes = {name: tuple(file.get_slice(name).get_shape()) for name in file.keys()}  # noqa: SIM118
                self.metadata: dict[str, str] = file.metadata() or {}
        except SafetensorError as error:
            raise SteerscopeError(f"{path.name} is not a whole safetensors file: {error}.") from None

    def read(self, name: str) -> Floats:
        if name not in self.shapes:
            raise SteerscopeError(f"{self.path} has no tensor {name}.")
        with safe_open(self.path, "numpy") as file:
            return file.get_tensor(name).astype(np.float32, copy=False)

    def row(self, name: str, index: int) -> Floats:
        with safe_open(self.path, "numpy") as file:
            return file.get_slice(name)[index : index + 1][0].astype(np.float32)


def read_npy(path: Path) -> np.ndarray:
    try:
        # Mapping checks the header's shape against the file's size before anything is allocated.
        array = np.load(path, mmap_mode="r", allow_pickle=False)
    except (ValueError, EOFError) as error:
        raise SteerscopeError(f"This is not a whole array of numbers: {error}") from None
    if array.dtype.kind not in "fiu":
        raise SteerscopeError(f"The array holds {array.dtype}, not real numbers.")
    return array
