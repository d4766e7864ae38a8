"""Mixed precision on any device: the network runs in 16 bits, and box decoding and losses in float32."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from typing import Any

import torch

_tf32_lock = threading.Lock()
_tf32_requests: list[bool] = []  # of the active blocks, in all threads
_original_fp32_precisions: list[str] = []


@cache
def has_bfloat16(device: torch.device) -> bool:
    """Return whether ``device`` has native bfloat16 instructions. Emulation is slower than float32."""
    if device.type == 'cuda':
        return torch.cuda.is_bf16_supported(including_emulation=False)
    return device.type == 'cpu' and torch.cpu._is_avx512_bf16_supported()


def autocast(device: torch.device, precision: str) -> torch.autocast:
    """Return the context in which a network on ``device`` runs in ``float32``, ``bfloat16`` or ``float16``."""
    enabled = precision != 'float32'
    return torch.autocast(device.type, getattr(torch, precision) if enabled else None, enabled=enabled)


@contextmanager
def use_tf32(device: torch.device, enabled: bool) -> Iterator[None]:
    """Enable or disable TF32, which has a 10-bit mantissa, in float32 convolutions and matrix products on CUDA.

    The flags are process-wide. While blocks overlap, TF32 is enabled only if all of them enable it, and the last block
    to exit restores the flags.
    """
    if device.type != 'cuda':
        yield
        return
    cudnn: Any = torch.backends.cudnn
    backends = torch.backends.cuda.matmul, cudnn.conv, cudnn.rnn

    def apply_requests() -> None:
        for backend, original in zip(backends, _original_fp32_precisions, strict=True):
            backend.fp32_precision = ('tf32' if all(_tf32_requests) else 'ieee') if _tf32_requests else original

    with _tf32_lock:
        if not _tf32_requests:
            _original_fp32_precisions[:] = [backend.fp32_precision for backend in backends]
        _tf32_requests.append(enabled)
        apply_requests()
    try:
        yield
    finally:
        with _tf32_lock:
            _tf32_requests.remove(enabled)
            apply_requests()
