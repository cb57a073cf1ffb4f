"""The Triton kernel compiles for real cards, and the host takes over wherever it cannot run."""

import os
import subprocess
import sys
from importlib.util import find_spec

import numpy as np
import pytest
import torch

from tests.detectors.conftest import NO_GPU
from tidegauge.detectors import CTT
from tidegauge.detectors.kernel import halving, halving_batched
from tidegauge.detectors.kernel.compress import _MAX_PAIRS
from tidegauge.detectors.kernel.gaussian import Gaussian
from tidegauge.detectors.kernel.halving_batched import halving_details

CPU = torch.device("cpu")
KERNEL_MODULE = "tidegauge.detectors.kernel.halving_cuda"
NO_TRITON = pytest.mark.skipif(not find_spec("triton"), reason="no Triton; .ci/run requires it")


@pytest.fixture(autouse=True)
def _untried(monkeypatch):
    monkeypatch.setattr(halving_batched, "_triton_failures", {})


def kept_by(path):
    rng, pairs = np.random.default_rng(1), np.array([8, 16, 5])
    x = torch.as_tensor(rng.normal(size=(2 * pairs.sum(), 3)), dtype=torch.float32)
    plan = 2 * (np.cumsum(pairs) - pairs), pairs, rng.random(pairs.sum() + 3, dtype=np.float32)
    return path.halve_groups(x, Gaussian(2, x.new_zeros(3)), torch.arange(len(x)), *plan)[
        0
    ].tolist()


def assert_the_host_takes_over(caplog, cause):
    assert kept_by(halving_batched) == kept_by(halving_batched) == kept_by(halving)
    details = halving_details(CPU)
    assert (details["halving"], details["halving_device"]) == ("numba", "cpu")
    assert cause in details["triton_fallback"]
    [warning] = caplog.messages
    assert details["triton_fallback"] in warning


def stand_in(monkeypatch, change):
    """Triton gives the host's answer, after ``change``."""
    monkeypatch.setattr(
        halving_batched,
        "_halve_in_triton",
        lambda batch: change(*halving_batched._halve_on_host(*batch)),
    )


def raising(error):
    def change(keep, errors):
        raise error

    return change


@NO_TRITON
@pytest.mark.parametrize("capability", [75, 80, 90, 100, 120])
@pytest.mark.parametrize("width", [64, 2 * _MAX_PAIRS])
def test_the_kernel_compiles_for_real_cards(capability, width, tmp_path, monkeypatch):
    monkeypatch.setenv("TRITON_CACHE_DIR", str(tmp_path))
    import triton
    from triton.backends.compiler import GPUTarget
    from triton.compiler import ASTSource

    from tidegauge.detectors.kernel.halving_cuda import _halve, launch_shape

    lanes, warps = launch_shape(width)
    constants = {"DELTA": halving.DELTA, "MIN_GAIN": halving.MIN_GAIN, "LANES": lanes}
    types = ["*fp32", "*i64", "*fp32", "*i64", "*fp32", "*fp32", "i32", "fp32", *["constexpr"] * 3]
    source = ASTSource(_halve, dict(zip(_halve.arg_names, types, strict=True)), constants)
    target = GPUTarget("cuda", capability, 32)
    compiled = triton.compile(source, target=target, options={"num_warps": warps})
    assert f".target sm_{capability}" in compiled.asm["ptx"]
    assert compiled.asm["cubin"].startswith(b"\x7fELF")


@NO_TRITON
@pytest.mark.slow
def test_the_kernel_passes_its_trial_in_tritons_interpreter():
    """In a new process, since Triton reads the variable when it is imported."""
    script = (
        "import torch\n"
        "from tidegauge.detectors.kernel.halving_batched import _triton_agrees\n"
        "assert _triton_agrees(torch.device('cpu'))\n"
    )
    environment = os.environ | {"TRITON_INTERPRET": "1"}
    subprocess.run([sys.executable, "-c", script], env=environment, check=True)


def test_triton_that_is_not_installed(monkeypatch, caplog):
    monkeypatch.setitem(sys.modules, "triton", None)
    monkeypatch.delitem(sys.modules, KERNEL_MODULE, raising=False)
    assert_the_host_takes_over(caplog, "ModuleNotFoundError")


@NO_TRITON
@pytest.mark.skipif(torch.cuda.is_available(), reason="there is a driver")
def test_triton_that_has_no_driver_to_launch_with(caplog):
    assert_the_host_takes_over(caplog, "driver")


@pytest.mark.parametrize(
    "change",
    [lambda keep, errors: (keep.roll(1, 1), errors), lambda keep, errors: (keep, errors * 1.01)],
    ids=["points", "errors"],
)
def test_triton_that_gives_wrong_answers(monkeypatch, caplog, change):
    stand_in(monkeypatch, change)
    assert_the_host_takes_over(caplog, "disagree")


def test_triton_that_fails_after_its_trial(monkeypatch, caplog):
    """Each width is compiled on first use, so a later launch may be the first to fail."""
    stand_in(monkeypatch, lambda *answer: answer)
    assert kept_by(halving_batched) == kept_by(halving)
    assert halving_details(CPU)["halving"] == "triton"
    stand_in(monkeypatch, raising(OSError("No space left on device")))
    assert_the_host_takes_over(caplog, "No space left")


def test_a_full_card_is_not_held_against_triton(monkeypatch, caplog):
    stand_in(monkeypatch, raising(torch.OutOfMemoryError()))
    with pytest.raises(torch.OutOfMemoryError):
        kept_by(halving_batched)
    stand_in(monkeypatch, lambda *answer: answer)
    kept_by(halving_batched)
    assert (halving_details(CPU)["halving"], caplog.messages) == ("triton", [])


@NO_GPU
@NO_TRITON
def test_triton_runs_on_a_real_card_and_only_when_rows_are_halved():
    x, y = np.random.default_rng(0).normal(size=(2, 20_000, 5))
    assert "halving" not in CTT().test(x[:500], y[:500]).details
    assert halving_batched._triton_failures == {}
    details = CTT().test(x, y).details
    assert details.get("triton_fallback") is None
    assert (details["halving"], details["halving_device"]) == ("triton", details["device"])


@NO_GPU
def test_a_real_card_works_without_triton(monkeypatch):
    monkeypatch.setitem(sys.modules, KERNEL_MODULE, None)
    x, y = np.random.default_rng(0).normal(size=(2, 20_000, 5))
    evidence = CTT().test(x, y + 0.05)
    assert evidence.pvalue == 0.001
    assert evidence.details["device"].startswith("cuda")
    assert (evidence.details["halving"], evidence.details["halving_device"]) == ("numba", "cpu")
