"""A Session in the place of an onnxruntime.InferenceSession."""

import fusecl
import numpy as np
import onnx
import onnxruntime as ort
import pytest
from support.graph import Graph, noise

NAME = "FuseclExecutionProvider"
FIELDS = "producer_name graph_name domain description graph_description version custom_metadata_map".split()


def model_of(op="Relu", **fields):
    g = Graph()
    model = g.model(getattr(g, op)(g.input(noise(4))))
    model.MergeFrom(onnx.ModelProto(**fields))
    return model.SerializeToString()


def described():
    entries = [
        onnx.StringStringEntryProto(key=k, value=v) for k, v in [("names", "{0: 'été'}"), ("empty", "")]
    ]
    texts = {"producer_name": "maker", "domain": "org.example", "doc_string": "a model"}
    return model_of(
        **texts, model_version=7, metadata_props=entries, graph=onnx.GraphProto(doc_string="a graph")
    )


@pytest.mark.parametrize("model", [model_of(), described()], ids=["bare", "described"])
def test_the_metadata_is_onnx_runtime_s(model):
    ours, theirs = fusecl.Session(model).get_modelmeta(), ort.InferenceSession(model).get_modelmeta()
    assert [getattr(ours, field) for field in FIELDS] == [getattr(theirs, field) for field in FIELDS]


def test_a_nul_ends_a_description_and_refuses_nothing():
    assert fusecl.Session(model_of(doc_string="seen\0unseen")).get_modelmeta().description == "seen"


def test_it_takes_the_same_arguments():
    options = ort.SessionOptions()
    options.intra_op_num_threads = 3
    options.add_session_config_entry("session.set_denormal_as_zero", "0")
    providers = [("CUDAExecutionProvider", {"device_id": 1}), "CPUExecutionProvider"]
    for session in (
        fusecl.Session(model_of(), options, providers),
        fusecl.Session(
            path_or_bytes=model_of(), sess_options=options, providers=["A"], provider_options=[{}]
        ),
    ):
        (y,) = session.run(None, {"x0": noise(4)}, ort.RunOptions())
        np.testing.assert_array_equal(y, np.maximum(noise(4), 0))
        assert session.get_providers() == [NAME]


def test_its_own_provider_s_options_apply():
    model, feeds = model_of("RandomUniformLike"), {"x0": noise(4)}
    wanted = fusecl.Session(model, seed=5).run(None, feeds)
    for arguments in [[(NAME, {"seed": "5"})]], [[NAME], [{"seed": 5}]]:
        np.testing.assert_array_equal(fusecl.Session(model, None, *arguments).run(None, feeds), wanted)
    with pytest.raises(fusecl.InvalidArgumentError, match="'sede'"):
        fusecl.Session(model, providers=[(NAME, {"sede": 5})])


def test_what_cannot_be_honoured_is_an_error():
    flushing, saving, stopped = ort.SessionOptions(), ort.SessionOptions(), ort.RunOptions()
    flushing.add_session_config_entry("session.set_denormal_as_zero", "1")
    saving.optimized_model_filepath, stopped.terminate = "optimised.onnx", True
    for options, words in (flushing, "set_denormal_as_zero"), (saving, "optimized_model_filepath"):
        with pytest.raises(fusecl.UnsupportedError, match=words):
            fusecl.Session(model_of(), options)
    with pytest.raises(fusecl.Error, match="terminate"):
        fusecl.Session(model_of()).run(None, {"x0": noise(4)}, stopped)
