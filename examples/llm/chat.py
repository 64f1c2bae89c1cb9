"""Streams a language model's answers. Flags that are not listed here go to //examples/llm.

python chat.py FOLDER                                   # a conversation
python chat.py FOLDER "Why is the sky blue?" "Name a bird." --weights int4
"""

import argparse
import contextlib
import subprocess
import sys
from collections.abc import Iterator
from pathlib import Path

from tokenizers.decoders import DecodeStream
from transformers import AutoTokenizer

Messages = list[dict[str, str]]

BUILT = Path(__file__).resolve().parents[2] / "bazel-bin/examples/llm/llm"


class Model:
    """The server's process, with the tokenizer and the chat template of its folder."""

    def __init__(self, folder: Path, server: subprocess.Popen[str]) -> None:
        self.tokenizer = AutoTokenizer.from_pretrained(folder)
        assert server.stdin is not None
        assert server.stdout is not None
        self.prompts, self.choices = server.stdin, server.stdout
        self.asked = 0

    def encode(self, messages: Messages) -> list[int]:
        """A model with no chat template continues the text."""
        if not self.tokenizer.chat_template:
            return list(self.tokenizer.encode("".join(turn["content"] for turn in messages)))
        text = self.tokenizer.apply_chat_template(
            messages, add_generation_prompt=True, tokenize=False
        )
        return list(self.tokenizer.encode(text, add_special_tokens=False))

    def answer(self, chats: list[Messages]) -> Iterator[tuple[int, str | None]]:
        """Yields a chat's index with a piece of its answer, and at its end with None."""
        first, self.asked = self.asked, self.asked + len(chats)
        self.prompts.writelines(" ".join(map(str, self.encode(chat))) + "\n" for chat in chats)
        self.prompts.flush()
        decoders = {index: DecodeStream(skip_special_tokens=True) for index in range(len(chats))}
        while decoders:
            line = self.choices.readline()
            if not line:
                raise BrokenPipeError
            request, word, *cause = line.split()
            index = int(request) - first
            if word == "error":
                sys.exit(f"prompt {index + 1}: {' '.join(cause)}")
            if word == "end":
                del decoders[index]
                yield index, None
            else:
                yield index, decoders[index].step(self.tokenizer.backend_tokenizer, int(word)) or ""


def show(model: Model, chats: list[Messages]) -> list[str]:
    """Prints the answers in order: one as it comes, while those after it gather."""
    answers = [""] * len(chats)
    ended: set[int] = set()
    current = printed = 0
    for index, piece in model.answer(chats):
        if piece is None:
            ended.add(index)
        else:
            answers[index] += piece
        while current in ended:
            print(answers[current][printed:], end="\n\n")
            current, printed = current + 1, 0
        if current < len(chats):
            print(answers[current][printed:], end="", flush=True)
            printed = len(answers[current])
    return answers


def converse(model: Model) -> None:
    chat: Messages = []
    with contextlib.suppress(EOFError, KeyboardInterrupt):
        while True:
            chat.append({"role": "user", "content": input("> ")})
            chat.append({"role": "assistant", "content": show(model, [chat])[0]})


def main() -> int:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter, allow_abbrev=False
    )
    parser.add_argument("folder", type=Path, help="as Hugging Face publishes a model")
    parser.add_argument("prompts", nargs="*", help="before any flags; all are served at once")
    parser.add_argument("--server", type=Path, default=BUILT, help="the built //examples/llm")
    args, flags = parser.parse_known_args()
    if not args.folder.is_dir():
        parser.error(f"{args.folder} is not a folder")
    if not args.server.is_file():
        parser.error(f"{args.server} is missing: run `./dev build //examples/llm`")

    command = [args.server, f"--model={args.folder}", *flags]
    server = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True)
    # A server that has stopped has said why.
    with contextlib.suppress(BrokenPipeError), server:
        model = Model(args.folder, server)
        if args.prompts:
            show(model, [[{"role": "user", "content": prompt}] for prompt in args.prompts])
        else:
            converse(model)
    return server.wait()


if __name__ == "__main__":
    sys.exit(main())
