"""Tag people's names with a small DistilBERT model. It runs on numpy, since torch would add gigabytes to an app."""

import json
import os
import re
from collections.abc import Iterator
from pathlib import Path

import numpy as np
from huggingface_hub import hf_hub_download, try_to_load_from_cache  # type: ignore[import-not-found, unused-ignore]
from numpy.typing import NDArray
from safetensors.numpy import load_file  # type: ignore[import-not-found, unused-ignore]

MODEL = "dslim/distilbert-NER"
REVISION = "dfa2838a127384aabb82ed7719e16dab84c42a2a"  # other weights would find other names
FOLDER_VARIABLE = "TRACEPIN_NAMES_MODEL"
WORD = re.compile(r"[^\W_\u4e00-\u9fff]+|\S")  # as the model was taught: a mark or an ideograph stands alone
WINDOW_WORDS, OVERLAP_WORDS = 125, 10
MAX_WORD_TOKENS, MAX_TOKEN_CHARS = 4, 20  # so that a window fits the model's 512 positions
AROUND_NAMES = {"Hi", "Hey", "Hello", "Dear", "Best", "Thanks", "Mr", "Mrs", "Ms", "Dr"}  # the model takes them along

Array = NDArray[np.float32]


class NameModel:
    def __init__(self) -> None:
        config = json.loads(Path(_file("config.json")).read_bytes())
        self._layers, self._heads = config["n_layers"], config["n_heads"]
        self._person_labels = [config["label2id"][label] for label in ("B-PER", "I-PER")]
        weights = load_file(_file("model.safetensors"))
        self._weights: dict[str, Array] = {name.removeprefix("distilbert."): each for name, each in weights.items()}
        tokens = Path(_file("vocab.txt")).read_text(encoding="utf-8").split("\n")
        self._vocabulary = {token: number for number, token in enumerate(tokens)}

    def names_in(self, text: str) -> Iterator[str]:
        """Give each word that is part of a person's name."""
        words = WORD.findall(text)
        for start in range(0, max(1, len(words) - OVERLAP_WORDS), WINDOW_WORDS - OVERLAP_WORDS):
            window = words[start : start + WINDOW_WORDS]
            if any(map(_could_be_name, window)):
                yield from filter(_could_be_name, self._tagged(window))

    def _tagged(self, words: list[str]) -> Iterator[str]:
        tokens, firsts = [self._vocabulary["[CLS]"]], []
        for word in words:
            firsts.append(len(tokens))
            tokens += self._tokens(word)
        chances = _softmax(self._scores([*tokens, self._vocabulary["[SEP]"]]))[:, self._person_labels].sum(axis=1)
        return (word for word, first in zip(words, firsts, strict=True) if chances[first] > 0.5)

    def _tokens(self, word: str) -> list[int]:
        """Split a word into the longest pieces that the vocabulary has. All but the first are marked with ##."""
        tokens: list[int] = []
        while word and len(tokens) < MAX_WORD_TOKENS:
            mark = "##" if tokens else ""
            lengths = range(min(len(word), MAX_TOKEN_CHARS), 0, -1)
            length = next((each for each in lengths if mark + word[:each] in self._vocabulary), None)
            if length is None:
                return [self._vocabulary["[UNK]"]]
            tokens.append(self._vocabulary[mark + word[:length]])
            word = word[length:]
        return tokens

    def _scores(self, tokens: list[int]) -> Array:
        words = self._weights["embeddings.word_embeddings.weight"][tokens]
        positions = self._weights["embeddings.position_embeddings.weight"][: len(tokens)]
        state = self._normalised(words + positions, "embeddings.LayerNorm")
        for number in range(self._layers):
            layer = f"transformer.layer.{number}"
            state = self._normalised(state + self._attention(state, f"{layer}.attention"), f"{layer}.sa_layer_norm")
            hidden = _gelu(self._linear(state, f"{layer}.ffn.lin1"))
            state = self._normalised(state + self._linear(hidden, f"{layer}.ffn.lin2"), f"{layer}.output_layer_norm")
        return self._linear(state, "classifier")

    def _attention(self, state: Array, name: str) -> Array:
        queries, keys, values = (
            self._linear(state, f"{name}.{part}_lin").reshape(len(state), self._heads, -1).swapaxes(0, 1)
            for part in "qkv"
        )
        shares = _softmax(queries @ keys.swapaxes(1, 2) / queries.shape[-1] ** 0.5)
        return self._linear((shares @ values).swapaxes(0, 1).reshape(state.shape), f"{name}.out_lin")

    def _linear(self, state: Array, name: str) -> Array:
        return state @ self._weights[f"{name}.weight"].T + self._weights[f"{name}.bias"]

    def _normalised(self, state: Array, name: str) -> Array:
        centred = state - state.mean(axis=-1, keepdims=True)
        scaled: Array = centred / np.sqrt(centred.var(axis=-1, keepdims=True) + 1e-12)
        return scaled * self._weights[f"{name}.weight"] + self._weights[f"{name}.bias"]


def _could_be_name(word: str) -> bool:
    return len(word) > 1 and word.isalpha() and word[0].isupper() and word not in AROUND_NAMES


def _softmax(scores: Array) -> Array:
    powers = np.exp(scores - scores.max(axis=-1, keepdims=True))
    shares: Array = powers / powers.sum(axis=-1, keepdims=True)
    return shares


def _gelu(state: Array) -> Array:
    """Apply GELU in its usual approximation, as numpy has no error function."""
    gate: Array = np.tanh(0.79788456 * (state + 0.044715 * state * state * state))
    return state * (gate + 1) / 2


def _file(name: str) -> str:
    """Find one of the model's files. Once it is downloaded, the network is not asked again."""
    if folder := os.environ.get(FOLDER_VARIABLE):
        return str(Path(folder, name))
    cached = try_to_load_from_cache(MODEL, name, revision=REVISION)
    return cached if isinstance(cached, str) else str(hf_hub_download(MODEL, name, revision=REVISION))
