"""The whole comparison on CUDA, beside the same on the CPU."""

import polars as pl
import pytest
import torch

import tidegauge
from tests.tables import customers, days, split

pytestmark = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")


@pytest.mark.parametrize(
    "windows",
    [lambda: (customers(30_000, 1), customers(20_000, 2)), lambda: split(days(29, 900, 0), 28)],
    ids=["rows", "periods"],
)
def test_cuda_gives_the_verdict_of_the_cpu_and_models_that_need_no_gpu(windows):
    reference, current = windows()
    current = current.with_columns(pl.col("price") * 1.609)
    cpu, cuda, again = (
        tidegauge.compare(reference, current, device=d) for d in ("cpu", "auto", "cuda")
    )
    assert cuda.detectors["ssl_c2st_m"].details["device"].startswith("cuda")
    assert cuda.detectors["ctt"].details["device"].startswith("cuda")
    assert (cuda.status, cuda.findings) == ("drift", cpu.findings)
    assert {name: d.pvalue for name, d in again.detectors.items()} == {
        name: d.pvalue for name, d in cuda.detectors.items()
    }
    state = cuda._state
    for model in (state.autoencoder, state.evidence["ssl_c2st_m"].classifier):
        assert not any(tensor.is_cuda for tensor in model.state_dict().values())
