"""The fusecl command, used as from a shell."""

import json
import os
import pathlib
import re
import resource
import subprocess
import zipfile

import numpy as np
import onnx
import pytest
from onnx import numpy_helper
from support.command import fusecl, result, save_model

DIGITS, SEVEN = pathlib.Path("examples/digits.onnx").resolve(), pathlib.Path("examples/digit.npy").resolve()
A = np.arange(6, dtype=np.float32).reshape(2, 3)
B = A * A + 1


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    np.save("a.npy", A)
    np.save("b.npy", B)
    save_model("sub.onnx", "(float[n,3] a, float[n,3] b) => (float[n,3] y) { d = Sub(a, b) y = Abs(d) }")
    save_model("minus.onnx", "(float[n,3] a, float[n,3] b) => (float[n,3] y) { y = Sub(a, b) }")


def test_the_digit_is_classified():
    pathlib.Path("digits.onnx").symlink_to(DIGITS)
    assert fusecl("run digits.onnx -i /dev/stdin", input=SEVEN.read_bytes()).split() == [
        "digit:",
        "int64[1]",
        "7",
    ]


def test_the_summary_sets_nan_aside():
    np.save("b.npy", np.float32([[0, np.nan, 0], [0, -4, 0]]))
    summary = fusecl("run minus.onnx -i a.npy -i b.npy")
    assert "min 0, mean 3.6, max 8 at element 4" in summary
    assert "1 NaN" in summary


@pytest.mark.parametrize("inputs", ["-i a.npy -i b.npy", "-i b=b.npy -i a=a.npy", "-i b.npy -i a=a.npy"])
def test_inputs_go_by_name_or_in_order(inputs):
    np.testing.assert_array_equal(result(f"minus.onnx {inputs}"), A - B, strict=True)


@pytest.mark.parametrize("version", [(1, 0), (2, 0), (3, 0)])
@pytest.mark.parametrize("dtype, order", [("<f4", "F"), (">f4", "C"), (">f4", "F")])
def test_every_npy_layout_gives_the_same_result(version, dtype, order):
    save_model("neg.onnx", "(float[2,3,4] x) => (float[2,3,4] y) { y = Neg(x) }")
    x = np.arange(24, dtype=np.float32).reshape(2, 3, 4)
    with open("x.npy", "wb") as file:
        np.lib.format.write_array(file, x.astype(dtype, order=order), version)
    np.testing.assert_array_equal(result("neg.onnx -i x.npy"), -x, strict=True)


@pytest.mark.parametrize(
    "dtype, shape", [("bool", (3,)), ("uint8", ()), ("int64", (2, 0)), ("float16", (1, 2))]
)
def test_tensors_survive_both_formats(dtype, shape):
    x = (np.arange(np.prod(shape)) + 2).reshape(shape).astype(dtype)
    declared = f"{dtype}[{','.join(map(str, shape))}]" if shape else dtype
    save_model("same.onnx", f"({declared} x) => ({declared} y) {{ y = Identity(x) }}")
    np.save("x.npy", x)
    fusecl("run same.onnx -i x.npy -o . --format pb")
    np.testing.assert_array_equal(numpy_helper.to_array(onnx.load_tensor("output_0.pb")), x, strict=True)
    np.testing.assert_array_equal(result("same.onnx -i output_0.pb"), x, strict=True)


@pytest.mark.parametrize("save", [np.savez, np.savez_compressed])
def test_an_archive_gives_inputs_by_name_or_in_order(save, monkeypatch):
    save("named.npz", b=B, a=np.asfortranarray(A))
    save("ordered.npz", A, B)
    save("one.npz", a=A)
    monkeypatch.setattr(zipfile, "ZIP64_LIMIT", 1)  # as for arrays of gigabytes
    save("wide.npz", b=B, a=A)
    lines = "named.npz", "ordered.npz", "wide.npz", "b.npy -i one.npz", "a.npy -i b=named.npz"
    for line in lines:
        np.testing.assert_array_equal(result(f"minus.onnx -i {line}"), A - B, strict=True)
    np.testing.assert_array_equal(result("minus.onnx -i b=one.npz -i b.npy"), B - A, strict=True)


