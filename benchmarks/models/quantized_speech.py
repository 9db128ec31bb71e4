"""Why quantised Kokoro's sound has another length than ONNX Runtime's, and what must still hold.

A dynamic quantiser turns the last bit of a float into a whole step of its code, whenever that float
lies on the border of two codes. So whole runs can agree only as far as ONNX Runtime agrees with
itself, and an LSTM, which quantises its own state, only step by step. speech.py checks the rest.
"""

import argparse
import sys
from collections.abc import Iterator

import dynotune
import numpy as np
import onnxruntime
from check import relative_error
from speech import SENTENCES, Tensors, kokoro, nudged, open_session, reference, with_outputs

import onnx

# Before they are rounded to whole frames.
DURATIONS = "/encoder/Div_output_0"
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


def frames(durations: np.ndarray) -> int:
    return int(np.maximum(durations.round(), 1).sum())


def check_durations(
    model: onnx.ModelProto, samples: list[Tensors], device: str, route: str
) -> bool:
    """Ours must be as near to ONNX Runtime's as its own are, when its weights' last bits move."""
    cut = with_outputs(model, [DURATIONS])
    # ONNX Runtime would run the vocoder too.
    del cut.graph.node[[DURATIONS in each.output for each in cut.graph.node].index(True) + 1 :]
    right = [run[DURATIONS] for run in reference(cut, samples)]
    moved = [[run[DURATIONS] for run in reference(nudged(cut, k), samples)] for k in range(NUDGES)]
    engine = dynotune.build(cut, inputs=samples[0], device=device, route=route)
    print("| Frames | In ONNX Runtime | With its last bits moved | Error | Its own, at most | |")
    print("|---|---|---|---|---|---|")
    passes = True
    for sample, expected, *others in zip(samples, right, *moved, strict=True):
        got = engine.run(sample)[DURATIONS]
        error, own = relative_error(got, expected), max(relative_error(x, expected) for x in others)
        counts = [frames(each) for each in others]
        passes &= (holds := error <= LEEWAY * own)
        cells = [frames(got), frames(expected), f"{min(counts)} to {max(counts)}"]
        cells += [f"{error:.1e}", f"{own:.1e}", "ok" if holds else "FAILED"]
        print("|", " | ".join(map(str, cells)), "|", flush=True)
    return passes


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", default="cpu")
    parser.add_argument("--route", default="")
    parser.add_argument("--sentences", type=int, default=len(SENTENCES))
    args = parser.parse_args()
    voice = kokoro("model_quantized", [], [])
    samples = [voice.inputs_for(sentence) for sentence in SENTENCES[: args.sentences]]
    checks = (check_lstms, check_durations)
    return int(not all([each(voice.model, samples, args.device, args.route) for each in checks]))


if __name__ == "__main__":
    sys.exit(main())
