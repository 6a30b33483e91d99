"""What `cmake --install` gives an application."""

import os
import pathlib
import re
import subprocess

import pytest

HEADERS = sorted(path.name for path in pathlib.Path("include/fusecl").glob("*.h"))


def run(*argv, status=0, **options):
    """Returns standard output, or standard error where a failure is expected."""
    done = subprocess.run([str(word) for word in argv], capture_output=True, text=True, **options)
    assert done.returncode == status, done.stdout + done.stderr
    return done.stderr if status else done.stdout


@pytest.fixture(scope="module")
def prefix(tmp_path_factory):
    folder = tmp_path_factory.mktemp("prefix")
    run("cmake", "--install", os.environ["FUSECL_BUILD"], "--prefix", folder)
    return folder


@pytest.fixture(scope="module")
def libdir(prefix):
    return next(prefix.rglob("libfusecl.a")).parent


def pkg_config(libdir, *flags, package="fusecl"):
    return run("pkg-config", *flags, package, env={**os.environ, "PKG_CONFIG_PATH": f"{libdir}/pkgconfig"})


def assert_classifies(program):
    assert run(program, input=pathlib.Path("examples/digit.txt").read_text()).startswith("This is a 7,")


def test_the_example_builds_with_cmake(prefix, tmp_path):
    run("cmake", "-G", "Ninja", "-S", "examples", "-B", tmp_path, f"-DCMAKE_PREFIX_PATH={prefix}")
    run("cmake", "--build", tmp_path)
    assert_classifies(tmp_path / "classify")


def test_the_example_links_statically_with_pkg_config(libdir, tmp_path):
    flags = pkg_config(libdir, "--cflags", "--libs", "--static").replace("-lfusecl", "-l:libfusecl.a")
    run("cc", "examples/classify.c", "-o", tmp_path / "classify", *flags.split())
    assert "libfusecl" not in run("readelf", "--dynamic", tmp_path / "classify")
    assert_classifies(tmp_path / "classify")


def test_a_build_without_clblast_generates_its_products(tmp_path):
    flags = ["-DFUSECL_BUILD_CLBLAST=OFF", "-DCMAKE_BUILD_TYPE=None"]
    run("cmake", "-G", "Ninja", "-S", ".", "-B", tmp_path, *flags)
    run("cmake", "--build", tmp_path, "--target", "fusecl_cli")
    plan = [tmp_path / "fusecl", "plan", "examples/digits.onnx", "--schedule", "mali", "--matmul"]
    assert "library" not in run(*plan, "auto")
    assert "libclblast-dev" in run(*plan, "clblast", status=1)


def test_the_companion_library_links_with_pkg_config(libdir, tmp_path):
    if not (libdir / "libfusecl-clblast.so").exists():
        pytest.skip("built without CLBlast")
    source = (
        "#include <fusecl/clblast.h>\nint main(void) { return !fusecl_clblast_backend(FUSECL_CLBLAST_AUTO); }"
    )
    flags = pkg_config(libdir, "--cflags", "--libs", package="fusecl-clblast").split()
    run("cc", "-xc", "-", "-o", tmp_path / "app", f"-Wl,-rpath,{libdir}", *flags, input=source)
    run(tmp_path / "app")


def test_the_command_finds_its_library(prefix, libdir):
    assert run(prefix / "bin/fusecl", "--version") == "fusecl " + pkg_config(libdir, "--modversion")


def test_nothing_is_loaded_from_the_working_directory(prefix, tmp_path):
    (tmp_path / "libm.so.6").write_text("not a library")
    build = pathlib.Path(os.environ["FUSECL_BUILD"]).resolve()
    for command in build / "fusecl", prefix / "bin/fusecl":
        assert run(command, "--version", cwd=tmp_path).startswith("fusecl ")
    for library in [*build.glob("*.so"), *prefix.rglob("*.so")]:
        for path in re.findall(r"R(?:UN)?PATH.*\[(.*)\]", run("readelf", "--dynamic", library)):
            assert all(entry.startswith(("/", "$ORIGIN")) for entry in path.split(":")), library


@pytest.mark.parametrize("library, table", [("libfusecl.so", "--dynamic"), ("libfusecl.a", "--extern-only")])
def test_the_symbols_are_those_of_the_headers(prefix, libdir, library, table):
    # clblast.h is the header of a companion library.
    text = "".join((prefix / "include/fusecl" / name).read_text() for name in HEADERS if name != "clblast.h")
    declared = set(re.findall(r"^FUSECL_API[^(]*?(\w+)\(", text, re.MULTILINE))
    symbols = re.findall(
        r"^\w+ \w (\S+)$", run("nm", table, "--defined-only", libdir / library), re.MULTILINE
    )
    assert "fusecl_session_run" in declared
    assert set(symbols) == declared


def test_the_library_is_versioned_and_needs_only_the_c_library(libdir):
    dynamic = run("readelf", "--dynamic", libdir / "libfusecl.so")
    assert re.search(r"SONAME.*\[libfusecl\.so\.\d+\]", dynamic)
    for needed in re.findall(r"NEEDED.*\[(.*)\]", dynamic):
        assert re.match(r"(libc|libm|libdl|libpthread|ld-linux.*)\.so", needed)


def test_the_library_is_small(libdir, tmp_path):
    run("strip", "-o", tmp_path / "stripped.so", libdir / "libfusecl.so")
    assert (tmp_path / "stripped.so").stat().st_size <= 750_000


def test_the_library_has_no_state_or_habits_of_its_own(libdir):
    """It reads one variable, PoCL's, prints nothing, and has nothing to run when it is loaded or at exit."""
    sources = "".join(
        path.read_text()
        for path in pathlib.Path("src").rglob("*.c")
        if not {"cli", "provider"} & set(path.parts)
    )
    assert re.findall(r"getenv\((.*?)\)", sources) == ['"POCL_KERNEL_CACHE"']
    imported = set(re.findall(r"U (\w+)", run("nm", "--undefined-only", libdir / "libfusecl.a")))
    assert "dlopen" in imported
    banned = "setlocale|tmpfile.*|(__cxa_)?atexit|_?exit|abort|pthread_create"
    banned += "|std(out|err)|puts|v?f?printf"
    assert not [name for name in imported if re.fullmatch(banned, name)]
    sections = re.findall(r"^(\.\S+) +(\d+)", run("size", "-A", libdir / "libfusecl.a"), re.MULTILINE)
    changing = r"\.(init_array|fini_array|t?bss|t?data(?!\.rel\.ro))"
    state = [name for name, size in sections if int(size) and re.match(changing, name)]
    assert state == [".bss.driver_process"]  # by which it notices a fork


@pytest.mark.parametrize("header", HEADERS)
@pytest.mark.parametrize("compiler", ["cc -xc -std=c11", "c++ -xc++ -std=c++11"])
def test_each_header_compiles_alone(prefix, header, compiler):
    flags = ["-Wall", "-Wextra", "-pedantic", "-Werror", "-fsyntax-only", f"-I{prefix}/include"]
    run(*compiler.split(), *flags, "-", input=f"#include <fusecl/{header}>\n")
