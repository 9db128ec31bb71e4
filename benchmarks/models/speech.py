"""Compares speech synthesisers with ONNX Runtime, on sentences of several lengths.

usage: PYTHONPATH=build/python python speech.py [VOICE...] [--device cpu]

Each model is fetched from Hugging Face, and built for the first sentence alone. It needs espeak-ng.
These models magnify rounding, so an error is set beside ONNX Runtime's own: how far its result
moves when each float weight moves by its last bit.
"""

import argparse
import copy
import json
import subprocess
import sys
from collections.abc import Callable
from dataclasses import dataclass
from itertools import chain
from pathlib import Path

import dynotune
import huggingface_hub
import numpy as np
import onnxruntime
from check import LIMITS, relative_error

import onnx

Tensors = dict[str, np.ndarray]

# From the openings of Moby-Dick and Pride and Prejudice, both in the public domain.
SENTENCES = [
    "Call me Ishmael.",
    "Never mind how long precisely.",
    "Some years ago.",
    "Nothing particular to interest me on shore.",
    "It is a truth universally acknowledged.",
    "Having little or no money in my purse.",
]
GIVEN = "given:"
# An error may be this many times ONNX Runtime's own.
LEEWAY = 4

KOKORO = "onnx-community/Kokoro-82M-v1.0-ONNX"
# What the durations are read from.
TIMING = "/encoder/predictor/lstm/Transpose_2_output_0"
# The vocoder's two inputs. Its Atan turns the last bit of a silent band into any phase.
FEATURES = "/decoder/decoder/generator/LeakyRelu_output_0"
SPECTRUM = "/decoder/decoder/generator/STFT_output_0"
PHASES = "/decoder/decoder/generator/Concat_3_output_0"


@dataclass
class Voice:
    model: onnx.ModelProto
    inputs_for: Callable[[str], Tensors]
    # The tensors that are compared.
    outputs: list[str]
    # Those that the nodes after them get from ONNX Runtime.
    given: list[str]
    limit: float = LIMITS["float32"]


def phonemes(sentence: str) -> str:
    command = ["espeak-ng", "-q", "--ipa", "-v", "en-us", sentence]
    return subprocess.run(command, capture_output=True, text=True, check=True).stdout.strip() + "."


def piper() -> Voice:
    name = "en/en_US/ljspeech/medium/en_US-ljspeech-medium.onnx"
    settings = huggingface_hub.hf_hub_download("rhasspy/piper-voices", name + ".json")
    ids = json.loads(Path(settings).read_text())["phoneme_id_map"]

    def inputs_for(sentence: str) -> Tensors:
        tokens = [ids[each][0] for each in "_".join(f"^{phonemes(sentence)}$")]
        return {
            "input": np.array([tokens]),
            "input_lengths": np.array([len(tokens)]),
            # No noise in the sound or in the durations, at the usual speed.
            "scales": np.array([0, 1, 0], np.float32),
        }

    model = onnx.load(huggingface_hub.hf_hub_download("rhasspy/piper-voices", name))
    return Voice(model, inputs_for, ["output"], [])


def kokoro(file: str, outputs: list[str], given: list[str]) -> Voice:
    tokenizer = huggingface_hub.hf_hub_download(KOKORO, "tokenizer.json")
    ids = json.loads(Path(tokenizer).read_text())["model"]["vocab"]
    style = np.random.default_rng(0).normal(0, 0.1, (1, 256)).astype(np.float32)

    def inputs_for(sentence: str) -> Tensors:
        tokens = [ids[each] for each in f"${phonemes(sentence)}$" if each in ids]
        return {"input_ids": np.array([tokens]), "style": style, "speed": np.ones(1, np.float32)}

    model = onnx.load(huggingface_hub.hf_hub_download(KOKORO, f"onnx/{file}.onnx"))
    return Voice(model, inputs_for, outputs, given)


def kokoro_by_layer() -> Voice:
    """One code that rounds the other way changes all after it, so each layer starts afresh."""
    voice = kokoro("model_quantized", [], [])
    quantizers = ("DynamicQuantizeLinear", "DynamicQuantizeLSTM")
    computed = {name for node in voice.model.graph.node for name in node.output}
    rounded = {node.input[0] for node in voice.model.graph.node if node.op_type in quantizers}
    # An LSTM also rounds its own state, so quantized_speech.py checks each of its steps.
    recurrent = {node.output[0] for node in voice.model.graph.node if node.op_type == quantizers[1]}
    voice.given = sorted(rounded & computed | recurrent)
    voice.outputs = sorted(rounded & computed - recurrent - {PHASES}) + ["waveform"]
    return voice


def kokoro_integers() -> Voice:
    """From the same floats, the scales, the codes and their sums must be the very same."""
    voice = kokoro_by_layer()
    exact = ("DynamicQuantizeLinear", "MatMulInteger", "ConvInteger")
    voice.outputs = [
        x for node in voice.model.graph.node if node.op_type in exact for x in node.output
    ]
    voice.limit = 0
    return voice


