"""The build for Windows, under Wine, whose OpenCL.dll passes its calls on to PoCL."""

import os
import pathlib
import subprocess

import numpy as np
import onnx
import pytest
from support import runner
from support.graph import Graph, noise

if not runner.FULL:
    pytest.skip("only in the full run", allow_module_level=True)

BUILD = pathlib.Path("build-windows").absolute()
WINE = os.environ | {"WINEPREFIX": str(BUILD / "wine"), "WINEDEBUG": "-all", "LC_ALL": "C.UTF-8"}
del WINE["FUSECL_TEST_FULL"]
WINE.pop("LOCPATH", None)


def run(*argv, status=0):
    done = subprocess.run([str(word) for word in argv], capture_output=True, text=True, env=WINE)
    assert done.returncode == status, done.stdout[-3000:] + done.stderr[-3000:]
    return done


@pytest.fixture(scope="module", autouse=True)
def built():
    run("./dev", "windows")
    run("ninja", "-C", BUILD, "tests")
    # Else each program starts a server, and its output stays open until that ends.
    (BUILD / "wine").mkdir(exist_ok=True)
    quiet = {"env": WINE, "stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
    subprocess.run(["wineserver", "--persistent"], **quiet)
    subprocess.run(["wine", "wineboot"], check=True, **quiet)
    yield
    run("wineserver", "--kill")


def fusecl(*words, status=0):
    return run("wine", BUILD / "fusecl.exe", *words, status=status)


def on_windows(path):
    return "Z:" + str(path).replace("/", "\\")


def test_the_c_tests_pass():
    assert "100% tests passed" in run("ctest", "--test-dir", BUILD, "--output-on-failure").stdout


def test_the_demo_reads_a_seven():
    assert fusecl("run", "examples/digits.onnx", "-i", "examples/digit.npy").stdout.split()[-1] == "7"


def test_files_have_any_name_and_a_second_run_uses_the_cache(tmp_path):
    g, weights, folder = Graph(), noise(600, 500), tmp_path / "модель 模型"
    folder.mkdir()
    model = g.model(g.MatMul(g.input(noise(1, 600)), weights))
    onnx.save(model, folder / "é.onnx", save_as_external_data=True, location="данные")
    np.save(folder / "x.npy", noise(1, 600))
    (folder / "labels").write_text("\n".join(f"класс {k}" for k in range(500)), "utf-16")
    paths = [on_windows(folder / name) for name in ("é.onnx", "x.npy", "out/ß", "cache", "labels")]
    words = ["run", paths[0], "-i", paths[1], "-o", paths[2], "--cache", paths[3], "--labels", paths[4]]
    stored = set()
    for _ in range(2):
        done = fusecl(*words)
        assert f"класс {np.argmax(noise(1, 600) @ weights)}" in done.stdout and not done.stderr
        np.testing.assert_allclose(np.load(folder / "out/ß/output_0.npy"), noise(1, 600) @ weights, atol=1e-4)
        stored |= {path.stat().st_ino for path in (folder / "cache/plans").iterdir()}
    assert len(stored) == 1


@pytest.mark.parametrize("location", ["..\\secret", "{root}\\secret"])
def test_external_data_stays_in_the_model_s_folder(tmp_path, location):
    g = Graph()
    model = g.model(g.Add(g.input(noise(4)), noise(4)))
    (tmp_path / "secret").write_bytes(bytes(16))
    (tmp_path / "models").mkdir()
    tensor = model.graph.initializer[0]
    onnx.external_data_helper.set_external_data(tensor, location.format(root=on_windows(tmp_path)))
    tensor.ClearField("raw_data")
    (tmp_path / "models/m.onnx").write_bytes(model.SerializeToString())
    assert "model's folder" in fusecl("info", on_windows(tmp_path / "models/m.onnx"), status=1).stderr