def test_a_wrong_archive_is_named():
    np.savez("x.npz", a=A, b=B)
    whole = pathlib.Path("x.npz").read_bytes()
    pathlib.Path("cut.npz").write_bytes(whole[:-30])
    pathlib.Path("changed.npz").write_bytes(whole.replace(B.tobytes(), A.tobytes()))
    np.savez("extra.npz", a=A, b=B, c=A)
    np.savez("many.npz", A, B, A)
    np.savez("objects.npz", a=A, b=np.array([{}]))
    np.savez("none.npz")
    with zipfile.ZipFile("x.pt", "w") as archive:
        archive.writestr("x/data.pkl", "")
    for line, words in {
        "cut.npz": "cut.npz: the zip archive is truncated",
        "changed.npz": "a member is damaged",
        "extra.npz": "extra.npz: sub.onnx has no input 'c'; it has 'a', 'b'",
        "many.npz": "more arrays",
        "a=many.npz": "none is named 'a'",
        "objects.npz": "objects.npz: array 'b': the NumPy type",
        "none.npz": "no arrays",
        "x.pt": "numpy.savez",
        "x.npz -i a=a.npy": "'a' is given twice",
    }.items():
        assert words in fusecl(f"run sub.onnx -i {line}", 1)


def test_run_reports_the_plan_that_it_ran():
    ran = json.loads(fusecl("run sub.onnx -i a.npy -i b.npy --json"))
    assert ran == json.loads(fusecl("plan sub.onnx --shape a=2x3 --json"))
    assert ran["device"] in fusecl("devices")
    assert [(step["kind"], step["nodes"]) for step in ran["steps"]] == [("kernel", ["Sub_0", "Abs_1"])]


def test_the_table_shows_steps_shapes_and_reasons():
    table = fusecl("plan sub.onnx --shape b=5x3 --no-fuse")
    assert re.search(r"0 +180 B +Sub\n +nodes +Sub_0\n +reads +input float32\[5,3\], input", table)
    assert "writes  float32[5,3], not fused: fusion is turned off" in table
    assert "reads   float32[5,3] from step 0" in table
    assert "2 steps" in table
    assert "kernel void" not in table
    assert "void" in fusecl("plan sub.onnx --source")


def test_each_kernel_shows_its_schedule():
    line = "plan sub.onnx --shape b=5x3 --target mali:g610"
    schedule = "merge(x0 x1) vectorise(x0, 4) order(x0) group(32) bind(x0, 1)"
    assert f"loops   {schedule}\n" in fusecl(line)
    assert json.loads(fusecl(f"{line} --json"))["steps"][0]["schedule"] == schedule


def test_any_pass_can_be_dumped():
    def dump(name):
        line = [os.environ["FUSECL"], "plan", "sub.onnx", "--shape", "b=5x3", "--json", "--dump", name]
        done = subprocess.run(line, capture_output=True, text=True)
        assert done.returncode or json.loads(done.stdout)["steps"]
        return done.stderr

    names = re.search("the passes are all, (.*)", dump("nothing"))[1].split(", ")
    assert dump("all") == "".join(map(dump, names))
    assert list(dict.fromkeys(re.findall("^-- (.*)", dump("all"), re.MULTILINE))) == names
    assert "= map sub %" in dump("lower")
    assert "= store global" in dump("generate")


def test_the_drawing_boxes_each_step():
    fused, unfused = fusecl("plan sub.onnx --dot"), fusecl("plan sub.onnx --dot --no-fuse")
    assert (fused.count("subgraph cluster"), unfused.count("subgraph cluster")) == (1, 2)
    assert fused.count("->") == unfused.count("->") == 1


def test_the_drawing_follows_data_past_an_operator_that_costs_nothing():
    save_model("flat.onnx", "(float[2,3] x) => (float[2,3] y) { a = Abs(x) b = Identity(a) y = Neg(b) }")
    assert "s0_n0 -> s1_n2" in fusecl("plan flat.onnx --dot --no-fuse")


def test_names_stay_text():
    model = onnx.load("sub.onnx")
    model.graph.node[0].name = 'é"];\\N&lt;\x1b\nXX'
    pathlib.Path("odd.onnx").write_bytes(model.SerializeToString().replace(b"XX", b"\xc0\xff"))
    assert json.loads(fusecl("plan odd.onnx --json"))["steps"][0]["nodes"][0] == 'é"];\\N&lt;\x1b\n??'
    assert 'é\\"];\\\\N&amp;lt;????"' in fusecl("plan odd.onnx --dot")
    assert "\x1b" not in fusecl("plan odd.onnx")


def test_bench_reports_its_times():
    report = json.loads(fusecl("bench sub.onnx --runs 3 --json"))
    assert report["runs"] == 3
    assert 0 < report["min_ms"] <= report["median_ms"] <= report["max_ms"]
    assert report["first_result_ms"] > 0


