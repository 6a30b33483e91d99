"""The token loop of examples/generate.c, on a tiny decoder."""

import os
import subprocess

import numpy as np
import onnx
import onnxruntime
from onnx import numpy_helper

DECODER = """<ir_version: 10, opset_import: ["": 23]>
decoder (int64[1, n] input_ids, int64[1, all] attention_mask, int64[1, n] position_ids,
         float[1, 2, old, 8] past_key, float[1, 2, old, 8] past_value)
    => (float[1, n, 50] logits, float[1, 2, all, 8] key, float[1, 2, all, 8] value) {
    word = Gather(words, input_ids)
    place = Gather(places, position_ids)
    x = Add(word, place)
    y, key, value = Attention<q_num_heads = 2, kv_num_heads = 2, is_causal = 1>
        (x, place, word, , past_key, past_value)
    logits = MatMul(y, head)
}"""


def test_it_gives_the_peers_tokens(tmp_path):
    model, rng = onnx.parser.parse_model(DECODER), np.random.default_rng(0)
    for name, shape in {"words": (50, 16), "places": (30, 16), "head": (16, 50)}.items():
        model.graph.initializer.append(numpy_helper.from_array(rng.standard_normal(shape, np.float32), name))
    onnx.save(model, tmp_path / "model.onnx")

    peer, tokens = onnxruntime.InferenceSession(tmp_path / "model.onnx"), [3, 41, 7]
    empty = dict.fromkeys(["past_key", "past_value"], np.zeros((1, 2, 0, 8), np.float32))
    for _ in range(12):
        rows = {"input_ids": tokens, "attention_mask": [1] * len(tokens), "position_ids": range(len(tokens))}
        logits = peer.run(["logits"], {name: np.int64([row]) for name, row in rows.items()} | empty)[0]
        tokens.append(int(logits[0, -1].argmax()))
    assert len(set(tokens[3:])) > 3

    command = [
        os.environ["FUSECL_BUILD"] + "/examples/generate",
        tmp_path / "model.onnx",
        "8",
        "12",
        "3",
        "41",
        "7",
    ]
    assert list(map(int, subprocess.check_output(command).split())) == tokens[3:]
