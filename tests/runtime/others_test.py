"""The suites again on Intel's CPU runtime and on Rusticl."""

import pathlib

import pytest
from support import runner
from support.layer import SUITES, layer, run

if not runner.FULL:
    pytest.skip("they are large downloads", allow_module_level=True)

pytestmark = pytest.mark.usefixtures(layer.__name__)


@pytest.mark.parametrize("suite", SUITES)
@pytest.mark.parametrize("runtime", ["intel", "rusticl"])
def test_other_runtimes_agree(runtime, suite, monkeypatch):
    monkeypatch.setenv("FUSECL_SEEDS", "1-100")
    if suite == "arithmetic":
        monkeypatch.delenv("FUSECL_TEST_FULL")  # Rusticl takes many minutes over the costly functions
    if runtime == "intel":
        run(SUITES[suite], OCL_ICD_VENDORS=str(pathlib.Path("build/intel/lib/libintelocl.so").resolve()))
    else:
        run(
            SUITES[suite],
            OCL_ICD_VENDORS="libRusticlOpenCL.so.1",
            RUSTICL_ENABLE="llvmpipe",
            LP_CL="1",
            FUSECL_SPARE_LIBRARY="1",
            LAYER_ITEMS="32",  # all that it allows a kernel, and a lab cannot fall back as a session does
            LAYER_DEVICE="llvmpipe",
        )
