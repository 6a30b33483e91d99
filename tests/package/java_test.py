"""The Java API, on the desktop's virtual machine."""

import os
import pathlib
import subprocess
import zipfile

import onnx
from onnx import TensorProto, helper
from support.command import save_model


def test_the_java_api(tmp_path):
    sources = sorted(pathlib.Path("src/bindings/java/fusecl").glob("*.java"))
    javac = ["javac", "-Xlint:all,-options,-try", "-Werror", "-d", tmp_path, "-cp", tmp_path]
    subprocess.run([*javac, "--release", "8", *sources], check=True)  # what Android takes
    subprocess.run([*javac, "tests/package/JavaTest.java"], check=True)

    x, y = (helper.make_tensor_value_info(name, TensorProto.INT32, ["n"]) for name in ("\U0001f600", "y"))
    graph = helper.make_graph([helper.make_node("Identity", [x.name], ["y"])], "echo", [x], [y])
    onnx.save(helper.make_model(graph, opset_imports=[helper.make_opsetid("", 21)]), tmp_path / "echo.onnx")
    save_model(tmp_path / "noise.onnx", "() => (float[2] y) { y = RandomUniform<shape=[2]>() }")
    with zipfile.ZipFile(tmp_path / "app.apk", "w") as apk:
        apk.write("examples/digits.onnx", "assets/digits.onnx")
    offset = (tmp_path / "app.apk").read_bytes().index(pathlib.Path("examples/digits.onnx").read_bytes())

    with open(tmp_path / "app.apk") as file:
        java = [
            "java",
            "-Xcheck:jni",
            f"-Djava.library.path={os.environ['FUSECL_BUILD']}",
            "-cp",
            tmp_path,
            "JavaTest",
        ]
        arguments = [tmp_path / "cache", str(file.fileno()), str(offset)]
        arguments += [tmp_path / "echo.onnx", tmp_path / "noise.onnx"]
        done = subprocess.run([*java, *arguments], pass_fds=[file.fileno()], capture_output=True, text=True)
    assert done.returncode == 0 and "WARNING in native" not in done.stdout, done.stdout + done.stderr
    assert list((tmp_path / "cache").iterdir())
