import pytest

from jaxbandits_kernels.fused import analysis


@pytest.fixture(params=["unrolled", "looped"])
def both_lowerings(request, monkeypatch):
    if request.param == "looped":
        monkeypatch.setattr(analysis, "UNROLL_LIMIT", 2)
