#include "engine/calibration.h"

#include "base/log.h"
#include "engine/devices.h"
#include "engine_properties/support.h"
#include "onnx/samples.h"

namespace dynotune::properties {
namespace {

using testing::ElementsAre;
using testing::Field;
using testing::Pair;

/// The second layer's operand is 64,000 times the input.
ModelBuilder two_fp8_layers() {
  ModelBuilder builder;
  const std::string hidden = builder.node(
      "MatMul", {builder.input("x", {2, 64}), builder.constant(filled({64, 64}, 1e3))});
  builder.output("y", builder.node("MatMul", {hidden, builder.constant(filled({64, 64}, 1))}));
  return builder;
}

TEST(Fp8Scales, AreMeasuredOnTheCpuForADeviceThatOnlyCompiles) {
  Compiler compiler(two_fp8_layers().model(), open_device("offline:sm_90"));
  calibrate_for(Route::parse("-precision=fp8"), compiler, {{{{"x", filled({2, 64}, 3)}}}});
  EXPECT_THAT(compiler.calibration(),
              ElementsAre(Pair(testing::_, Field(&SiteStatistics::largest, 3)),
                          Pair(testing::_, Field(&SiteStatistics::largest, 192000))));
}

TEST(Fp8Scales, ThatAreTrulyOneAreKept) {
  ModelBuilder builder;
  builder.output("y", builder.node("MatMul", {builder.input("x", {2, 64}),
                                              builder.constant(filled({64, 64}, 1))}));
  Compiler compiler(builder.model(), open_device("offline:sm_90"));
  const Route route = Route::parse("-precision=fp8");
  calibrate_for(route, compiler, {{{{"x", filled({2, 64}, 1)}}}});
  EngineImage image = compiler.image_of(route, {});
  drop_invented_scales(image, "new.engine");
  EXPECT_TRUE(needs_calibration(image.route));
}

TEST(Fp8Scales, ThatWereInventedGiveWayToFp16WithAWarning) {
  const TensorMap inputs{{"x", filled({2, 64}, 0.5)}};
  Compiler compiler(two_fp8_layers().model(), open_device("offline:sm_90"));
  const Route route = Route::parse("-precision=fp8");
  calibrate_for(route, compiler, {{inputs}});
  EngineImage image = compiler.image_of(route, {});
  image.plans.push_back({onnx::binding_of(*image.model, inputs), route});
  for (auto& [site, seen] : image.calibration) seen.largest = 1;

  std::string log;
  const LogSink usual = set_log_sink([&](LogLevel, std::string_view line) { log += line; });
  const auto runtime = Runtime::load(image, "old.engine", {.device = "cpu", .allow_rebuild = true});
  set_log_sink(usual);
  EXPECT_THAT(log, testing::HasSubstr("'old.engine' were never measured"));
  EXPECT_THAT(Session(runtime).run(inputs).at("y").reals(), testing::Each(32000. * 64));
}

}  // namespace
}  // namespace dynotune::properties
