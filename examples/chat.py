"""Chats with a language model that was exported as docs/models.md says, and whose prompts are ChatML.

pip install "tokenizers>=1"
python examples/chat.py FOLDER
"""

import json
import pathlib
import sys
from collections.abc import Iterator

import fusecl
import numpy as np
import tokenizers

MAX_REPLY = 256  # tokens


class Conversation:
    """The key/value cache stays on the device, where each token adds a row to it."""

    def __init__(self, folder: pathlib.Path):
        self.session = fusecl.Session(folder / "model.onnx")
        self.shapes = {value.name: value.shape for value in self.session.get_inputs()}
        self.cache: dict[str, np.ndarray | fusecl.Tensor] = {}
        self.seen = 0
        config = folder / "genai_config.json"  # its model leaves the size of a head free
        head = json.loads(config.read_text())["model"]["decoder"]["head_size"] if config.exists() else None
        for name, shape in self.shapes.items():
            if name.startswith("past") and shape:
                self.cache[name] = np.zeros(np.array([1, shape[1], 0, head or shape[3]]), np.float32)

    def read(self, tokens: list[int]) -> int:
        """Returns the likeliest token to follow."""
        end = self.seen + len(tokens)
        rows = {"input_ids": tokens, "attention_mask": [1] * end, "position_ids": list(range(self.seen, end))}
        feed = {name: np.array([row], np.int64) for name, row in rows.items() if name in self.shapes}
        presents = [name.replace("past_key_values", "present") for name in self.cache]
        logits, *longer = self.session.run_on_device(["logits", *presents], feed | self.cache)
        self.cache, self.seen = dict(zip(self.cache, longer, strict=True)), end
        return int(logits.numpy()[0, -1].argmax())

    def reply(self, prompt: list[int], stop: int) -> Iterator[int]:
        token = self.read(prompt)
        for _ in range(MAX_REPLY):
            if token == stop:
                break
            yield token
            token = self.read([token])


def main(folder: pathlib.Path) -> None:
    tokenizer = tokenizers.Tokenizer.from_file(str(folder / "tokenizer.json")).compile()
    conversation, stop = Conversation(folder), tokenizer.token_to_id("<|im_end|>")
    for line in sys.stdin:
        prompt = "<|im_end|>\n" if conversation.seen else ""
        prompt += f"<|im_start|>user\n{line.strip()}<|im_end|>\n<|im_start|>assistant\n"
        text = tokenizer.decode_stream(skip_special_tokens=True)
        for token in conversation.reply(tokenizer.encode(prompt).ids, stop):
            print(text.step(token) or "", end="", flush=True)
        print()


if __name__ == "__main__":
    main(pathlib.Path(sys.argv[1]))
