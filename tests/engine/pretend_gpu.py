"""Makes JAX's CPU devices pass for accelerators. GPU kernels then run on the stand-in driver."""

import jax
import pytest

from jaxbandits.engine.backends import xla


def pretend(platform, monkeypatch=None):
    monkeypatch = monkeypatch or pytest.MonkeyPatch()
    monkeypatch.setattr(jax, "default_backend", lambda: platform)
    # Tiles that a CPU plays quickly.
    monkeypatch.setitem(
        xla.TUNINGS, platform, xla.TUNINGS[platform]._replace(first_runs=32, widest_runs=1024)
    )
