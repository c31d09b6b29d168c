"""Sends small arrays to the device."""

import numpy as np
import torch
from torch import Tensor


def upload(array: np.ndarray, device: torch.device) -> Tensor:
    """Does not wait for the GPU, so Python prepares the sampling while the forward pass still runs.

    CUDA has copied unpinned memory by the time that the call returns. Other devices make no such promise.
    """
    return torch.from_numpy(array).to(device, non_blocking=device.type == "cuda")
