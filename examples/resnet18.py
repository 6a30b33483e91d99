"""Classifies a photograph with a trained ResNet-18, in fusecl and in ONNX Runtime, and compares the two.

The model, its input and fusecl's output stay in the folder, to try the other commands on.

    pip install torch timm onnx onnxscript onnxruntime scikit-image
    python examples/resnet18.py [PHOTO]
"""

import argparse
import pathlib
import subprocess
import sys

import numpy as np
import onnxruntime
import skimage.data
import timm
import torch
from PIL import Image


def export(photo: Image.Image, model_path: pathlib.Path, input_path: pathlib.Path) -> None:
    model = timm.create_model("hf_hub:timm/resnet18.a1_in1k", pretrained=True).eval()
    prepare = timm.data.create_transform(**timm.data.resolve_model_data_config(model))
    image = prepare(photo.convert("RGB"))[None]
    np.save(input_path, image.numpy())
    torch.onnx.export(model, (image,), model_path, input_names=["image"], verbose=False)


def top_five(engine: str, scores: np.ndarray) -> list[int]:
    classes = [int(index) for index in np.argsort(-scores)[:5]]
    labels = timm.data.ImageNetInfo()
    print(engine)
    for index in classes:
        print(f"  {scores[index]:9.5f}  {labels.index_to_description(index)}")
    return classes


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("photo", nargs="?", help="the default is scikit-image's cat")
    parser.add_argument("--fusecl", default="build/fusecl")
    parser.add_argument("--folder", type=pathlib.Path, default="build/resnet18")
    args = parser.parse_args()

    args.folder.mkdir(parents=True, exist_ok=True)
    model, image = args.folder / "resnet18.onnx", args.folder / "image.npy"
    export(Image.open(args.photo) if args.photo else Image.fromarray(skimage.data.chelsea()), model, image)

    subprocess.run([args.fusecl, "run", model, "-i", image, "-o", args.folder], check=True)
    ours = np.load(args.folder / "output_0.npy")[0]
    theirs = onnxruntime.InferenceSession(model).run(None, {"image": np.load(image)})[0][0]
    same = top_five("fusecl", ours) == top_five("ONNX Runtime", theirs)
    difference = abs(ours - theirs).max()
    print(f"The top five {'agree' if same else 'DIFFER'}. The largest difference is {difference:.1e}.")
    return 0 if same else 1


if __name__ == "__main__":
    sys.exit(main())
