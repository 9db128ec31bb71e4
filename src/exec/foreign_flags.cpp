#include "exec/foreign_flags.h"

#include <algorithm>

#include "base/error.h"

namespace dynotune::exec {
namespace {

struct FlagFamily {
  /// Separated by blanks.
  std::string_view names;
  std::string_view remark;

  bool has(std::string_view name) const {
    return std::ranges::count(split_list(names, ' '), name) > 0;
  }
};

/// Whole words, so a value counts.
constexpr FlagFamily kDefaults{
    "--useCudaGraph --noDataTransfers --useSpinWait --separateProfileRun --stronglyTyped "
    "--explicitBatch --directIO --refit --sparsity=disable --useDLACore=-1 --useRuntime=full "
    "--runtimePlatform=SameAsBuild --allocationStrategy=static --persistentCacheRatio=0 "
    "--tilingOptimizationLevel=0 --weightStreamingBudget=-2"};

constexpr std::array kIgnored{
    FlagFamily{"--sleepTime --threads --exposeDMA --avgTiming --minTiming --noBuilderCache "
               "--noCompilationCache --allowGPUFallback --allocationStrategy --preview --tempdir "
               "--tempfileControls --asyncFileReader --monitorMemory --persistentCacheRatio "
               "--useManagedMemory --tilingOptimizationLevel --l2LimitForTiling --pi "
               "--pluginInstanceNorm --enablePluginOverride --ignoreParsedPluginLibs "
               "--adjustForDLA --decomposableAttentions --allowWeightStreaming --sparsity=enable",
               "has no effect in Dynotune"},
    FlagFamily{"--versionCompatible --vc --excludeLeanRuntime --useRuntime --leanDLLPath",
               "has no effect: every engine loads in later versions of Dynotune"},
    FlagFamily{"--timeDeserialize --timeRefit", "has no effect: that time is always logged"},
    FlagFamily{"--dumpRefit", "has no effect: every weight of the ONNX model can be refitted"}};

constexpr std::array kRefused{
    FlagFamily{"--calib --calibProfile --minShapesCalib --optShapesCalib --maxShapesCalib",
               "--int8, --int4 and --fp8 calibrate on --loadInputs"},
    FlagFamily{"--sparsity", "Dynotune never prunes weights; prune the model, and leave it out"},
    FlagFamily{"--markDebug --markUnfusedTensorsAsDebugTensors --saveDebugTensors "
               "--saveAllDebugTensors",
               "`dynotune run --output-tensor NAME` gives an inner tensor, and `dynotune compare` "
               "each layer's error"},
    FlagFamily{"--getPlanVersionOnly", "`dynotune inspect ENGINE` says what made an engine"},
    FlagFamily{"--dumpKernelText", "`dynotune inspect --dump-after emit` prints the kernels"},
    FlagFamily{"--cpuOnly --remoteAutoTuningConfig",
               "`dynotune build --target` needs no GPU, and `dynotune retime` then times on one"},
    FlagFamily{"--errorOnTimingCacheMiss",
               "missing tactics are timed; --builderOptimizationLevel=0 times none"},
    FlagFamily{"--distributiveIndependence",
               "equal rows may round differently; --noTF32 in fp32 keeps that smallest"},
    FlagFamily{"--runtimePlatform", "engines run on x86-64 Linux only"},
    FlagFamily{"--stripWeights --stripAllWeights --weightStreamingBudget",
               "an engine holds all its weights; leave it out"},
    FlagFamily{"--useDLACore --buildDLAStandalone --layerDeviceTypes --reportCapabilityDLA "
               "--uint8AsymmetricQuantizationDLA --safe --consistency --restricted",
               "Dynotune has no DLA and no safety runtime; leave it out to run on the GPU"},
    FlagFamily{"--plugins --staticPlugins --dynamicPlugins --setPluginsToSerialize --safetyPlugins",
               "TensorRT's plugins cannot be loaded; describe each operator with --operator=FILE"}};

}  // namespace

std::vector<std::string> dismiss_leftovers(const Arguments& arguments) {
  std::vector<std::string> warnings;
  for (const std::string& word : arguments.left()) {
    const std::string_view name = flag_name(word);
    if (kDefaults.has(word)) continue;
    const auto has_it = [&](const FlagFamily& each) { return each.has(name) || each.has(word); };
    if (const auto* ignored = std::ranges::find_if(kIgnored, has_it); ignored != kIgnored.end()) {
      warnings.push_back(fmt::format("{} {}.", name, ignored->remark));
      continue;
    }
    const auto* refused = std::ranges::find_if(kRefused, has_it);
    if (refused == kRefused.end()) fail<InputError>("Unknown option: {}", word);
    fail<InputError>("{} is not supported: {}", name, refused->remark);
  }
  return warnings;
}

}  // namespace dynotune::exec
