"""What a description may say, on the CPU, and the CUDA that it becomes for an absent GPU."""

import json

import dynotune
import numpy as np
import onnx.parser
import pytest
from operator_cases import (
    BAG_REFERENCE,
    HEADER,
    OPERATOR,
    assert_bags,
    bag_model,
    bags,
    call,
    kernel_tactics,
    write_example,
)

import onnx

TRUSTED = "-custom:kernel=trusted -build:effort=0"


def on_cpu(model, operators, **options):
    return dynotune.build(model, operators=operators, device="cpu", **options)


def offline(model, operator, route=TRUSTED):
    options = {"device": "offline:sm_90", "route": route, "dims": {"n": 7}}
    return dynotune.build(model, operators=operator, **options).inspect()


def inspect_example(folder, *words):
    flags = ["--device=offline:sm_90", "--dim=batch=8", OPERATOR]
    return call(folder, "inspect", "model.onnx", *flags, *words).stdout


def test_an_unknown_operator_points_the_way():
    with pytest.raises(dynotune.InputError, match=r"my.Bags \(node 'bags'\).*--operator FILE"):
        on_cpu(bag_model(), [])


def test_attributes_have_defaults_and_an_unknown_one_is_refused():
    assert_bags(on_cpu(bag_model('label = "x"'), bags()), gain=1)
    assert_bags(on_cpu(bag_model('label = "x"'), bags() | {"attributes": {"gain": 3.0}}), gain=3)
    with pytest.raises(dynotune.InputError, match="'bags' has the attribute 'gian'"):
        on_cpu(bag_model("gian = 2.0"), bags())


def test_a_model_is_a_reference_and_its_inputs_take_attributes():
    reference = onnx.parser.parse_model(
        HEADER
        + "(float[n] x, float by) => (y) <float one = {1}> { z = Mul(x, by) y = Add(z, one) }"
    )
    operator = {"name": "Stretch", "reference": reference, "attributes": {"by": None}}
    text = "({}[3] x) => (y) {{ y = Stretch<by = 4.0>(x) }}"
    engine = on_cpu(onnx.parser.parse_model(HEADER + text.format("float")), operator)
    np.testing.assert_array_equal(engine.run({"x": np.float32([1, 2, 3])})["y"], [5, 9, 13])
    with pytest.raises(dynotune.InputError, match="takes float32 as input 'x', not float64"):
        on_cpu(onnx.parser.parse_model(HEADER + text.format("double")), operator)


def test_a_reference_may_use_another_custom_operator():
    outer = onnx.parser.parse_function(
        """<domain: "my", opset_import: ["" : 19, "my" : 1]> Outer (t, i) => (m, z) {
          m, z = my.Bags<gain = 2.0>(t, i)
        }"""
    )
    model = bag_model()
    model.graph.node[0].op_type = "Outer"
    del model.graph.node[0].attribute[:]
    assert_bags(on_cpu(model, [bags(), {"name": "my.Outer", "reference": outer}]))


def test_the_models_own_function_can_be_the_reference():
    model, operator = bag_model(), bags()
    del operator["reference"]
    with pytest.raises(dynotune.InputError, match="my.Bags has no reference"):
        on_cpu(model, operator)
    model.functions.append(onnx.parser.parse_function(BAG_REFERENCE))
    assert len(kernel_tactics(offline(model, operator))) == 2


def test_source_in_a_model_is_ignored():
    model = bag_model()
    model.functions.append(onnx.parser.parse_function(BAG_REFERENCE))
    stored = {"name": "my.Bags", "cuda": bags()["cuda"]}
    model.metadata_props.add(key="dynotune.operator", value=json.dumps(stored))
    assert kernel_tactics(offline(model, [])) == []
    with pytest.raises(dynotune.InputError, match="constants.LABEL: expected a number"):
        offline(bag_model('label = "x"'), bags(constants={"LABEL": "label"}))