def test_a_profile_has_each_step_with_its_work():
    save_model(
        "two.onnx", "(float[8,16] a, float[16,32] b) => (float[8,32] y) { p = MatMul(a, b) y = Softmax(p) }"
    )
    report = json.loads(fusecl("bench two.onnx --runs 3 --profile --json --matmul generated --no-fuse"))
    assert [step["ops"] for step in report["steps"]] == [["MatMul"], ["Softmax"]]
    product = report["steps"][0]
    assert product["flops"] == 2 * 8 * 16 * 32
    assert product["gflop_per_s"] == pytest.approx(product["flops"] / product["median_ms"] / 1e6)
    assert product["gb_per_s"] == pytest.approx(product["bytes_moved"] / product["median_ms"] / 1e6)
    assert min(report["ceilings"].values()) > 0
    assert re.search(
        r"\n +1 .*%  Softmax -> float32\[8,32\]\n", fusecl("bench two.onnx --runs 1 --profile --no-fuse")
    )


def test_a_trace_has_the_steps_in_order_and_keeps_names_as_text():
    model = onnx.load(DIGITS)
    name = 'a"}],\\\n'
    for node in model.graph.node:
        node.name = name
    onnx.save(model, "named.onnx")
    fusecl("bench named.onnx --runs 1 --trace trace.json")
    events = json.loads(pathlib.Path("trace.json").read_text())["traceEvents"]
    steps = json.loads(fusecl("plan named.onnx --json"))["steps"]
    assert [event["args"]["nodes"] for event in events] == [step["nodes"] for step in steps]
    assert events[0]["name"] == name and {event["ph"] for event in events} == {"X"}
    assert all(a["ts"] + a["dur"] <= b["ts"] + 1e-6 for a, b in zip(events, events[1:], strict=False))
    assert "no/such/folder: cannot create" in fusecl("bench sub.onnx --trace no/such/folder", 1)


@pytest.mark.parametrize(
    "options, kind",
    [
        ("--schedule cpu", "kernel"),
        ("--schedule cpu --matmul clblast", "library"),
        ("--schedule mali", "library"),
        ("--schedule mali --matmul generated", "kernel"),
    ],
)
def test_matmul_chooses_who_runs_a_product(options, kind):
    if not any(pathlib.Path(os.environ["FUSECL_BUILD"]).glob("libfusecl-clblast.*")):
        pytest.skip("built without CLBlast")
    save_model("square.onnx", "(float[256,256] x) => (float[256,256] y) { y = MatMul(x, x) }")
    assert json.loads(fusecl(f"plan square.onnx --json {options}"))["steps"][-1]["kind"] == kind


@pytest.mark.parametrize("line", ["devices", "run sub.onnx -i a.npy -i b.npy"])
def test_without_a_driver_the_message_says_what_to_install(line, monkeypatch):
    os.mkdir("no_vendors")
    monkeypatch.setenv("OCL_ICD_VENDORS", os.path.abspath("no_vendors"))
    monkeypatch.delenv("OCL_ICD_FILENAMES", raising=False)
    assert "apt install" in fusecl(line, 1)


def test_the_cache_is_where_it_is_asked_to_be(monkeypatch):
    def folders_after(options=""):
        fusecl(f"run sub.onnx -i a.npy -i b.npy {options}", cache=True)
        return sorted({str(path.parent) for path in pathlib.Path().rglob("fusecl-*")})

    monkeypatch.setenv("HOME", os.path.abspath("home"))
    monkeypatch.setenv("XDG_CACHE_HOME", os.path.abspath("xdg"))
    assert folders_after("--no-cache") == []
    assert folders_after("--cache a/b") == ["a/b"]
    assert folders_after() == ["a/b", "xdg/fusecl"]
    monkeypatch.delenv("XDG_CACHE_HOME")
    assert folders_after() == ["a/b", "home/.cache/fusecl", "xdg/fusecl"]


def test_processes_share_a_cache():
    command = [os.environ["FUSECL"], *"run sub.onnx -i a.npy -i b.npy --cache shared -o".split()]
    for _ in range(2):
        processes = [subprocess.Popen([*command, f"out{i}"]) for i in range(4)]
        assert [process.wait() for process in processes] == [0] * 4
        assert len(os.listdir("shared")) == 2  # the program and the catalogue
        for i in range(4):
            np.testing.assert_array_equal(np.load(f"out{i}/output_0.npy"), abs(A - B))


