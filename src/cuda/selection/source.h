#pragma once

#include "codegen/source_writer.h"
#include "codegen/spelling.h"
#include "cuda/launch.h"

namespace dynotune::cuda {

/// Prints the lambda `name`, which takes `parameter` and gives `result`.
inline void print_lambda(codegen::SourceWriter& writer, std::string_view name,
                         const ir::Expr& parameter, const ir::Expr& result) {
  writer.open(fmt::format("const auto {} = [&](int at) -> {}", name, codegen::value_type(result)));
  writer.bind(parameter, "at");
  writer.line(fmt::format("return {};", writer.value(result)));
  writer.close(";");
}

/// Adds a kernel that waits for its inputs, and then runs what `writer` has printed.
inline void emit_printed(codegen::SourceWriter& writer, std::string_view helpers,
                         const Launch& launch, Emitter& emitter) {
  emit_kernel(emitter,
              fmt::format("{}extern \"C\" __global__ void __launch_bounds__({}) {}({}) {{\n"
                          "  wait_for_inputs();\n  let_next_kernel_start();\n{}}}\n",
                          helpers, launch.threads, codegen::kCudaEntry, writer.parameter_list(),
                          writer.take()),
              writer.arguments(), launch);
}

}  // namespace dynotune::cuda
