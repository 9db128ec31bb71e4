"""The worked example, a second operator with more kinds of argument, and ways to run them."""

import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import onnx.parser

import onnx

BUILD = Path(os.environ.get("DYNOTUNE_BUILD", "build")).resolve()
EXAMPLE = Path(__file__).resolve().parents[2] / "examples/custom_operator"
OPERATOR = "--operator=add_rms_norm.json"
HEADER = '<ir_version: 10, opset_import: ["" : 19, "my" : 1]> g '

# The mean of each bag of rows of a table, and how many of its indices are 0.
BAG_REFERENCE = """<domain: "my", opset_import: ["" : 19]>
Bags <label, gain: float = 1.0> (table, indices, bias) => (means, zeros) {
  rows = Gather(table, indices)
  one = Constant<value_ints = [1]>()
  mean = ReduceMean<keepdims = 0>(rows, one)
  wide = Constant<value_float: float = @gain>()
  factor = CastLike(wide, table)
  means = Mul(mean, factor)
  zero = Constant<value_int = 0>()
  hits = Equal(indices, zero)
  counted = Cast<to = 6>(hits)
  zeros = ReduceSum<keepdims = 0>(counted, one)
}"""
BAG_SOURCE = """
#include <cstdint>
extern __shared__ int staged[];
static __device__ float sigmoid(float x) { return x; }

template <class Real>
__global__ void __launch_bounds__(256) add(const Real* table, const long long* indices,
                                           void* sums, int32_t* zeros) {
  for (int k = threadIdx.x; k < BAG; k += blockDim.x) staged[k] = indices[blockIdx.y * BAG + k];
  __syncthreads();
  const int column = blockIdx.x * blockDim.x + threadIdx.x;
  float sum = 0;
  int count = 0;
  for (int k = 0; k < BAG; ++k) {
    if (column < WIDTH) sum += float(table[staged[k] * WIDTH + column]);
    count += staged[k] == 0;
  }
  if (column < WIDTH) static_cast<float*>(sums)[blockIdx.y * WIDTH + column] = sigmoid(sum);
  if (column == 0) zeros[blockIdx.y] = count;
}

extern "C" __global__ void scale(const void* sums, const T* bias, T* means, int count, float by) {
  const int at = blockIdx.x * THREADS + threadIdx.x;
  if (at < count - SKIPPED && bias == nullptr) means[at] = T(((const float*)sums)[at] * by);
}
"""


def bags(**changes):
    cuda = {
        "source": BAG_SOURCE,
        "inputs": ["table", "indices", "bias"],
        "outputs": ["means", "zeros"],
        "types": {"T": "table"},
        "parameters": {"THREADS": [32, 64], "SKIPPED": [0]},
        "constants": {"BAG": "indices[1]", "WIDTH": "table[1]", "ALL": "WIDTH * indices[0]"},
        "conditions": ["bias == None"],
        "workspace_bytes": "4 * ALL",
        "launches": [
            {
                "function": "add",
                "arguments": ["table", "indices", "workspace", "zeros"],
                "grid": ["ceil(WIDTH / THREADS)", "indices[0]"],
                "block": ["THREADS"],
                "shared_bytes": "4 * BAG",
            },
            {
                "function": "scale",
                "arguments": ["workspace", "bias", "means", "ALL", "gain / BAG"],
                "grid": ["ceil(ALL / THREADS)"],
                "block": ["THREADS"],
            },
        ],
        "check": {"values": {"indices": [0, "table[0] - 1"]}},
    }
    reference = onnx.parser.parse_function(BAG_REFERENCE)
    return {"name": "my.Bags", "reference": reference, "cuda": cuda | changes}


def bag_model(attributes="gain = 2.0", kind="float"):
    return onnx.parser.parse_model(
        HEADER
        + f"""({kind}[9, 50] table, int64[n, 5] indices) => (means, zeros) {{
          [bags] means, zeros = my.Bags<{attributes}>(table, indices)
        }}"""
    )


def assert_bags(engine, dtype=np.float32, gain=2):
    random = np.random.default_rng(0)
    table, indices = random.normal(size=(9, 50)).astype(dtype), random.integers(0, 9, (7, 5))
    results = engine.run({"table": table, "indices": indices})
    tolerance = 1e-5 if dtype == np.float32 else 1e-2
    wanted = gain * table.astype(float)[indices].mean(1)
    np.testing.assert_allclose(results["means"], wanted, atol=tolerance)
    np.testing.assert_array_equal(results["zeros"], (indices == 0).sum(1))
    assert (results["means"].dtype, results["zeros"].dtype) == (dtype, np.int32)


def write_example(folder):
    subprocess.run([sys.executable, EXAMPLE / "write_models.py", folder], check=True)


def example_case(folder, batch):
    """An input of the example's model, and its output."""
    graph = onnx.load(folder / "model.onnx").graph
    weights = {each.name: onnx.numpy_helper.to_array(each) for each in graph.initializer}
    x = np.random.default_rng(batch).normal(size=(batch, 256)).astype(np.float32)
    stream = x @ weights["first"].astype(float) + x
    normed = stream / np.sqrt((stream**2).mean(1, keepdims=True) + 1e-6) * weights["gain"]
    return x, stream + normed @ weights["second"]


def assert_example(folder, engine, batch, tolerance=1e-4):
    x, y = example_case(folder, batch)
    np.testing.assert_allclose(engine.run({"x": x})["y"], y, atol=tolerance)


def call(folder, *words, code=0, program="dynotune", **environment):
    done = subprocess.run(
        [BUILD / "bin" / program, *words],
        cwd=folder,
        capture_output=True,
        text=True,
        env=os.environ | environment,
    )
    assert done.returncode == code, done.stdout + done.stderr
    return done


def kernel_tactics(report):
    steps = [step for plan in report["plans"] for step in plan["steps"]]
    return [step["tactic"] for step in steps if step["tactic"].startswith("custom")]
