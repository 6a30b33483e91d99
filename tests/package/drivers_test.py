"""Each way of finding a driver, with stand-ins under the names that phones use."""

import os
import pathlib
import re
import subprocess

import pytest

BUILD = pathlib.Path(os.environ["FUSECL_BUILD"])
PIXEL = BUILD / "tests/libstand_in.so"
LOADER = re.findall(r"OPENCL_LOADER:FILEPATH=(.*)", (BUILD / "CMakeCache.txt").read_text())[0]
# Makes the folder in ROOT stand for the root of a phone, and lists there the libraries that are tried.
REDIRECT = r"""
#define _GNU_SOURCE
#include <dlfcn.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
void *dlopen(const char *name, int flags) {
    char path[4096];
    snprintf(path, sizeof path, "%s/tried", getenv("ROOT"));
    FILE *tried = fopen(path, "a");
    fprintf(tried, "%s\n", name);
    fclose(tried);
    if (name && !strncmp(name, "/system/", 8))
        snprintf(path, sizeof path, "%s%s", getenv("ROOT"), name), name = path;
    return ((void *(*)(const char *, int))dlsym(RTLD_NEXT, "dlopen"))(name, flags);
}
"""


def build_library(path, source):
    path.unlink(missing_ok=True)
    subprocess.run(["cc", "-shared", "-fPIC", "-xc", "-", "-o", path], input=source, text=True, check=True)


@pytest.fixture
def phone(tmp_path):
    """It has no loader: these files hide the system's, and cannot be opened."""
    for name in "libOpenCL.so.1", "libOpenCL.so":
        (tmp_path / name).write_text("not a library")
    build_library(tmp_path / "redirect.so", REDIRECT)
    return tmp_path


def classify(phone):
    environment = {
        "LD_LIBRARY_PATH": str(phone),
        "LD_PRELOAD": str(phone / "redirect.so"),
        "ROOT": str(phone),
    }
    digit = pathlib.Path("examples/digit.txt").read_text()
    done = subprocess.run(
        [BUILD / "examples/classify"],
        env=os.environ | environment,
        input=digit,
        capture_output=True,
        text=True,
    )
    return done.stdout + done.stderr


@pytest.mark.parametrize(
    ("name", "library"),
    [(name, PIXEL) for name in ("libOpenCL-pixel.so", "libOpenCL-car.so")]
    + [(name, LOADER) for name in ("libOpenCL.so", "libGLES_mali.so", "libmali.so", "libPVROCL.so")]
    + [(f"system/vendor/lib64/{name}", LOADER) for name in ("libOpenCL.so", "egl/libGLES_mali.so")],
)
def test_a_vendors_library_is_found(phone, name, library):
    (phone / name).parent.mkdir(parents=True, exist_ok=True)
    (phone / name).unlink(missing_ok=True)
    (phone / name).symlink_to(library)
    assert classify(phone).startswith("This is a 7,")


def test_without_a_driver_the_message_names_the_manifests_entry(phone):
    assert '<uses-native-library android:name="libOpenCL.so"' in classify(phone)


def test_the_manifest_and_the_message_list_every_library_that_is_tried(phone):
    message = classify(phone)
    tried = {os.path.basename(path) for path in (phone / "tried").read_text().split()}
    manual = pathlib.Path("docs/android.md").read_text()
    listed = re.findall(r'<uses-native-library android:name="(.*)" android:required="false"/>', manual)
    assert set(listed) == tried
    assert set(re.findall(r"lib[\w-]+\.so(?:\.\d)?", message.split("On Android")[1])) == tried


def test_a_driver_that_cannot_write_its_cache_is_not_taken_for_a_missing_one(tmp_path):
    """Nothing can be made under a file, even by root."""
    (tmp_path / "file").touch()
    environment = os.environ | {"XDG_CACHE_HOME": str(tmp_path / "file"), "OCL_ICD_VENDORS": "pocl.icd"}
    environment.pop("POCL_CACHE_DIR", None)
    done = subprocess.run([os.environ["FUSECL"], "devices"], env=environment, capture_output=True, text=True)
    assert done.returncode and "install" not in done.stderr
    assert "'Portable Computing Language' was found, but offered no device" in done.stderr
    assert "XDG_CACHE_HOME" in done.stderr


def test_a_library_that_is_of_no_use_is_named_and_passed_over(phone):
    build_library(phone / "libOpenCL.so", "int clGetPlatformIDs(void) { return -1001; }")
    assert "libOpenCL.so has no clGetPlatformInfo" in classify(phone)
    # As a loader that an application has bundled.
    build_library(
        phone / "libOpenCL.so",
        "static int fail(void) { return -1001; } void *loadOpenCLPointer(void) { return fail; }",
    )
    assert "libOpenCL.so finds no platform" in classify(phone)
    (phone / "libmali.so").symlink_to(LOADER)
    assert classify(phone).startswith("This is a 7,")
