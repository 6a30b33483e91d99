"""Photographs, labels and models, as people save them. Pillow is the reference for images."""

import json
import os
import pathlib
import pty
import struct
import subprocess
import zlib

import numpy as np
import pytest
from PIL import Image, ImageOps, PngImagePlugin
from support.command import fusecl, result, save_model

PIXELS = np.random.default_rng(0).integers(0, 256, (24, 36, 4), np.uint8)
PHOTO = Image.fromarray(PIXELS[..., :3])


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    PHOTO.save("photo.png")


def fitted(declared, options="-i photo.png"):
    save_model("same.onnx", f"({declared} x) => ({declared} x) {{}}")
    return result(f"same.onnx {options}")


@pytest.mark.parametrize("size", [(8, 8), (17, 5), (50, 70), (36, 24)])
def test_an_image_is_scaled_to_cover_the_input(size):
    got = fitted(f"uint8[1,{size[1]},{size[0]},3]")
    want = ImageOps.fit(PHOTO, size, Image.Resampling.BILINEAR)
    np.testing.assert_allclose(got[0].astype(int), np.asarray(want), atol=1)


def test_the_layout_follows_the_shape():
    planes, grey = np.asarray(PHOTO).transpose(2, 0, 1), np.asarray(PHOTO.convert("L"))
    np.testing.assert_array_equal(fitted("uint8[n,c,h,w]"), planes[None])
    np.testing.assert_array_equal(fitted("uint8[3,h,w]"), planes)
    np.testing.assert_array_equal(fitted("uint8[h,w,3]"), PHOTO)
    np.testing.assert_allclose(fitted("uint8[n,24,36]").astype(int), grey[None], atol=1)
    assert fitted("uint8[n,3,h,w]", "-i photo.png --shape x=1x3x6x7").shape == (1, 3, 6, 7)


@pytest.mark.parametrize("declared, tolerance", [("float", 1e-6), ("double", 1e-6), ("float16", 1e-3)])
def test_ranges(declared, tolerance):
    unit = np.asarray(PHOTO) / 255
    imagenet = (unit - [0.485, 0.456, 0.406]) / [0.229, 0.224, 0.225]
    for name, want in {"": unit, "signed": 2 * unit - 1, "imagenet": imagenet, "none": PHOTO}.items():
        got = fitted(f"{declared}[h,w,3]", f"-i photo.png {name and '--normalize'} {name}")
        np.testing.assert_allclose(got, want, atol=tolerance)


@pytest.mark.parametrize("mode", ["1", "L", "LA", "P", "RGBA"])
def test_every_kind_of_png_looks_as_it_does_on_white(mode):
    image = Image.fromarray(PIXELS).convert(mode)
    image.save("photo.png")
    want = Image.alpha_composite(
        Image.new("RGBA", image.size, "white"), Image.open("photo.png").convert("RGBA")
    )
    np.testing.assert_allclose(fitted("uint8[h,w,3]").astype(int), want.convert("RGB"), atol=1)


def test_sixteen_bits_and_a_fourth_channel():
    Image.fromarray(PIXELS[..., 0].astype(np.uint16) * 257).save("deep.png")
    np.testing.assert_array_equal(fitted("uint8[h,w]", "-i deep.png"), PIXELS[..., 0])
    Image.fromarray(PIXELS).save("photo.png")
    np.testing.assert_array_equal(fitted("uint8[h,w,4]"), PIXELS)


def chunk(kind, data):
    return struct.pack(">I", len(data)) + kind + data + struct.pack(">I", zlib.crc32(kind + data))


@pytest.mark.parametrize("channels, colour", [(1, 0), (3, 2), (4, 6)])
def test_a_deep_png_keeps_its_bits_and_may_end_with_its_orientation(channels, colour):
    pixels = np.random.default_rng(0).integers(0, 65536, (24, 36, channels), np.uint16)
    rows = b"".join(b"\0" + row.astype(">u2").tobytes() for row in pixels)
    pathlib.Path("photo.png").write_bytes(
        b"\x89PNG\r\n\x1a\n"
        + chunk(b"IHDR", struct.pack(">2I5B", 36, 24, 16, colour, 0, 0, 0))
        + chunk(b"IDAT", zlib.compress(rows))
        + chunk(b"eXIf", struct.pack(">2sHI3H3I", b"MM", 42, 8, 1, 0x112, 4, 1, 8, 0))
        + chunk(b"IEND", b"")
    )
    np.testing.assert_array_equal(fitted(f"uint16[h,w,{channels}]"), np.rot90(pixels))
    np.testing.assert_allclose(fitted(f"float[h,w,{channels}]"), np.rot90(pixels) / 65535, rtol=1e-6)


