"""trtexec lines as people type them."""

import numpy as np
import pytest
from exec_cases import BRIEF, WIDTH, Bench

import onnx
from onnx import parser

HEADER = '<opset_import: ["" : 19]> g '


@pytest.fixture
def bench(tmp_path):
    return Bench(tmp_path)


def run_text(bench, text, *flags, code=0):
    onnx.save(parser.parse_model(HEADER + text), bench.folder / "text.onnx")
    return bench.run(
        "--onnx=text.onnx", "--device=cpu", "--exportOutput=y.json", *BRIEF, *flags, code=code
    )


def test_values_that_change_nothing_pass_in_silence(bench):
    flags = "--sparsity=disable --useDLACore=-1 --hardwareCompatibilityLevel=none --directIO"
    flags += " --refit --allocationStrategy=static --runtimePlatform=SameAsBuild --maxTactics=-1"
    assert "[W]" not in bench.build(*flags.split()).stderr


def test_flags_with_no_effect_are_each_named(bench):
    flags = ["--preview=+aliasedPluginIO1003", "--allocationStrategy=runtime", "--vc"]
    flags += ["--sparsity=enable", "--tempdir=x", "--timeDeserialize", "--useManagedMemory"]
    warnings = bench.build(*flags).stderr
    assert all(f"{flag.split('=')[0]} has no effect" in warnings for flag in flags)


@pytest.mark.parametrize(
    ("flag", "way_out"),
    [("--markDebug=m", "--output-tensor"), ("--useDLACore=0", "GPU"), ("--cpuOnly", "--target")],
)
def test_a_refusal_gives_the_way_out(bench, flag, way_out):
    assert way_out in bench.build(flag, code=1).stderr


def test_flags_that_stand_for_knobs(bench):
    log = bench.build(
        "--tacticSources=-CUDNN,+cublas_lt,-JIT_CONVOLUTIONS", "--maxTactics=2"
    ).stdout
    assert "'-build:effort=1 -library:cublaslt=on -library:cudnn=off'" in log


def test_inputs_and_outputs_take_other_types_and_the_engine_keeps_them(bench):
    x = bench.random.standard_normal((4, WIDTH)).astype(np.float16)
    x.tofile(bench.folder / "x")
    formats = ["--inputIOFormats=fp16:chw", "--outputIOFormats=fp16:chw,int32:chw"]
    bench.build(*formats, "--saveEngine=e", "--skipInference")

    def check(*flags):
        bench.run(
            "--loadEngine=e", "--loadInputs=in:0:x", "--dumpRawBindingsToFile", *BRIEF, *flags
        )
        expected = np.maximum(x.astype(np.float32) @ bench.weights, 0)
        y = np.fromfile(bench.folder / "y.output.4.16.fp16.raw", np.float16)
        np.testing.assert_allclose(y.reshape(4, WIDTH), expected, rtol=1e-3, atol=1e-5)
        top = np.fromfile(bench.folder / "top.output.4.int32.raw", np.int32)
        np.testing.assert_array_equal(top, expected.argmax(1))

    check(*formats)
    assert (bench.folder / "in_0.input.4.16.fp16.raw").exists()
    bench.write_model()
    check("--refitFromOnnx=model.onnx")


def test_layers_take_their_own_precisions(bench):
    def precision(*flags):
        bench.build("--fp16", "--exportLayerInfo=l.json", "--profilingVerbosity=verbose", *flags)
        return bench.json("l.json")["Layers"][0]["Precision"]

    obey = "--precisionConstraints=obey"
    assert precision(obey, "--layerPrecisions=*:fp32") == "fp32"
    assert precision(obey, "--layerPrecisions=*:fp32,den*:bf16") == "bf16"
    assert precision("--layerPrecisions=*:fp32") == "fp16"
    assert "from 'other'" in bench.build(obey, "--layerOutputTypes=other:fp32").stderr


def test_the_flags_for_shapes_give_a_shape_tensors_values(bench):
    text = "(float[12] x, int64[2] size) => (float y) { y = Reshape(x, size) }"
    ranges = ["--minShapes=size:1x12", "--optShapes=size:3x4", "--maxShapes=size:12x12"]
    run_text(bench, text, *ranges, "--saveEngine=e")
    assert bench.json("y.json")[0]["dimensions"] == "3x4"
    for shapes, dimensions in [("size:2x6", "2x6"), ("size:2", "3x4")]:
        bench.run("--loadEngine=e", f"--shapes={shapes}", "--exportOutput=y.json", *BRIEF)
        assert bench.json("y.json")[0]["dimensions"] == dimensions


def test_an_input_that_chooses_a_branch_is_true(bench):
    text = """(float[2] x, bool[1] cached) => (float y) {
        y = If(cached) <then_branch = a () => (float p) { p = Concat<axis = 0>(x, x) },
                        else_branch = b () => (float q) { q = Neg(x) }> }"""
    assert "set to true" in run_text(bench, text).stderr
    assert bench.json("y.json")[0]["dimensions"] == "4"


@pytest.mark.parametrize(
    ("flag", "precision"), [("--int8",) * 2, ("--int4",) * 2, ("--best", "--int8")]
)
def test_integer_flags_calibrate_a_float_model_on_its_inputs(bench, flag, precision):
    weights = np.random.default_rng(0).standard_normal(32 * 16).round(2).tolist()
    text = f"""(float[4,32] x) => (float y) <float[32,16] w = {{{str(weights)[1:-1]}}}> {{
        y = MatMul(x, w) }}"""
    np.random.default_rng(1).standard_normal((4, 32), np.float32).tofile(bench.folder / "x.raw")
    log = run_text(bench, text, flag, "--loadInputs=x:x.raw").stdout
    assert f"-precision={precision[2:]}" in log
    if flag != "--best":
        assert "needs real sample inputs" in run_text(bench, text, flag, code=1).stderr
    else:
        narrower = run_text(bench, text, flag, "--int4", "--loadInputs=x:x.raw").stdout
        assert "-precision=int4" in narrower


def test_int8_is_accepted_for_a_quantised_model(bench):
    text = """(float[2] x) => (float y) <float s = {0.5}> {
        q = QuantizeLinear(x, s)
        y = DequantizeLinear(q, s) }"""
    run_text(bench, text, "--int8", "--fp16")
    assert all(2 * value % 1 == 0 for value in bench.json("y.json")[0]["values"])
