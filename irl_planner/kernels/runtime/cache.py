"""The disk cache of compiled kernels.

Numba invalidates a cached kernel only when the kernel's own file changes. Kernels inline functions
and constants from other files, so the cache is keyed on all sources that they can reach instead.
"""

import hashlib
import logging
from functools import cache
from pathlib import Path
from typing import Any

_LOG = logging.getLogger(__name__)

INLINED_PACKAGES = ("core", "kernels", "robots")
"""The packages whose code or constants a kernel may contain."""


@cache
def compute_source_digest(packages: tuple[str, ...] = INLINED_PACKAGES) -> str:
    """Return the SHA-256 digest of the sources in `packages`."""
    root, digest = Path(__file__).parents[2], hashlib.sha256()
    for package in packages:
        for path in sorted((root / package).rglob("*.py")):
            digest.update(path.relative_to(root).as_posix().encode() + b"\0" + path.read_bytes())
    return digest.hexdigest()


def enable_disk_cache(dispatcher: Any) -> Any:
    """Cache the machine code of a Numba `dispatcher` if a directory is writable, and return it."""
    if not hasattr(dispatcher, "enable_caching"):  # NUMBA_DISABLE_JIT, or the CUDA simulator
        return dispatcher
    try:
        dispatcher.enable_caching()
    except RuntimeError:
        _warn_no_cache_directory()
    else:
        # Numba has no public way to extend the key. test_cache.py fails if this stops working.
        # It compares the version before it unpickles an index, which may name a removed class.
        dispatcher._cache._cache_file._version += f"+{compute_source_digest()}"
    return dispatcher


@cache
def _warn_no_cache_directory() -> None:
    _LOG.warning(
        "Neither the package nor the home directory is writable, so kernels are not cached and "
        "every start compiles them. Set NUMBA_CACHE_DIR to a writable directory."
    )
