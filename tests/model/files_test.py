"""One model, in each of the forms that ONNX's own library and exporters write."""

import contextlib
import os

import numpy as np
import onnx
import pytest
from onnx import helper, numpy_helper
from support import runner
from support.graph import Graph, noise

X, W = noise(3, 40), noise(40, 8)


def network():
    g = Graph()
    return g.model(g.Relu(g.Reshape(g.MatMul(g.input(X), W), [-1])))


def check(path, folder):
    onnx.save_tensor(numpy_helper.from_array(X), folder / "x.pb")
    got = runner.run_files(path, [folder / "x.pb"], on_device=False)
    runner.compare(got, [np.maximum(X @ W, 0).ravel()], rtol=1e-5, atol=1e-6)


def typed_fields(graph):
    for tensor in graph.initializer:
        tensor.CopyFrom(
            helper.make_tensor(tensor.name, tensor.data_type, tensor.dims, numpy_helper.to_array(tensor))
        )


def initializers_as_the_first_inputs(graph):
    for tensor in graph.initializer:
        graph.input.insert(0, helper.make_tensor_value_info(tensor.name, tensor.data_type, tensor.dims))


def unsorted_nodes(graph):
    graph.node.reverse()


def no_shapes(graph):
    graph.input[0].type.tensor_type.ClearField("shape")


def minus_one_for_a_free_dimension(graph):
    graph.input[0].type.tensor_type.shape.dim[0].dim_value = -1


def stale_shapes(graph):
    graph.value_info.append(helper.make_tensor_value_info(graph.node[0].output[0], 1, [1, 8]))
    graph.output[0].CopyFrom(helper.make_tensor_value_info(graph.output[0].name, 1, [8]))


@pytest.mark.parametrize(
    "change",
    [
        typed_fields,
        initializers_as_the_first_inputs,
        unsorted_nodes,
        no_shapes,
        minus_one_for_a_free_dimension,
        stale_shapes,
    ],
)
def test_forms(change, tmp_path):
    model = network()
    change(model.graph)
    onnx.save(model, tmp_path / "model.onnx")
    check(tmp_path / "model.onnx", tmp_path)


@pytest.mark.parametrize("one_file", [True, False])
def test_external_data_in_a_hugging_face_cache(one_file, tmp_path):
    snapshot, blobs = tmp_path / "snapshots/main", tmp_path / "blobs"
    snapshot.mkdir(parents=True)
    blobs.mkdir()
    options = {"all_tensors_to_one_file": one_file, "location": "model.onnx_data", "size_threshold": 0}
    onnx.save(network(), snapshot / "model.onnx", save_as_external_data=True, **options)
    for k, path in enumerate(sorted(snapshot.iterdir())):
        path.rename(blobs / str(k))
        path.symlink_to(f"../../blobs/{k}")
    check(snapshot / "model.onnx", tmp_path)


@pytest.mark.parametrize("location", ["../weights", "inner/../../weights", "{folder}/weights"])
def test_external_data_outside_the_folder_is_refused(location, tmp_path):
    (tmp_path / "weights").write_bytes(W.tobytes())
    (tmp_path / "model/inner").mkdir(parents=True)
    save_with_weights_at(tmp_path / "model/model.onnx", location.format(folder=tmp_path))
    with pytest.raises(runner.Refused, match="must be inside the model's folder"):
        check(tmp_path / "model/model.onnx", tmp_path)


def save_with_weights_at(path, location):
    model = network()
    weights = model.graph.initializer[0]
    weights.ClearField("raw_data")
    weights.data_location = weights.EXTERNAL
    weights.external_data.add(key="location", value=location)
    path.write_bytes(model.SerializeToString())


@pytest.mark.parametrize(
    "location, target, is_allowed",
    [
        ("link", "inner/weights", True),
        ("link/weights", "inner", True),
        ("inner/back", "inner/weights", True),
        ("link", "../blobs/weights", True),
        ("link", "../blobs/inner/weights", True),
        ("link", "../weights", False),
        ("link", "../model2/weights", False),
        ("link/weights", "..", False),
        ("inner/back", "../weights", False),
    ],
)
def test_links_lead_only_into_the_models_folders(location, target, is_allowed, tmp_path):
    for folder in ".", "model/inner", "model2", "blobs", "blobs/inner":
        (tmp_path / folder).mkdir(parents=True, exist_ok=True)
        (tmp_path / folder / "weights").write_bytes(W.tobytes())
    save_with_weights_at(tmp_path / "blobs/0", location)
    links = {
        "model/model.onnx": "../blobs/0",
        "model/link": target,
        "model/inner/back": "../link",
        "alias": "model",
    }
    for link, to in links.items():
        (tmp_path / link).symlink_to(to)
    with contextlib.nullcontext() if is_allowed else pytest.raises(runner.Refused, match="link leads out of"):
        check(tmp_path / "alias/model.onnx", tmp_path)


def test_external_data_is_a_regular_file(tmp_path):
    os.mkfifo(tmp_path / "weights")
    save_with_weights_at(tmp_path / "model.onnx", "weights")
    with pytest.raises(runner.Refused, match="only a regular file"):
        check(tmp_path / "model.onnx", tmp_path)


@pytest.mark.parametrize(
    "contents, words",
    [
        (None, "external data .*weights: cannot read the file: No such file"),
        (b"version https://git-lfs.github.com/spec/v1\n".ljust(2000), "weights: this is a Git LFS pointer"),
        (W.tobytes()[:-1], "needs 1280 bytes at offset 0, but 'weights' has only 1279"),
    ],
    ids=["missing", "pointer", "cut"],
)
def test_external_data_that_did_not_arrive_is_named(contents, words, tmp_path):
    onnx.save(network(), tmp_path / "model.onnx", save_as_external_data=True, location="weights")
    (tmp_path / "weights").unlink()
    if contents:
        (tmp_path / "weights").write_bytes(contents)
    with pytest.raises(runner.Refused, match=words):
        check(tmp_path / "model.onnx", tmp_path)
