"""Runs trained models from Hugging Face in fusecl and in ONNX Runtime, and compares them. Not part of CI.

pip install . torch transformers timm onnx onnxscript onnxruntime scikit-image
python tests/conformance/trained_models.py [minilm] [vit] [detr] [whisper] [gpt2] [kokoro]
"""

import argparse
import functools
import pathlib
import sys
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import fusecl
import huggingface_hub
import numpy as np
import onnx
import onnxruntime
import skimage.data
import torch
import transformers

DEVICE, FOLDER = fusecl.Device(cache=False), pathlib.Path("build/trained_models")
TEXT = "The old lighthouse keeper climbed the stairs, and from the top he saw a"

Arrays = list[np.ndarray]
Verdicts = Iterator[tuple[str, bool]]


def feeds(session: Any, inputs: Sequence[Any]) -> dict[str, Any]:
    return {value.name: x for value, x in zip(session.get_inputs(), inputs, strict=True)}


@functools.lru_cache(1)
def sessions(model: pathlib.Path) -> tuple[fusecl.Session, Any]:
    return fusecl.Session(model, device=DEVICE), onnxruntime.InferenceSession(model)


def compare(label: str, model: pathlib.Path, inputs: Arrays, quantised: bool = False) -> tuple[str, bool]:
    pairs = list(
        zip(*(session.run(None, feeds(session, inputs)) for session in sessions(model)), strict=True)
    )
    norm = np.linalg.norm
    if quantised:
        cosine = min(np.vdot(a, b) / norm(a) / norm(b) for a, b in pairs)
        return f"{label}: cosine {cosine:.5f}", bool(cosine > 0.99)
    error = max(norm(a - b) / norm(b) for a, b in pairs)
    return f"{label}: relative error {error:.1e}", bool(error < 1e-3)


class Wrapper(torch.nn.Module):
    """A model as a function from tensors to tensors."""

    def __init__(self, model: torch.nn.Module, call: Callable[..., Any]):
        super().__init__()
        self.model, self.call = model, call

    def forward(self, *inputs: torch.Tensor) -> Any:
        return self.call(self.model, *inputs)


def export(name: str, module: Wrapper, inputs: Arrays, **options: Any) -> pathlib.Path:
    path = FOLDER / f"{name}.onnx"
    if not path.exists():
        torch.onnx.export(module.eval(), tuple(map(torch.from_numpy, inputs)), path, verbose=False, **options)
    return path


def with_both_exporters(name: str, module: Wrapper, inputs: Arrays) -> Verdicts:
    for exporter in ("torchscript", "dynamo"):
        path = export(f"{name}_{exporter}", module, inputs, dynamo=exporter == "dynamo")
        yield compare(f"{name}, {exporter}", path, inputs)


def photograph(repository: str) -> np.ndarray:
    prepare = transformers.AutoImageProcessor.from_pretrained(repository)
    return prepare(skimage.data.chelsea(), return_tensors="pt").pixel_values.numpy()


def minilm() -> Verdicts:
    repository = "Xenova/all-MiniLM-L6-v2"
    tokenise = transformers.AutoTokenizer.from_pretrained(repository)
    for name in ("model", "model_quantized"):
        path = pathlib.Path(huggingface_hub.hf_hub_download(repository, f"onnx/{name}.onnx"))
        for repeats in ([1], [1, 3], [10, 2, 5]):
            tokens = tokenise([TEXT * count for count in repeats], padding=True, return_tensors="np")
            ids = tokens.input_ids
            inputs = [ids, tokens.attention_mask, np.zeros_like(ids)]
            yield compare(f"minilm {name} {ids.shape}", path, inputs, quantised=name != "model")


def vit() -> Verdicts:
    repository = "google/vit-base-patch16-224"
    model = transformers.AutoModelForImageClassification.from_pretrained(repository)
    return with_both_exporters("vit", Wrapper(model, lambda m, x: m(x).logits), [photograph(repository)])


def detr() -> Verdicts:
    repository = "facebook/detr-resnet-50"
    model = transformers.AutoModelForObjectDetection.from_pretrained(repository)
    return with_both_exporters("detr", Wrapper(model, lambda m, x: m(x)[:2]), [photograph(repository)])


def whisper() -> Verdicts:
    repository = "openai/whisper-tiny"
    chirp = np.sin(np.linspace(0, 200, 80000) ** 2)
    features = transformers.AutoFeatureExtractor.from_pretrained(repository)(chirp, sampling_rate=16000)
    model = transformers.AutoModel.from_pretrained(repository).encoder
    return with_both_exporters(
        "whisper", Wrapper(model, lambda m, x: m(x)[0]), [np.array(features.input_features)]
    )