def test_bad_models_are_named():
    pathlib.Path("cut.onnx").write_bytes(DIGITS.read_bytes()[:5000])
    assert "cut.onnx: the model is truncated" in fusecl("plan cut.onnx", 1)
    assert "a.npy: this is not an ONNX model" in fusecl("plan a.npy", 1)
    assert "absent.onnx: cannot read" in fusecl("plan absent.onnx", 1)


def test_all_unknown_operators_are_listed_at_once():
    save_model("odd.onnx", "(float[2] x) => (float[2] y) { t = Frob(x) u = Abs(t) y = Twiddle(u) }")
    message = fusecl("plan odd.onnx", 1)
    assert "Frob" in message and "Twiddle" in message and "Abs" not in message


@pytest.mark.parametrize(
    "array, words",
    [
        (A.astype(np.float64), ["'b'", "float64", "float32"]),
        (A.T, ["'b'", "[3,2]"]),
        (A[0], ["'b'", "[3]"]),
        (A.astype(np.complex64), ["b.npy", "<c8"]),
    ],
)
def test_a_wrong_input_is_named(array, words):
    np.save("b.npy", array)
    message = fusecl("run sub.onnx -i a.npy -i b.npy", 1)
    assert all(word in message for word in words), message


@pytest.mark.parametrize("length", [7, 9, 60, 140])
def test_a_truncated_input_is_named(length):
    os.truncate("b.npy", length)
    assert "b.npy: the file is truncated" in fusecl("run sub.onnx -i a.npy -i b.npy", 1)


@pytest.mark.parametrize(
    "line, message",
    [
        ("run sub.onnx -i a.npy", "'b' is missing"),
        ("run sub.onnx -i a.npy -i b.npy -i a.npy", "more files"),
        ("run sub.onnx -i a=a.npy -i a=b.npy", "'a' is given twice"),
        ("run sub.onnx -i c=a.npy", "no input 'c'; it has 'a', 'b'"),
        ("run sub.onnx -i a=", "the path in -i a= is empty"),
        ("run sub.onnx -i absent.npy", "absent.npy: cannot read"),
        ("run sub.onnx -i sub.onnx", "sub.onnx: not a .npy file"),
        ("run sub.onnx -i a.npy -i b.npy -o a.npy/out", "cannot create"),
        ("plan sub.onnx --shape c=2x3", "no input 'c'"),
        ("plan sub.onnx -i a.npy --shape a=4x3", "not the shape"),
        ("plan sub.onnx --device nonesuch", "nonesuch"),
        ("plan sub.onnx --schedule nonesuch", "nonesuch"),
    ],
)
def test_refusals(line, message):
    assert message in fusecl(line, 1)


def test_a_full_disk_is_reported():
    pathlib.Path("output_0.npy").symlink_to("/dev/full")
    assert "output_0.npy: cannot write" in fusecl("run sub.onnx -i a.npy -i b.npy -o .", 1)


def test_outputs_appear_all_whole_or_not_at_all():
    def fill_the_disk():
        resource.setrlimit(resource.RLIMIT_FSIZE, (1 << 20, 1 << 20))

    save_model("both.onnx", "(float[] a, float[] b) => (float[] a, float[] b) {}")
    np.save("large.npy", np.zeros(1 << 19, np.float32))
    fusecl("run both.onnx -i b.npy -i large.npy -o out")
    before = {path: path.read_bytes() for path in pathlib.Path("out").iterdir()}
    for folder in "out", "new":
        message = fusecl(f"run both.onnx -i a.npy -i large.npy -o {folder}", 1, preexec_fn=fill_the_disk)
        assert "output_1.npy: cannot write" in message
    assert {path: path.read_bytes() for path in pathlib.Path("out").iterdir()} == before
    assert len(before) == 2 and not os.listdir("new")


def test_an_output_is_written_through_a_link_and_keeps_its_mode():
    pathlib.Path("kept.npy").touch(0o600)
    pathlib.Path("output_0.npy").symlink_to("kept.npy")
    fusecl("run minus.onnx -i a.npy -i b.npy -o .")
    np.testing.assert_array_equal(np.load("kept.npy"), A - B)
    assert os.stat("kept.npy").st_mode & 0o777 == 0o600


