"""A model's files change under its session."""

import os
import pathlib
import shutil

import fusecl
import numpy as np
import onnx
import pytest
from support.graph import Graph, noise

DEVICE = fusecl.Device(cache=False)
W = noise(200_000)  # more than one piece


def save(folder, weights, is_external):
    g = Graph()
    model = g.model(g.Add(g.input(noise(1, 1)), weights))
    for dim, name in zip(model.graph.input[0].type.tensor_type.shape.dim, "nm", strict=True):
        dim.dim_param = name
    folder.mkdir()
    onnx.save(model, folder / "model.onnx", save_as_external_data=is_external, location="weights")
    return folder / ("weights" if is_external else "model.onnx")


def is_as_opened(session, rows=1, weights=W, columns=1):
    (y,) = session.run(None, {session.get_inputs()[0].name: np.zeros((rows, columns), np.float32)})
    return (y == weights).all()


def cut(new, old):
    os.truncate(old, 100)


def overwrite_and_restore_the_time(new, old):
    before = old.stat()
    shutil.copyfile(new, old)
    os.utime(old, ns=(before.st_atime_ns, before.st_mtime_ns))


@pytest.fixture(params=[False, True], ids=["within", "external"])
def files(request, tmp_path):
    return save(tmp_path / "new", -W, request.param), save(tmp_path / "old", W, request.param)


@pytest.mark.parametrize("change", [cut, shutil.copyfile, overwrite_and_restore_the_time])
@pytest.mark.parametrize("when", ["before a run", "during a compile", "before new kernels"])
def test_a_changed_file_is_named(files, change, when):
    def progress(done):
        if when == "during a compile" and done == 0:
            change(*files)

    session = fusecl.Session(files[1].with_name("model.onnx"), device=DEVICE, progress=progress)
    assert when != "before new kernels" or is_as_opened(session)
    if when != "during a compile":
        change(*files)
    with pytest.raises(fusecl.FileError, match=f"old/{files[1].name}: the file has changed"):
        is_as_opened(session, columns=len(W))
    assert when != "before new kernels" or is_as_opened(session, rows=2)


@pytest.mark.parametrize(
    "change",
    [
        os.replace,
        lambda _, old: old.unlink(),
        lambda new, old: old.replace(new),
        lambda _, old: old.chmod(0o400),
    ],
)
def test_a_file_may_be_replaced_deleted_or_moved(files, change):
    session = fusecl.Session(files[1].with_name("model.onnx"), device=DEVICE)
    change(*files)
    assert is_as_opened(session)


def test_a_small_file_is_read_at_once_and_closed(tmp_path):
    path, descriptors = save(tmp_path / "old", W[:8], False), pathlib.Path("/proc/self/fd")
    session = fusecl.Session(path, device=DEVICE)
    assert path not in [link.resolve() for link in descriptors.iterdir()]
    path.write_bytes(b"")
    assert is_as_opened(session, weights=W[:8])
