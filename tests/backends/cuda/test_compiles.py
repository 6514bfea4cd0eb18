"""Every kind of kernel compiles with NVRTC for every generation of card."""

import re

import pytest

import gputex
from gputex.backends.cuda.compiling import compile_work, shared_limit
from gputex.core.counting import Counting
from gputex.engine.kernel_check import compile_kernels, work_of

nvrtc = pytest.importorskip("cuda.bindings.nvrtc")

ARCHITECTURES = ["sm_75", "sm_80", "sm_90", "sm_100", "sm_120"]
OLD_ARCHITECTURES = [f"sm_{number}" for number in (61, 70) if number in nvrtc.nvrtcGetSupportedArchs()[1]]
# With the defaults, these take each counter through private and shared counts of each width.
VARIANTS = [
    (["glcm_all", "glrlm_all"], 63, 256),
    (["glcm_all", "glrlm_all"], (5, 5, 5), 32),
    ([gputex.GLCM(aggregate="merge"), gputex.GLRLM(aggregate="none")], (5, 9), 8),
    ("glcm", 11, 256),
    (["glszm", "ngtdm", "ngldm", "stats_kurtosis"], (7, 7, 7), 256),
    (["glcm_contrast", gputex.MRL(wavelet=[[0.1, 0.4, 0.4, 0.1], [0.1, -0.4, 0.4, -0.1]])], 31, 256),
]


@pytest.mark.parametrize("architecture", ARCHITECTURES)
def test_default_kernels_stay_in_registers(architecture):
    for report in compile_kernels(architecture):
        assert report.spill_bytes == 0, report
        if re.fullmatch(r"\w+: \w+ \w+|weigh, for integers", report.name):  # for uint8
            assert report.float64 == 0, report
        if report.name == "lbp: write out, for floats":
            assert report.float64 > 50, report
        if report.name == "glcm: slide pairs":
            assert report.warps >= (4 if architecture in ("sm_75", "sm_80") else 8), report
        assert report.stack_bytes == 0 or "mcc" in report.name, report  # its tridiagonal matrix
        assert report.shared_bytes <= shared_limit(architecture), report


@pytest.mark.parametrize("architecture", ARCHITECTURES)
def test_other_settings_compile_and_fit(architecture):
    work = [(str(case), item) for case in VARIANTS for item in work_of(*case) if isinstance(item, Counting)]
    for report in compile_work(work, architecture):
        assert 0 < report.registers <= 255, report
        assert report.shared_bytes <= shared_limit(architecture), report


def test_many_levels_and_the_cluster_moments_suit_a_desktop_card():
    work = [("glcm", work_of(["glcm", "glcm_cluster_shade", "glcm_cluster_prominence"], levels=256)[-1])]
    report = next(compile_work(work, "sm_89"))
    assert (report.float64, report.spill_bytes) == (0, 0)
    assert report.warps >= 8


@pytest.mark.parametrize("architecture", OLD_ARCHITECTURES)
def test_cuda_12_compiles_for_older_cards(architecture):
    assert max(report.shared_bytes for report in compile_kernels(architecture)) <= shared_limit(architecture)


def test_an_unknown_architecture_lists_the_known_ones():
    with pytest.raises(ValueError, match="sm_90"):
        list(compile_kernels("hopper"))
