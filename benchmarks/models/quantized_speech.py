"""Why quantised Kokoro's sound has another length than ONNX Runtime's, and what must still hold.

A dynamic quantiser turns the last bit of a float into a whole step of its code, whenever that float
lies on the border of two codes. So whole runs can agree only as far as ONNX Runtime agrees with
itself, and an LSTM, which quantises its own state, only step by step. speech.py checks the rest.
"""

import argparse
import multiprocessing
import sys
from collections.abc import Iterator
from unittest import mock

import dynotune
import numpy as np
import onnxruntime
from check import relative_error
from speech import (
    FEATURES,
    GIVEN,
    SENTENCES,
    SPECTRUM,
    Tensors,
    kokoro,
    nudged,
    open_session,
    reference,
    with_given,
    with_outputs,
)

import onnx

# Before they are rounded to whole frames.
DURATIONS = "/encoder/Div_output_0"
# The source sums it into a phase, so a small error in it leaves nothing of the spectrum.
PITCH = "/encoder/F0_proj/Conv_output_0"
COMPARED = {"durations": DURATIONS, "pitch": PITCH, "features": FEATURES, "spectrum": SPECTRUM}
NUDGES = 16
# Our error may be this many times the largest of those.
LEEWAY = 1.5
STEP_LIMIT = 1e-6


def one_step_of(lstm: onnx.NodeProto, model: onnx.ModelProto) -> onnx.ModelProto:
    """The layer alone, from a given state."""
    node = onnx.NodeProto()
    node.CopyFrom(lstm)
    node.input[0], node.input[4:7], node.output[:] = "x", ["", "h", "c"], ["y", "next_h", "next_c"]
    graph = onnx.helper.make_graph(
        [node],
        "step",
        [onnx.helper.make_tensor_value_info(name, onnx.TensorProto.FLOAT, None) for name in "xhc"],
        [onnx.ValueInfoProto(name=name) for name in node.output[1:]],
        [each for each in model.graph.initializer if each.name in node.input],
    )
    return onnx.helper.make_model(graph, opset_imports=model.opset_import, ir_version=9)


