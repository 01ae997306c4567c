"""The folder for a GPU machine, checked on the simulated driver."""

import json
import sys

import numpy as np
from gpu_harness import SIMULATED
from harness import GRAFT, ROOT, run, write_model


def test_the_folder_checks_its_cases(tmp_path):
    for name, expected in ("right", [-1, -2]), ("wrong", [-1, 2]):
        case = tmp_path / "suite" / name
        case.mkdir(parents=True)
        write_model(case, "function f(x: f32[2]) { return neg(x) }")
        description = {"model": "model.graft", "rtol": 0, "atol": 0, "calls": [{}]}
        (case / "case.json").write_text(json.dumps(description))
        np.savez(case / "0.in.npz", np.float32([1, 2]))
        np.savez(case / "0.out.npz", np.float32(expected))
    environment = SIMULATED.environment(GRAFT=GRAFT)
    build = [ROOT / "benchmarks/gpu/build_folder.py", "folder", "--target", SIMULATED.target]
    run(sys.executable, *build, "--no-timing", "--cases", "suite", cwd=tmp_path, env=environment)
    report = run(
        sys.executable, tmp_path / "folder/run_folder.py", status=1, env=environment
    ).stdout
    assert report.count("cases/suite/wrong: leaf 0 of call 0 is wrong") == 2
    assert "with launches: 2 passed, 1 failed" in report
    assert "with graph replay: 2 passed, 1 failed" in report
