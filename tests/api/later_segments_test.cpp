#include "engine/later_segments.h"

#include <gmock/gmock.h>

#include <mutex>
#include <set>

#include "engine/devices.h"
#include "onnx/writer.h"
#include "plan/altered_backend.h"

namespace dynotune {
namespace {

constexpr size_t kOffered = 1000;

/// Its second segment is one region, over a range of lengths.
std::shared_ptr<const onnx::Model> waiting_model() {
  using onnx::test::floats;
  return onnx::test::Writer()
      .input("x", {"1", "2"})
      .weight("w", floats({2}, {1, 2}))
      .weight("one", floats({}, {1}))
      .node("MatMul", {"x", "w"}, {"product"})
      .node("Squeeze", {"product"}, {"end"})
      .node("Range", {"one", "end", "one"}, {"y"})
      .output("y")
      .model();
}

/// Of `kOffered` candidates for the second segment.
size_t candidates_tried(const std::string& route) {
  const auto backend = std::make_shared<test::AlteredBackend>(open_device("cpu"));
  const TemporaryFolder folder;
  Compiler compiler(waiting_model(), backend, {folder / "timings.json"});
  const Sample sample{{{"x", onnx::test::floats({1, 2}, {3, 4})}}};
  const EngineImage first =
      compiler.build({binding_to_build(*compiler.model(), sample)}, Route::parse(route));
  std::mutex mutex;
  std::set<size_t> tried;
  backend->alter_tactics = [&](const Region&, std::vector<Tactic>& tactics) {
    const Tactic plain = tactics.back();
    tactics.clear();
    for (size_t k = 0; k < kOffered; ++k) {
      tactics.push_back({fmt::format("counted:{}", k), [&, k, plain](Emitter& emitter) {
                           const std::scoped_lock lock(mutex);
                           tried.insert(k);
                           if (k > 0) fail<TacticUnsuited>("it only counts");
                           plain.emit(emitter);
                         }});
    }
    tactics.push_back(plain);
  };
  EXPECT_EQ(with_later_segments(compiler, first, {sample}).plans.size(), 2);
  return tried.size();
}

TEST(LaterSegments, ShareTheLimitOnTimedCandidates) {
  // Each of the two plans may time half of 1,600.
  EXPECT_EQ(candidates_tried(""), 800);
  EXPECT_EQ(candidates_tried("-build:effort=4"), kOffered);
}

}  // namespace
}  // namespace dynotune