def steps_of(
    step: onnxruntime.InferenceSession, x: np.ndarray, y: np.ndarray
) -> Iterator[tuple[Tensors, list[np.ndarray]]]:
    """Each step's inputs and results in ONNX Runtime, which must retrace its whole layer's `y`.

    The two directions take rows 0 and 1 of the batch. The others hold the sequence's extremes, so
    that the step's input is quantised as the whole sequence is.
    """
    extremes = [x[each(x) // x.shape[2], 0] for each in (np.argmin, np.argmax)]
    state = [np.zeros((2, 4, y.shape[3]), np.float32)] * 2
    for ahead, back in zip(range(len(x)), reversed(range(len(x))), strict=True):
        rows = np.stack([x[ahead, 0], x[back, 0], *extremes])[None]
        inputs = {"x": rows, "h": state[0], "c": state[1]}
        results = step.run(None, inputs)
        state = [np.repeat(each[[0, 1], [0, 1], None], 4, 1) for each in results]
        np.testing.assert_array_equal(state[0][:, 0], y[[ahead, back], [0, 1], 0])
        yield inputs, results


def check_lstms(model: onnx.ModelProto, samples: list[Tensors], device: str, route: str) -> bool:
    layers = [node for node in model.graph.node if node.op_type == "DynamicQuantizeLSTM"]
    names = [name for node in layers for name in (node.input[0], node.output[0])]
    runs = reference(with_outputs(model, list(dict.fromkeys(names))), samples)
    print("| LSTM | Steps | Worst error of a step | |\n|---|---|---|---|")
    passes = True
    for node in layers:
        step = one_step_of(node, model)
        session = open_session(step)
        cases = [
            s for run in runs for s in steps_of(session, run[node.input[0]], run[node.output[0]])
        ]
        engine = dynotune.build(step, inputs=cases[0][0], device=device, route=route)
        worst = max(
            max(map(relative_error, engine.run(inputs).values(), expected))
            for inputs, expected in cases
        )
        passes &= worst <= STEP_LIMIT
        verdict = "ok" if worst <= STEP_LIMIT else "FAILED"
        print(f"| {node.output[0]} | {len(cases)} | {worst:.1e} | {verdict} |", flush=True)
    return passes


def frames(durations: np.ndarray) -> np.ndarray:
    return np.maximum(durations.round(), 1).astype(int)


def up_to(model: onnx.ModelProto, names: list[str]) -> onnx.ModelProto:
    """With those outputs, and without the later nodes, which ONNX Runtime would run too."""
    cut = with_outputs(model, names)
    last = max(k for k, node in enumerate(cut.graph.node) if set(node.output) & set(names))
    del cut.graph.node[last + 1 :]
    return cut


def in_release_at(folder: str, model: onnx.ModelProto, samples: list[Tensors]) -> list[Tensors]:
    """From a process that imports the ONNX Runtime in `folder`."""
    with (
        mock.patch.object(sys, "path", [folder, *sys.path]),
        multiprocessing.get_context("spawn").Pool(1) as pool,
    ):
        return pool.apply(reference, (model, samples))


def check_whole_runs(
    model: onnx.ModelProto, samples: list[Tensors], device: str, route: str, other_release: str
) -> bool:
    """Ours must be as near to ONNX Runtime's as its own are, when its weights' last bits move.

    Every run predicts its own durations, and goes on with ONNX Runtime's, so that lengths agree.
    """
    timings = reference(up_to(model, [DURATIONS]), samples)
    samples = [x | {GIVEN + DURATIONS: y[DURATIONS]} for x, y in zip(samples, timings, strict=True)]
    cut = with_given(up_to(model, [*COMPARED.values()]), [DURATIONS])
    right = reference(cut, samples)
    released = in_release_at(other_release, cut, samples)
    moved = [reference(nudged(cut, seed), samples) for seed in range(NUDGES)]
    engine = dynotune.build(cut, inputs=samples[0], device=device, route=route)
    ours = [engine.run(sample) for sample in samples]

    print("| Sentence | Compared | Error | The other release | With its last bits moved | |")
    print("|---|---|---|---|---|---|")
    passes = True
    for number, (expected, *runs) in enumerate(zip(right, ours, released, *moved, strict=True), 1):
        for name, tensor in COMPARED.items():
            error, other, *own = (relative_error(run[tensor], expected[tensor]) for run in runs)
            passes &= (holds := error <= LEEWAY * max(own))
            cells = [number, name, f"{error:.2e}", f"{other:.2e}"]
            cells += [f"{min(own):.2e} to {max(own):.2e}", "ok" if holds else "FAILED"]
            print("|", " | ".join(map(str, cells)), "|")

    print_durations(right, {"Dynotune": [ours], "Other": [released], "Last bits moved": moved})
    return passes


def print_durations(right: list[Tensors], others: dict[str, list[list[Tensors]]]) -> None:
    expected = [frames(run[DURATIONS]) for run in right]
    print("| Runs | Frames of each sentence | Equal sentences | Equal phonemes |")
    print("|---|---|---|---|")
    print("| ONNX Runtime |", ", ".join(str(each.sum()) for each in expected), "| | |")
    for name, runs in others.items():
        counts = [[frames(each[DURATIONS]) for each in run] for run in runs]
        totals = [span([x.sum() for x in sentence]) for sentence in zip(*counts, strict=True)]
        equal = [[a == b for a, b in zip(run, expected, strict=True)] for run in counts]
        sentences = span([sum(each.all() for each in run) for run in equal])
        phonemes = span([sum(each.sum() for each in run) for run in equal])
        print(f"| {name} | {', '.join(totals)} | {sentences} of {len(expected)} |", end="")
        print(f" {phonemes} of {sum(each.size for each in expected)} |", flush=True)


def span(counts: list[int]) -> str:
    return f"{min(counts)} to {max(counts)}" if min(counts) < max(counts) else str(counts[0])


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("other_release", help="a folder with another release of onnxruntime")
    parser.add_argument("--device", default="cpu")
    parser.add_argument("--route", default="")
    parser.add_argument("--sentences", type=int, default=len(SENTENCES))
    args = parser.parse_args()
    voice = kokoro("model_quantized", [], [])
    samples = [voice.inputs_for(sentence) for sentence in SENTENCES[: args.sentences]]
    case = voice.model, samples, args.device, args.route
    return int(not all([check_lstms(*case), check_whole_runs(*case, args.other_release)]))


if __name__ == "__main__":
    sys.exit(main())