@pytest.mark.parametrize("line", ["--version", "run -h", "devices", "plan sub.onnx --json"])
def test_a_failed_write_of_standard_output_is_a_failure(line):
    with open("/dev/full", "w") as full:
        done = subprocess.run([os.environ["FUSECL"], *line.split()], stdout=full, stderr=subprocess.PIPE)
    assert done.returncode == 1 and b"standard output: No space left" in done.stderr


@pytest.mark.parametrize(
    "line", ["run", "run a -o", "run a -i", "run a --labels", "run a --cache", "bench a --trace"]
)
def test_an_empty_path_is_refused(line):
    done = subprocess.run([os.environ["FUSECL"], *line.split(), ""], capture_output=True)
    assert done.returncode == 2 and b"is empty" in done.stderr


@pytest.mark.parametrize(
    "line",
    ["", "frob", "run", "run a b", "run a -i", "run a --dot", "run a --format txt", "bench a --runs 0"]
    + [
        "plan a --shape 2x3",
        "plan a --shape x=2x",
        "plan a --dot --json",
        "plan a --matmul blas",
        "run a --cache b --no-cache",
        "devices extra",
    ],
)
def test_wrong_usage_points_to_the_help(line):
    assert "--help" in fusecl(line, 2)


def test_each_command_has_help():
    commands = re.findall(r"^  (\w+) ", fusecl("--help"), re.MULTILINE)
    assert "run" in commands
    for command in commands:
        assert f"example: fusecl {command}" in fusecl(f"{command} --help")


def test_verify_prints_a_whole_report():
    report = fusecl("verify sub.onnx --no-cache -i a.npy -i b.npy")
    for line in r"fusecl +\d", "command +verify .*sub.onnx", "device +.", "driver +.", "difference none":
        assert re.search(f"^{line}", report, re.MULTILINE)
    assert json.loads(fusecl("verify sub.onnx --no-cache -i a.npy -i b.npy --json"))["element_count"] == 6


def test_verify_fails_at_an_overflow():
    save_model("half.onnx", "(float[2,3] a) => (float16[2,3] y) { y = Cast<to=10>(a) }")
    np.save("large.npy", A * 1e5)
    done = subprocess.run(
        [os.environ["FUSECL"], "verify", "half.onnx", "--no-cache", "-i", "large.npy"], capture_output=True
    )
    assert done.returncode == 1 and b"overflows" in done.stderr
    assert re.search(rb"^overflow +step 0 \(Cast", done.stdout, re.MULTILINE)


def test_prepare_leaves_a_run_nothing_to_add_to_the_cache():
    report = json.loads(fusecl("prepare minus.onnx -i b=b.npy --shape a=1..9:2x3 --cache kept --json"))
    entries = set(os.listdir("kept"))
    np.save("a.npy", np.ones((7, 3), np.float32))
    assert "min 0, mean 0, max 0" in fusecl("run minus.onnx -i a.npy -i a.npy --cache kept", cache=True)
    assert report["time_ms"] > 0 and entries and set(os.listdir("kept")) == entries
    assert "dimension 0 is free" in fusecl("prepare minus.onnx --cache kept", status=1)
    for shape in ("1..x3", "3..1x3", "1..4:0x3", "4:2x3"):
        assert "1..8x3x64..512:32" in fusecl(f"prepare minus.onnx --shape a={shape}", status=2)
    assert "1x3x224x224" in fusecl("bench minus.onnx --shape a=1..4x3", status=2)


def test_tune_shows_its_progress_on_a_terminal():
    save_model(
        "product.onnx",
        "(float[2,3] a, float[3,4] b) => (int32[2,4] y) { p = MatMul(a, b) y = Cast<to=6>(p) }",
    )
    screen, terminal = os.openpty()
    line = [
        os.environ["FUSECL"],
        *"tune product.onnx --cache kept --seconds 1 --matmul generated --json".split(),
    ]
    report = json.loads(subprocess.check_output(line, stderr=terminal))
    assert report["after_ms"] <= report["before_ms"] and report["rejected_count"] == 0
    assert re.match(rb"\rtuning: +\d+% \[", os.read(screen, 4096))
    assert "--seconds" in fusecl("tune product.onnx --seconds 0", status=2)


@pytest.mark.skipif("FUSECL_TEST_FULL" not in os.environ, reason="CLBlast takes a minute to compile")
def test_the_systems_clblast_gives_the_right_result():
    save_model("product.onnx", "(float[2,3] a, float[3,4] b) => (float[2,4] y) { y = MatMul(a, b) }")
    assert json.loads(fusecl("verify product.onnx --matmul clblast --json"))["element_count"] == 8