@pytest.mark.parametrize("where", ["exif", "profile", "deflated profile", "xmp", "deflated xmp", "jpeg xmp"])
def test_an_orientation_is_found_wherever_pillow_finds_it(where):
    exif, text, xmp = Image.Exif(), PngImagePlugin.PngInfo(), '<rdf:Description tiff:Orientation="6"/>'
    exif[0x112] = 6
    if "profile" in where:
        text.add_text("Raw profile type exif", f"\nexif\n32\n{exif.tobytes().hex()}\n", "deflated" in where)
    else:
        text.add_itxt("XML:com.adobe.xmp", xmp, zip="deflated" in where)
    if "jpeg" in where:
        PHOTO.save("photo", "JPEG", xmp=xmp.encode(), subsampling=0)
    else:
        PHOTO.save("photo", "PNG", **({"exif": exif} if where == "exif" else {"pnginfo": text}))
    want = ImageOps.exif_transpose(Image.open("photo"))
    assert want.size == (24, 36)
    np.testing.assert_allclose(fitted("uint8[h,w,3]", "-i photo").astype(int), want, atol=3)


@pytest.mark.parametrize("orientation", range(1, 9))
def test_a_jpeg_is_turned_upright(orientation):
    exif = Image.Exif()
    exif.endian, exif[0x10F], exif[0x112] = "<>"[orientation % 2], "maker", orientation
    mode = ["RGB", "L", "CMYK"][orientation % 3]
    PHOTO.convert(mode).save("photo.jpg", exif=exif, subsampling=0, progressive=orientation > 4)
    want = ImageOps.exif_transpose(Image.open("photo.jpg")).convert("RGB")
    np.testing.assert_allclose(fitted("uint8[h,w,3]", "-i photo.jpg").astype(int), want, atol=3)


@pytest.mark.parametrize("name, words", [("cut.jpg", "is truncated"), ("cut.png", "is damaged")])
@pytest.mark.parametrize("share", [0.1, 0.9])
def test_a_cut_image_is_refused(name, words, share):
    PHOTO.save(name)
    os.truncate(name, int(os.path.getsize(name) * share))
    fitted("uint8[h,w,3]")
    assert f"{name}: the image {words}" in fusecl(f"run same.onnx -i {name}", 1)


def test_other_files_are_named():
    fitted("uint8[h,w,3]")
    pathlib.Path("x.npy").write_text("version https://git-lfs.github.com/spec/v1\n")
    pathlib.Path("x.jpg").touch()
    images = {f"x.{kind.lower()}": kind for kind in ("GIF", "BMP", "TIFF", "WebP")}
    for name in images:
        PHOTO.save(name)
    for name, words in (images | {"x.npy": "Git LFS", "x.jpg": "empty"}).items():
        assert words in fusecl(f"run same.onnx -i {name}", 1).split(":", 2)[2]


@pytest.mark.parametrize(
    "declared, options, words",
    [
        ("float[1,784]", "", "shape of one image"),
        ("float[8,3,9,9]", "", "shape of one image"),
        ("float[1,5,9,9]", "", "shape of one image"),
        ("int64[1,3,9,9]", "", "the input is int64"),
        ("uint8[1,3,9,9]", "--normalize signed", "leave out --normalize"),
        ("float[1,1,9,9]", "--normalize imagenet", "three channels"),
    ],
)
def test_an_input_that_takes_no_image(declared, options, words):
    save_model("same.onnx", f"({declared} x) => ({declared} x) {{}}")
    assert words in fusecl(f"run same.onnx -i photo.png {options}", 1)


def classify(scores, labels, options="", status=0):
    save_model("same.onnx", "(float[] x) => (float[] x) {}")
    np.save("x.npy", np.float32(scores))
    pathlib.Path("labels.txt").write_bytes(labels)
    return fusecl(f"run same.onnx -i x.npy --labels labels.txt {options}", status)


@pytest.mark.parametrize(
    "labels",
    [
        text.encode()
        for text in ("é\nb b\nc", "\ufeffé\r\nb b\r\nc\r\n\r\n", "é\rb b\rc\r", "\né \n\n b b\t\xa0\nc\n  \n")
    ]
    + ["\ufeffé\r\nb b\r\nc".encode(order) for order in ("utf-16-le", "utf-16-be")],
)
@pytest.mark.parametrize("scores", [[[0.3, 0.6, 0.1]], np.log([[[3]], [[6]], [[1]]])])
def test_classes_are_ranked_and_named(scores, labels):
    assert classify(scores, labels, "--top 2") == " 60.00%      1  b b\n 30.00%      0  é\n"


