import numpy as np
import pytest
from numba import config
from numba.core import caching

from charrnn.backends.compiled import kernels
from charrnn.backends.primitives import each


def doubled(x):
    return 2 * x


def halved(x):
    return x / 2


def kernel_of(rule):
    def kernel(x):
        each(rule, (x,), (x,))

    return kernel


@pytest.fixture
def build(compiled, tmp_path, monkeypatch):
    """Builds afresh with the cache in tmp_path. Gives the result for 4, and whether it compiled."""
    monkeypatch.setattr(config, "CACHE_DIR", str(tmp_path))

    def attempt(rule):
        x, announced = np.full(3, 4, "f4"), []
        kernels.build(kernel_of(rule), kernels.signature_of((x,)), lambda: announced.append(True))(
            x
        )
        return x[0], bool(announced)

    return attempt


def test_closures_over_different_rules_never_share_code(build):
    results = [build(rule) for rule in (doubled, halved, doubled, halved)]
    assert results == [(8, True), (2, True), (8, False), (2, False)]


@pytest.mark.parametrize("pattern", ["*.nbc", "*.nbi", "*.sha256"])
@pytest.mark.parametrize("damage", [lambda b: b[: len(b) // 2], lambda b: b[:20] + b[:19:-1]])
def test_a_damaged_cache_is_rebuilt(build, tmp_path, pattern, damage):
    build(doubled)
    [path] = tmp_path.rglob(pattern)
    path.write_bytes(damage(path.read_bytes()))
    assert [build(doubled), build(doubled)] == [(8, True), (8, False)]


def test_with_no_folder_to_write_to_it_compiles_every_time(build, monkeypatch):
    def refuse(self):
        raise PermissionError

    monkeypatch.setattr(caching._CacheLocator, "ensure_cache_path", refuse)
    assert [build(doubled), build(doubled)] == [(8, True), (8, True)]


def test_a_full_disk_does_not_stop_compiling(build, monkeypatch):
    def refuse(self, key, data):
        raise OSError(28, "No space left on device")

    monkeypatch.setattr(caching.IndexDataCacheFile, "save", refuse)
    assert build(halved) == (2, True)
