"""The Java API, on the desktop's virtual machine."""

import os
import pathlib
import shutil
import subprocess
import zipfile

import onnx
import pytest
from onnx import TensorProto, helper
from support.command import save_model


def write_library(path):
    """Debian's ProGuard refuses the JDK's classes for their version, but can read them."""
    module = pathlib.Path(shutil.which("javac")).resolve().parents[1] / "jmods/java.base.jmod"
    with zipfile.ZipFile(module) as base, zipfile.ZipFile(path, "w") as jar:
        for name in base.namelist():
            if name.startswith("classes/java/") and name.endswith(".class"):
                data = base.read(name)
                jar.writestr(name.removeprefix("classes/"), data[:6] + (55).to_bytes(2, "big") + data[8:])


def shrink(folder):
    """As R8 does in a release build, with nothing kept but by our rules. Returns the class path."""
    with zipfile.ZipFile(folder / "whole.jar", "w") as jar:
        for path in folder.rglob("*.class"):
            jar.write(path, path.relative_to(folder))
    write_library(folder / "library.jar")
    rules = ["-injars", folder / "whole.jar", "-outjars", folder / "shrunk.jar", "-repackageclasses"]
    rules += [
        "-libraryjars",
        folder / "library.jar",
        "-allowaccessmodification",
    ]
    rules += ["-keep class JavaTest { *; }", "-keepattributes SourceFile,LineNumberTable"]
    subprocess.run(["proguard", *rules, "@src/bindings/java/consumer-rules.pro"], check=True)
    assert "fusecl/Tensor.class" not in zipfile.ZipFile(folder / "shrunk.jar").namelist()
    return folder / "shrunk.jar"


@pytest.mark.parametrize("is_shrunk", [False, True])
def test_the_java_api(tmp_path, is_shrunk):
    sources = sorted(pathlib.Path("src/bindings/java/fusecl").glob("*.java"))
    javac = ["javac", "-Xlint:all,-options,-try", "-Werror", "-d", tmp_path, "-cp", tmp_path]
    subprocess.run([*javac, "--release", "8", *sources], check=True)  # what Android takes
    subprocess.run([*javac, "--release", "11", "tests/package/JavaTest.java"], check=True)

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
            shrink(tmp_path) if is_shrunk else tmp_path,
            "JavaTest",
        ]
        arguments = [tmp_path / "cache", str(file.fileno()), str(offset)]
        arguments += [tmp_path / "echo.onnx", tmp_path / "noise.onnx"]
        done = subprocess.run([*java, *arguments], pass_fds=[file.fileno()], capture_output=True, text=True)
    assert done.returncode == 0 and "WARNING in native" not in done.stdout, done.stdout + done.stderr
    assert list((tmp_path / "cache").iterdir())
