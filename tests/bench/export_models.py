"""Exports the benchmark's models, with random weights, into the folder that is given."""

import pathlib
import sys

import torch
import torchvision
import transformers

IMAGE_MODELS = {
    "convnext_tiny": torchvision.models.convnext_tiny,
    "efficientnet_b0": torchvision.models.efficientnet_b0,
    "mobilenet_v2": torchvision.models.mobilenet_v2,
    "mobilenet_v3": torchvision.models.mobilenet_v3_large,
    "resnet50": torchvision.models.resnet50,
}


class MiniLM(torch.nn.Module):
    def __init__(self) -> None:
        super().__init__()
        sizes = {
            "hidden_size": 384,
            "num_hidden_layers": 6,
            "num_attention_heads": 12,
            "intermediate_size": 1536,
        }
        self.bert = transformers.BertModel(transformers.BertConfig(**sizes), add_pooling_layer=False)

    def forward(self, input_ids: torch.Tensor, attention_mask: torch.Tensor) -> torch.Tensor:
        return self.bert(input_ids, attention_mask).last_hidden_state


def calibrated(model: torch.nn.Module) -> torch.nn.Module:
    """Without statistics in its batch norms, a model's values fade into denormals, which are slow."""
    for module in model.modules():
        if isinstance(module, torch.nn.BatchNorm2d):
            module.momentum = 1
    with torch.no_grad():
        model.train()(torch.randn(4, 3, 224, 224))
    return model


def export(model: torch.nn.Module, path: pathlib.Path, **inputs: torch.Tensor) -> None:
    torch.onnx.export(
        model.eval(),
        tuple(inputs.values()),
        path,
        input_names=list(inputs),
        external_data=False,
        verbose=False,
    )


def main() -> None:
    folder = pathlib.Path(sys.argv[1])
    folder.mkdir(parents=True, exist_ok=True)
    torch.manual_seed(0)
    for name, create in IMAGE_MODELS.items():
        export(calibrated(create()), folder / f"{name}.onnx", image=torch.randn(1, 3, 224, 224))
    tokens = torch.ones(1, 128, dtype=torch.int64)
    export(MiniLM(), folder / "minilm.onnx", input_ids=tokens, attention_mask=tokens.clone())


if __name__ == "__main__":
    main()