def test_a_blank_line_may_be_a_class():
    assert classify([0, 0, 1], b"a\n\nc\n", "--top 1") == "100.00%      2  c\n"


X = np.float32([[0.6, 0.3, 0.1]])  # logits that look like probabilities
SOFTMAX, SIGMOID = np.exp(0.6) / np.exp(X).sum(), 1 / (1 + np.exp(-0.6))
CONSTANTS = "<float one = {1}, float step = {0.00392157}, float[3,3] eye = {1,0,0,0,1,0,0,0,1}>"


@pytest.mark.parametrize(
    "nodes, best",
    [
        ("y = MatMul(x, eye) z = Sigmoid(y)", SOFTMAX),
        ("z = MatMul(x, eye) s = Sigmoid(z) i = Identity(s) t = Transpose(i) y = Cast<to=11>(t)", SIGMOID),
        ("z = Sigmoid(x) q = QuantizeLinear(z, step) y = DequantizeLinear(q, step)", SIGMOID),
        ("z = Sigmoid(x) y = QuantizeLinear(z, step)", SIGMOID),
        ("z = Sigmoid(x) y = Log(z)", SIGMOID),
        ("z = LogSoftmax(x) y = Flatten(z)", SOFTMAX),
        ("n = Neg(x) e = Exp(n) z = Add(e, one) y = Reciprocal(z)", SIGMOID),
    ],
)
def test_the_graph_tells_what_the_scores_are(nodes, best):
    save_model("scores.onnx", f"(float[1,3] x) => (y, z) {CONSTANTS} {{ {nodes} }}")
    np.save("x.npy", X)
    top = json.loads(fusecl("run scores.onnx -i x.npy --top 1 --json"))["top"]
    assert top[0][0]["probability"] == pytest.approx(best, abs=0.003)


def test_each_row_has_its_classes_in_json():
    top = json.loads(classify([[1, 5], [2, 2]], b'"a"\nb\n', "--json"))["top"]
    assert [[entry["label"] for entry in row] for row in top] == [["b", '"a"'], ['"a"', "b"]]
    assert top[1][0] == {"index": 0, "score": 2, "probability": 0.5, "label": '"a"'}


@pytest.mark.parametrize(
    "scores, labels, words",
    [
        ([1, 2], b"background\na\nb\n", "has 3 labels, but the output 'x' has 2 classes"),
        ([1, 2], "a\nb\n".encode("utf-16-le"), "UTF-16"),
        ([1, np.nan], b"a\nb\n", "NaN"),
        ([7], b"a\n", "not a list of scores"),
    ],
)
def test_classes_that_would_mislead_are_refused(scores, labels, words):
    assert words in classify(scores, labels, status=1)


def test_info_needs_no_device(monkeypatch):
    monkeypatch.setenv("OCL_ICD_VENDORS", "nowhere")
    nodes = "a = Relu(x) b = Relu(a) unused = Frob(a) c = Twist(b) y = Relu<leak=1>(c)"
    save_model("odd.onnx", f"(float[n,3,?] x) => (float[] y) {{ {nodes} }}")
    text = fusecl("info odd.onnx")
    assert "x: float32[n,3,?]" in text and "2  Relu (opset 21)\n" in text and "Frob" not in text
    assert "Twist (opset 21): the operator is not" in text and "the attribute 'leak'" in text
    assert "2 of its nodes are not supported" in text
    report = json.loads(fusecl("info odd.onnx --json"))
    assert report["inputs"] == [{"name": "x", "type": "float32", "shape": ["n", 3, None]}]
    assert [(use["count"], "unsupported" in use) for use in report["operators"]] == [
        (2, False),
        (1, True),
        (1, True),
    ]


def test_a_compile_shows_its_progress_on_a_terminal_alone():
    save_model("neg.onnx", "(float[9] x) => (float[9] y) { y = Neg(x) }")
    ours, theirs = pty.openpty()
    command = [os.environ["FUSECL"], "bench", "neg.onnx", "--no-cache"]
    subprocess.run(command, stderr=theirs, stdout=subprocess.DEVNULL, check=True)
    os.close(theirs)
    shown = os.read(ours, 4096)
    assert shown.startswith(b"\rcompiling kernels: ") and shown.endswith(b"\r\x1b[K")
    assert not subprocess.run(command, capture_output=True, check=True).stderr