@pytest.mark.parametrize("kind", ["float", "float16", "bfloat16", "double"])
def test_each_launch_is_compiled_for_the_nodes_types(kind):
    steps = offline(bag_model(kind=kind), bags())["plans"][0]["steps"]
    assert [step["tactic"] for step in steps] == ["custom:SKIPPED=0:THREADS=32"] * 2
    launches = [(each["parameters"]["grid"], each["parameters"]["shared_bytes"]) for each in steps]
    assert launches == [([2, 7, 1], 20), ([11, 1, 1], 0)]
    assert steps[1]["after"] == [0]


def test_configurations_that_cannot_run_give_way():
    report = offline(bag_model(), bags(parameters={"THREADS": [2048, 0, 64], "SKIPPED": 0}))
    assert set(kernel_tactics(report)) == {"custom:SKIPPED=0:THREADS=64"}
    assert "cannot be launched in blocks of [2048, 1, 1]" in report["plans"][0]["remarks"][0]
    report = offline(bag_model(), bags(conditions=["T == 'float16'"]))
    assert kernel_tactics(report) == []
    assert "meets the conditions" in report["plans"][0]["remarks"][0]


def test_a_kernel_that_cannot_be_checked_is_not_taken(tmp_path):
    write_example(tmp_path)
    words = ["build", "model.onnx", "-o", "a.engine", "--target=sm_90", "--dim=batch=8", OPERATOR]
    assert "-custom:kernel=trusted" in call(tmp_path, *words, "--route=-build:effort=0").stderr
    assert kernel_tactics(json.loads(call(tmp_path, "inspect", "a.engine", "--json").stdout)) == []


def test_the_example_is_one_step_between_its_products(tmp_path):
    write_example(tmp_path)
    tactic = "custom:ROWS_PER_BLOCK=4:WARPS=2"
    route = f"--route={TRUSTED} -tactic@norm={tactic} -precision=fp16"
    steps = json.loads(inspect_example(tmp_path, route, "--json"))["plans"][0]["steps"]
    (own,) = [step for step in steps if step["site"] == "norm"]
    assert own["tactic"] == tactic
    assert (own["parameters"]["threads"], own["parameters"]["block_yz"]) == (64, [4, 1])
    assert "#define COLUMNS 256" in inspect_example(tmp_path, route, "--dump-after=emit")


def test_files_from_windows_and_their_headers(tmp_path):
    write_example(tmp_path)
    source = tmp_path / "add_rms_norm.cu"
    (tmp_path / "body.cuh").write_text("#pragma once\n" + source.read_text())
    source.write_text('#include "body.cuh"\n#include "body.cuh"\n')
    for path in (source, tmp_path / "body.cuh", tmp_path / "add_rms_norm.json"):
        path.write_text(path.read_text(), encoding="utf-8-sig", newline="\r\n")
    assert "custom:ROWS_PER_BLOCK=1:WARPS=4" in inspect_example(tmp_path, f"--route={TRUSTED}")
    source.write_text('#include "body.cuh"\nint broken = ;\n')
    assert "add_rms_norm.cu(2)" in inspect_example(tmp_path, f"--route={TRUSTED}")


@pytest.mark.parametrize(
    ("operator", "complaint"),
    [
        (bags(paramters={}), r"cuda.paramters: unknown key; the nearest is 'parameters'"),
        (bags(file="a.cu"), "either 'file' or 'source'"),
        (bags(outputs=["means"]), "the kernel has 3 inputs and 1 outputs"),
        (bags(types={"T": "tabel"}), "'tabel' is no input or output"),
        (bags(parameters={"table": [1]}), "the name 'table' is taken"),
        (bags(parameters={"A": range(200), "B": range(200)}), "40000 configurations"),
        (bags(constants={"A": "B", "B": "A"}), "in a circle"),
        (bags(conditions=["THREDS > 1"]), r"conditions\[0\].*THREDS"),
        (bags(launches=[]), "launches: give at least one"),
        (bags() | {"reference": b"text"}, "the reference of my.Bags: it is neither"),
        (bags() | {"reference": "absent.onnx"}, r"\$.reference: .*absent.onnx"),
        ([bags(), bags()], "described twice"),
    ],
)
def test_a_fault_is_named(operator, complaint):
    with pytest.raises(dynotune.InputError, match=complaint):
        offline(bag_model(), operator)
