#include "codegen/cuda_kernel.h"

#include "base/error.h"
#include "codegen/spelling.h"
#include "ir/extents.h"
#include "ir/transform.h"

namespace dynotune::codegen {
namespace {

const Knob kEarlyConstants({
    .name = "loop:early_constants",
    .values = {"on", "off"},
    .help =
        "Let a small generated kernel load its constants while the kernel before it still runs.",
    .gain = 0.002,
});

const Knob kEarlyStart({
    .name = "loop:start_next",
    .values = {"after_wait", "at_once", "at_end"},
    .help = "When a generated kernel lets the next one start: once its own inputs are ready, as it "
            "starts itself, or as it ends.",
    .gain = 0.002,
});

// Larger kernels are bound by throughput, and need the registers for occupancy.
constexpr std::int64_t kMostThreadsForEarlyLoads = 1 << 16;

/// Returns the test that the thread has an item; spare threads repeat the last one, since they
/// must reach every barrier and shuffle.
std::string bind_thread(SourceWriter& writer, const GpuSchedule& schedule) {
  const int per_block = schedule.threads / schedule.members();
  const bool members_adjoin = schedule.member_stride == 1 && schedule.members() > 1;
  const std::string_view type = value_type(ir::Expr(schedule.blocks() * per_block));
  writer.line(fmt::format(
      "const {0} slot = ({0})blockIdx.x * {1} + threadIdx.x {2};", type, per_block,
      members_adjoin ? fmt::format("/ {}", schedule.members()) : fmt::format("% {}", per_block)));
  writer.line(
      fmt::format("const {0} item = integer_min<{0}>(slot, {1});", type, schedule.items() - 1));
  writer.line(fmt::format("const int member = threadIdx.x / {} % {};", schedule.member_stride,
                          schedule.members()));
  writer.bind(schedule.item, "item");
  writer.bind(schedule.member, "member");
  return schedule.items() % per_block == 0 ? "" : "slot == item";
}

/// Threads whose results are all padding leave at once. The first block stays, since the kernel
/// must not end before the one that it waits for.
void leave_if_idle(SourceWriter& writer, const GpuSchedule& schedule) {
  ir::Expr has_work = ir::integer_constant(DType::boolean, 0);
  std::set<ir::ExprId> seen;
  for (const std::vector<Store>& share : schedule.stores) {
    for (const Store& store : share) {
      const ir::Expr test = ir::conjuncts_over(store.condition, schedule.item->free_variables);
      if (seen.insert(test->id).second) has_work = has_work || test;
    }
  }
  if (!has_work->has_extent) return;
  const std::string stays = writer.value(has_work) + " || blockIdx.x == 0";
  writer.line(
      fmt::format("if (!{}({})) return;", schedule.members() > 1 ? "__syncthreads_or" : "", stays));
}

}  // namespace

CudaKernel print_cuda_kernel(const ir::Kernel& kernel, const std::vector<ir::Buffer>& buffers,
                             const GpuTuning& tuning, Choices& choices) {
  const GpuSchedule schedule = schedule_for_gpu(kernel, buffers, tuning);
  const ir::Buffer& result = buffers[kernel.buffer];
  const std::vector<ir::Store> stores = kernel.stores();
  std::vector<ir::Expr> values;
  std::vector<Store> all_shares;
  for (size_t k = 0; k < stores.size(); ++k) {
    values.push_back(stores[k].value);
    std::ranges::copy(schedule.stores[k], std::back_inserter(all_shares));
  }
  SourceWriter writer(
      buffers,
      {.approximations = result.is_constant() ? Approximations{}
                                              : choose_approximations(values, result.type, choices),
       .sharing = fmt::format("{}, {}, {}", schedule.member_stride, schedule.members(),
                              schedule.threads)});
  writer.expect(all_shares);
  const std::string start_next = result.is_constant() ? "at_end" : choices.get(kEarlyStart);
  if (start_next == "at_once") writer.line("let_next_kernel_start();");
  const std::string has_item = bind_thread(writer, schedule);
  leave_if_idle(writer, schedule);
  if (!result.is_constant() && schedule.blocks() * schedule.threads <= kMostThreadsForEarlyLoads) {
    int budget = 96;
    writer.load_early([&](const ir::Expr& load) {
      return buffers[load->integer].is_constant() && budget-- > 0 && choices.on(kEarlyConstants);
    });
  }
  writer.line("wait_for_inputs();");
  if (start_next == "after_wait") writer.line("let_next_kernel_start();");

  const bool has_steps = schedule.step->op == ir::Op::variable;
  if (schedule.members() > 1) {
    // Threads that have no item still take part in the reductions.
    for (const Store& store : all_shares) {
      for (const ir::Expr& part : ir::invariants_of(store.value, schedule.step)) writer.value(part);
    }
  }
  if (!has_item.empty()) writer.line(fmt::format("if (!({})) return;", has_item));
  if (has_steps) {
    writer.open(fmt::format("for ({} step = 0; step <= {}; ++step)", value_type(schedule.step),
                            schedule.step->range.high));
    writer.bind(schedule.step, "step");
  }
  for (size_t k = 0; k < stores.size(); ++k) writer.store(stores[k].buffer, schedule.stores[k]);
  if (has_steps) writer.close();
  return {fmt::format("extern \"C\" __global__ void __launch_bounds__({}) {}({}) {{\n{}}}\n",
                      schedule.threads, kCudaEntry, writer.parameter_list(), writer.take()),
          writer.arguments(), schedule.blocks(), schedule.threads};
}

}  // namespace dynotune::codegen
