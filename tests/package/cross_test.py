"""Builds for other systems."""

import os
import pathlib
import re
import subprocess

import pytest

ARM_PACKAGES = """pocl-opencl-icd ocl-icd-libopencl1 opencl-c-headers libnanopb-dev libxxhash-dev libcjson-dev
    libstb-dev libzip-dev libclblast-dev libcmocka-dev"""
WITHOUT_A_DEVICE = (
    "base/arena base/values ir/expr ir/prim model/builder model/reader model/tensor runtime/probe"
)
ARM = pathlib.Path(os.environ["FUSECL_BUILD"], "arm64")

full = pytest.mark.skipif("FUSECL_TEST_FULL" not in os.environ, reason="it takes minutes")


def run(*argv, **options):
    done = subprocess.run([str(word) for word in argv], capture_output=True, text=True, **options)
    assert done.returncode == 0, (done.stdout + done.stderr)[-5000:]
    return done.stdout


def test_the_android_preset_links_for_16_kb_pages(tmp_path, monkeypatch):
    """The NDK is not to be had from Debian or PyPI, so this machine's compiler stands in for it."""
    toolchain = tmp_path / "build/cmake/android.toolchain.cmake"
    toolchain.parent.mkdir(parents=True)
    toolchain.write_text("set(ANDROID TRUE)")
    monkeypatch.setenv("ANDROID_NDK_HOME", str(tmp_path))
    run("cmake", "--preset", "android", "-B", tmp_path / "out")
    commands = run("ninja", "-C", tmp_path / "out", "-t", "commands")
    for library in "fusecl", "fusecl-clblast", "fusecl-jni":
        assert re.search(rf"max-page-size=16384.* -o lib{library}\.so", commands)


def unpack_arm_packages(root):
    """apt keeps all its state in the folder, so the system does not change."""
    for folder in "lists/partial", "archives/partial":
        (ARM / folder).mkdir(parents=True, exist_ok=True)
    (ARM / "status").touch()
    settings = [
        "APT::Architecture=arm64",
        "APT::Architectures=arm64",
        "Debug::NoLocking=1",
        f"Dir::Cache={ARM}",
    ]
    settings += [f"Dir::State::Lists={ARM}/lists", f"Dir::State::status={ARM}/status"]
    apt = ["apt-get", "-qq", *(f"-o{setting}" for setting in settings)]
    run(*apt, "update")
    run(*apt, "install", "--download-only", "--no-install-recommends", *ARM_PACKAGES.split())
    for package in (ARM / "archives").glob("*.deb"):
        if not package.name.startswith("binutils"):  # qemu can start only this machine's programs
            run("dpkg", "--extract", package, root)
    for link in root.rglob("*"):
        if link.is_symlink() and link.readlink().is_absolute() and root not in link.readlink().parents:
            target = root / link.readlink().relative_to("/")
            link.unlink()
            link.symlink_to(target)
    # PoCL links each kernel, with the paths that it sees under qemu.
    linker, gcc = root / "usr/bin/ld", next(root.glob("usr/lib/gcc/*/*"))
    linker.write_text(f'#!/bin/sh\nexec aarch64-linux-gnu-ld --sysroot={root} -L{gcc} "$@"\n')
    linker.chmod(0o755)


@pytest.fixture(scope="module")
def arm():
    root, build = ARM / "root", ARM / "build"
    unpack_arm_packages(root)
    flags = ["-DFUSECL_FETCH_DEPENDENCIES=OFF", "-DFUSECL_BUILD_CLI=ON", "-DFUSECL_BUILD_TESTS=ON"]
    flags += [f"-DCLBLAST_LIBRARY={root}/usr/lib/aarch64-linux-gnu/libclblast.a"]
    environment = os.environ | {"FUSECL_SYSROOT": str(root)}
    run("cmake", "--preset", "aarch64", "-B", build, *flags, env=environment)
    targets = [name.replace("/", "_") + "_test" for name in WITHOUT_A_DEVICE.split()]
    run("ninja", "-C", build, "all", *targets, env=environment)
    return root, build


@full
def test_what_needs_no_device_passes_on_arm(arm):
    names = WITHOUT_A_DEVICE.split()
    sampled = {name: value for name, value in os.environ.items() if name != "FUSECL_TEST_FULL"}
    assert f"0 tests failed out of {len(names)}" in run(
        "ctest", "--test-dir", arm[1], "--output-on-failure", "-R", "|".join(names), env=sampled
    )


@full
def test_clblast_needs_no_loader_on_arm(arm):
    library = arm[1] / "libfusecl-clblast.so"
    assert not re.search("NEEDED.*lib(OpenCL|clblast)", run("readelf", "--dynamic", library))
    symbols = run("readelf", "--dyn-syms", "--wide", library)
    assert "fusecl_clblast_backend" in symbols and not re.search(r" (cl|CLBlast)[A-Z]", symbols)


@full
def test_a_model_runs_on_arm(arm, tmp_path):
    root, build = arm
    environment = {"PATH": f"{root}/usr/bin:{os.environ['PATH']}", "POCL_CACHE_DIR": str(tmp_path)}
    fusecl = ["qemu-aarch64", "-L", root, "-cpu", "cortex-a72"]
    fusecl += ["-E", f"LD_LIBRARY_PATH={root}/usr/lib/aarch64-linux-gnu", build / "fusecl"]
    arguments = ["examples/digits.onnx", "-i", "examples/digit.npy", "--no-cache"]
    assert run(*fusecl, "run", *arguments, env=os.environ | environment).split()[-1] == "7"
    report = run(*fusecl, "verify", *arguments, env=os.environ | environment)
    assert "aarch64" in report and "difference none" in report
    code = run("aarch64-linux-gnu-objdump", "-d", *tmp_path.rglob("*.so"))
    assert "fmla" in code and not re.search("_cl_(mad|fma)", code)
