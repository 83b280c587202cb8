"""`make gpu-check`, rehearsed, so that no minute on a GPU goes to a typing error."""

import os
import re

import pytest

from tests.support import ROOT, python


def rehearse(*flags, out):
    result = python("-m", "benchmarks.gpu_check", "--rehearse", "--out", out, *flags, cwd=ROOT)
    return result, (out / "table.txt").read_text("utf-8")


@pytest.mark.parametrize(
    ("stage", "expected"),
    [
        (
            1,
            "(?s)pre-norm +│ on.*The part muon.*NCCL with one rank +│ \\d.*Gradient properties on CuPy.* passed",
        ),
        (2, "bfloat16 against float32"),
        (3, r"base-wmt\.png"),
        (4, "(?s)attention_backward_keys.*Muon.*LoRA.*against torch.compile"),
    ],
)
def test_a_stage(stage, expected, data_dir, tmp_path):
    result, table = rehearse("--stages", stage, "--data-dir", os.path.abspath(data_dir), out=tmp_path)
    assert result.status == 0 and re.search(expected, re.sub(r" *│\n│(?: +│){2} ", "", table)), result


def test_it_goes_on_past_an_error_and_past_a_stage_that_overruns(tmp_path):
    result, table = rehearse("--stages", 3, 5, "--data-dir", tmp_path, out=tmp_path)
    assert result.status == 1 and len(re.findall("cannot read.*FAILED", table)) == 2
    report = (tmp_path / "report.txt").read_text("utf-8")
    assert result.out.endswith(report) and re.search(r"(?s)sm_90.*numpy \d.*Stage 5: 1 of 2 .*cannot read", report)
    result, table = rehearse("--stages", 1, 2, "--minutes", 0.001, out=tmp_path)
    assert result.status == 1 and len(re.findall("stopped after.*FAILED", table)) == 2