def next_logits(model: Any, tokens: torch.Tensor, *past: torch.Tensor) -> tuple[torch.Tensor, ...]:
    cache = transformers.DynamicCache()
    for layer in range(len(past) // 2):
        cache.update(past[2 * layer], past[2 * layer + 1], layer)
    logits = model(tokens, past_key_values=cache, use_cache=True).logits
    return logits[:, -1], *(x for layer in cache.layers for x in (layer.keys, layer.values))


def gpt2() -> Verdicts:
    repository = "distilbert/distilgpt2"
    tokeniser = transformers.AutoTokenizer.from_pretrained(repository)
    model = transformers.AutoModelForCausalLM.from_pretrained(repository, attn_implementation="eager")
    prompt, names = tokeniser(TEXT, return_tensors="np").input_ids, [f"past_{k}" for k in range(12)]
    axes = {"tokens": {1: "new"}} | {name: {2: "past"} for name in names}
    example = [prompt, *(np.zeros((1, 12, 3, 64), np.float32) for _ in names)]
    path = export(
        "gpt2", Wrapper(model, next_logits), example, dynamo=False, input_names=list(axes), dynamic_axes=axes
    )
    texts = []
    past: list[Any]
    ours, theirs = sessions(path)
    for run in (ours.run_on_device, theirs.run):
        tokens, past, made = prompt, [x[:, :, :0] for x in example[1:]], []
        for _ in range(32):
            logits, *past = run(None, feeds(ours, [tokens, *past]))
            tokens = (logits.numpy() if isinstance(logits, fusecl.Tensor) else logits).argmax(
                -1, keepdims=True
            )
            made.append(tokens.item())
        texts.append(made)
    yield f"gpt2: {tokeniser.decode(texts[0])!r}", texts[0] == texts[1]


def kokoro() -> Verdicts:
    download = functools.partial(huggingface_hub.hf_hub_download, "onnx-community/Kokoro-82M-v1.0-ONNX")
    given = {
        "input_ids": np.array(
            [[0, 50, 83, 54, 156, 57, 135, 16, 65, 156, 87, 158, 54, 46, 4, 0]]
        ),  # Hello world.
        "style": np.random.default_rng(0).normal(0, 0.1, (1, 256)).astype(np.float32),
        "speed": np.ones(1, np.float32),
    }

    # The model takes the phases of a spectrum, and where a part is zero, a rounding error's sign decides
    # between pi and -pi. So ONNX Runtime is given the phases that fusecl found.
    model, path = onnx.load(download("onnx/model.onnx")), FOLDER / "kokoro.onnx"
    name = "/decoder/decoder/generator/Where_1_output_0"
    model.graph.output.append(onnx.helper.make_tensor_value_info(name, onnx.TensorProto.FLOAT, None))
    onnx.save(model, path)
    ours, phases = fusecl.Session(path, device=DEVICE).run(None, given)
    model.graph.node.remove(next(node for node in model.graph.node if name in node.output))
    model.graph.input.append(model.graph.output.pop())
    theirs = onnxruntime.InferenceSession(model.SerializeToString()).run(None, given | {name: phases})[0]
    error = np.linalg.norm(ours - theirs) / np.linalg.norm(theirs)
    yield f"kokoro: {ours.size} samples, relative error {error:.1e}", bool(error < 1e-2)

    # One code that rounds the other way changes the durations. ONNX Runtime's own audio grows or shrinks by
    # up to two frames of 600 samples when a norm's weights move by their last bit.
    pair = sessions(pathlib.Path(download("onnx/model_quantized.onnx")))
    lengths = [session.run(None, given)[0].size for session in pair]
    yield (
        f"kokoro, quantised: {lengths[0]} samples against {lengths[1]}",
        abs(lengths[0] - lengths[1]) <= 1200,
    )


def main() -> int:
    models = {model.__name__: model for model in (minilm, vit, detr, whisper, gpt2, kokoro)}
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("names", nargs="*", default=list(models))
    FOLDER.mkdir(parents=True, exist_ok=True)
    agreed = True
    for name in parser.parse_args().names:
        for line, agrees in models[name]():
            print("agrees " if agrees else "DIFFERS", line, flush=True)
            agreed &= agrees
    return int(not agreed)


if __name__ == "__main__":
    sys.exit(main())
