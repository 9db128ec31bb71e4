#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <string_view>
#include <vector>

namespace dynotune {

/// What a build must do again when a knob changes.
enum class Rebuild : std::uint8_t {
  relaunch,   ///< the same kernels, in another graph
  recompile,  ///< the same regions, with other code
  retime,     ///< other regions, whose tactics are timed anew
};

struct KnobFacts {
  std::string name;
  /// The default comes first. A list that ends in "..." is open: the plan supplies the rest.
  std::vector<std::string> values;
  std::string help;
  bool changes_numerics = false;
  /// It may also be set for one site, as `-name@site=value`.
  bool per_site = false;
  /// The share of a model's time that another value is expected to save. `tune` tries knobs in the
  /// order of this over the cost of `rebuild`; with 0 it leaves the knob to its other strategies.
  double gain = 0.001;
  /// In place of `gain`, for values that differ much.
  std::map<std::string, double> gain_by_value;
  /// The share of one site's time that another value there is expected to save. With 0, `tune`
  /// makes no trial for single sites.
  double site_gain = 0;
  Rebuild rebuild = Rebuild::recompile;
};

/// One compiler decision. Declare it as a constant beside the code that reads it:
/// `const Knob kPdl({.name = "schedule:pdl", .values = {"on", "off"}, .help = "..."});`
/// Code in a module cannot, since knobs are listed before any module is loaded.
class Knob : public KnobFacts {
 public:
  explicit Knob(KnobFacts facts);
  Knob(const Knob&) = delete;
  Knob& operator=(const Knob&) = delete;

  const std::string& fallback() const { return values.front(); }
  bool is_open() const { return values.back() == "..."; }
};

/// Sorted by name.
std::vector<const Knob*> all_knobs();

/// Throws InputError, listing the valid names.
const Knob& knob_named(std::string_view name);

}  // namespace dynotune