VOICES: dict[str, Callable[[], Voice]] = {
    "piper": piper,
    "kokoro": lambda: kokoro("model", [FEATURES, SPECTRUM], []),
    "kokoro_vocoder": lambda: kokoro("model", ["waveform"], [SPECTRUM]),
    "kokoro_quantized": lambda: kokoro("model_quantized", [FEATURES], [TIMING]),
    "kokoro_quantized_layers": kokoro_by_layer,
    "kokoro_quantized_integers": kokoro_integers,
}


def with_outputs(model: onnx.ModelProto, names: list[str]) -> onnx.ModelProto:
    changed = copy.deepcopy(model)
    del changed.graph.output[:]
    changed.graph.output.extend(onnx.ValueInfoProto(name=name) for name in names)
    return changed


def with_given(model: onnx.ModelProto, names: list[str]) -> onnx.ModelProto:
    """The nodes that read one of those tensors read a new input instead."""
    changed = copy.deepcopy(model)
    for node in changed.graph.node:
        node.input[:] = [GIVEN + name if name in names else name for name in node.input]
    changed.graph.input.extend(
        onnx.helper.make_tensor_value_info(GIVEN + name, onnx.TensorProto.FLOAT, None)
        for name in names
    )
    return changed


def nudged(model: onnx.ModelProto, seed: int = 0) -> onnx.ModelProto:
    """Each float weight moves to the next float32, up or down."""
    changed = copy.deepcopy(model)
    random = np.random.default_rng(seed)
    for weight in changed.graph.initializer:
        array = onnx.numpy_helper.to_array(weight)
        # Smaller ones are scales and bounds, which may decide a shape.
        if array.dtype == np.float32 and array.size > 32:
            towards = random.choice(np.array([-np.inf, np.inf], np.float32), array.shape)
            weight.CopyFrom(onnx.numpy_helper.from_array(np.nextafter(array, towards), weight.name))
    return changed


def open_session(model: onnx.ModelProto) -> onnxruntime.InferenceSession:
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    options.log_severity_level = 3
    return onnxruntime.InferenceSession(model.SerializeToString(), options)


def reference(model: onnx.ModelProto, samples: list[Tensors]) -> list[Tensors]:
    session = open_session(model)
    names = [output.name for output in model.graph.output]
    return [dict(zip(names, session.run(names, each), strict=True)) for each in samples]


def case_of(name: str, count: int) -> tuple[onnx.ModelProto, Voice, list[Tensors]]:
    voice = VOICES[name]()
    samples = [voice.inputs_for(sentence) for sentence in SENTENCES[:count]]
    if voice.given:
        values = reference(with_outputs(voice.model, voice.given), samples)
        for sample, tensors in zip(samples, values, strict=True):
            sample.update({GIVEN + key: tensor for key, tensor in tensors.items()})
    return with_outputs(with_given(voice.model, voice.given), voice.outputs), voice, samples


def save(name: str, count: int, folder: Path) -> None:
    """As check.py and provider.py take a model."""
    model, _, samples = case_of(name, count)
    folder.mkdir(parents=True, exist_ok=True)
    onnx.save(model, folder / "model.onnx")
    for number, sample in enumerate(samples):
        np.savez(folder / f"inputs{number or ''}.npz", allow_pickle=False, **sample)


def check(name: str, count: int, device: str, route: str) -> bool:
    model, voice, samples = case_of(name, count)
    expected = reference(model, samples)
    moved = reference(nudged(model), samples)

    engine = dynotune.build(model, inputs=samples[0], device=device, route=route)
    if len(voice.given) > 1:
        # Each given tensor's length would be a range of its own.
        others = (dynotune.build(model, inputs=x, device=device, route=route) for x in samples[1:])
        got = [each.run(x) for each, x in zip(chain([engine], others), samples, strict=True)]
    else:
        got = [engine.run(sample) for sample in samples]

    def worst(results: list[Tensors], output: str) -> float:
        pairs = zip(results, expected, strict=True)
        return max(relative_error(each[output], right[output]) for each, right in pairs)

    rows = sorted((worst(got, each), worst(moved, each), each) for each in voice.outputs)
    passes = all(
        error <= max(voice.limit, LEEWAY * own) and np.isfinite(error) for error, own, _ in rows
    )
    for error, own, output in rows[-3:]:
        print(f"| {name} | {output} | {error:.1e} | {own:.1e} | {engine.compilations} |", end="")
        print(" ok |" if passes else " FAILED |", flush=True)
    return passes


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("voices", nargs="*", help=f"of {', '.join(VOICES)}; by default all")
    parser.add_argument("--device", default="cpu")
    parser.add_argument("--route", default="")
    parser.add_argument("--sentences", type=int, default=len(SENTENCES))
    parser.add_argument("--save", type=Path, help="only write each into a folder under this one")
    args = parser.parse_args()
    if unknown := set(args.voices) - set(VOICES):
        parser.error(f"no voice {', '.join(sorted(unknown))}")
    if args.save:
        for name in args.voices or VOICES:
            save(name, args.sentences, args.save / name)
        return 0
    print("| Model | Tensor | Relative L2 error | ONNX Runtime's own | Compilations | |")
    print("|---|---|---|---|---|---|")
    results = [
        check(each, args.sentences, args.device, args.route) for each in args.voices or VOICES
    ]
    return int(not all(results))


if __name__ == "__main__":
    sys.exit(main())
