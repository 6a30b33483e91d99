"""The binary interface only grows. abi.txt lists it, with the offsets of a 64-bit machine."""

import os
import pathlib
import re
import subprocess

import pytest

LIST = pathlib.Path(__file__).with_name("abi.txt")
HEADERS = sorted(pathlib.Path("include/fusecl").glob("*.h"))
TEXT = re.sub(r"/\*.*?\*/", "", "".join(path.read_text() for path in HEADERS), flags=re.DOTALL)
INCLUDES = "".join(f"#include <fusecl/{path.name}>\n" for path in HEADERS)


def run_program(source, folder, compiler="cc -xc"):
    libraries = [f"-L{os.environ['FUSECL_BUILD']}", f"-Wl,-rpath,{os.environ['FUSECL_BUILD']}", "-lfusecl"]
    command = [*compiler.split(), "-Wall", "-Werror", "-Iinclude", "-", "-o", folder / "program", *libraries]
    subprocess.run(command, input=f"{INCLUDES}#include <stdio.h>\n{source}", text=True, check=True)
    return subprocess.check_output([folder / "program"], text=True)


def field_names(body):
    for member in body.split(";"):
        function = re.search(r"\(\*(\w+)\)", member)
        yield from function.groups() if function else re.findall(r"(\w+)(?:\[\w+\])?\s*(?:,|$)", member)


@pytest.fixture(scope="module")
def present(tmp_path_factory):
    lines = []
    for name, body in re.findall(r"struct (fusecl_\w+) \{(.*?)\}", TEXT, re.DOTALL):
        lines.append(f'printf("struct {name} %zu\\n", sizeof({name}));')
        for field in field_names(body):
            place = f"offsetof({name}, {field}), sizeof((({name} *)0)->{field})"
            lines.append(f'printf("field {name}.{field} %zu %zu\\n", {place});')
    for name in re.findall(
        r"\b(FUSECL_\w+)(?: = \d+)?\s*[,}]", "}".join(re.findall(r"enum[^{]*\{[^}]*", TEXT)) + "}"
    ):
        lines.append(f'printf("constant {name} %d\\n", {name});')
    listed = run_program(
        "int main(void) {" + "\n".join(lines) + "}", tmp_path_factory.mktemp("abi")
    ).splitlines()
    return listed + [
        f"function {name}" for name in re.findall(r"^FUSECL_API[^(]*?(\w+)\(", TEXT, re.MULTILINE)
    ]


def sizes(lines):
    return {line.split()[1]: int(line.split()[2]) for line in lines if line.startswith("struct")}


def test_nothing_that_is_listed_has_gone_or_moved(present):
    assert not [
        line for line in LIST.read_text().splitlines() if line not in present and "struct " not in line
    ]


def test_a_new_field_lies_past_the_old_padding(present):
    stored = LIST.read_text().splitlines()
    for _, name, offset, _ in (
        line.split() for line in present if line.startswith("field") and line not in stored
    ):
        assert int(offset) >= sizes(stored).get(name.split(".")[0], 0), name


@pytest.mark.parametrize(
    ("inner", "outer"),
    [
        ("fusecl_pattern", "fusecl_backend"),
        ("fusecl_operator", "fusecl_backend"),
        ("fusecl_opencl", "fusecl_device_options"),
    ],
)
def test_a_struct_without_a_size_grows_with_the_one_that_points_to_it(present, inner, outer):
    old, new = sizes(LIST.read_text().splitlines()), sizes(present)
    assert new[inner] == old[inner] or new[outer] > old[outer]


def test_the_list_is_whole(present):
    """Once the other tests pass, FUSECL_WRITE_DOCS=1 brings it up to date."""
    if "FUSECL_WRITE_DOCS" in os.environ:
        LIST.write_text("\n".join(present) + "\n")
    assert LIST.read_text().splitlines() == present


def test_a_program_in_cxx_has_options_versions_and_names(tmp_path):
    source = """int main() {
        fusecl_model *model;
        if (fusecl_model_load("examples/digits.onnx", FUSECL_OPTIONS(fusecl_model_options, .host = nullptr),
                              &model, nullptr))
            return 1;
        printf("%d.%d.%d ", FUSECL_VERSION_MAJOR, FUSECL_VERSION_MINOR, FUSECL_VERSION_PATCH);
        printf("%s %zu ", fusecl_version(), fusecl_model_find_input(model, "pixels"));
        printf("%zu ", fusecl_model_find_output(model, "digit"));
        printf("%d", fusecl_model_find_input(model, "digit") == SIZE_MAX);
        fusecl_model_release(model);
    }"""
    declared, built, *found = run_program(source, tmp_path, "c++ -xc++ -std=c++20 -Wpedantic").split()
    assert declared == built and found == ["0", "0", "1"]
