#include "ort_provider/options.h"

#include <bit>
#include <charconv>
#include <ranges>
#include <sstream>

#include "custom/description.h"
#include "engine/targets.h"
#include "onnx/operators.h"

namespace dynotune::ort {
namespace {

constexpr std::string_view kOptionPrefix = "ep.dynotuneexecutionprovider.";

std::vector<std::string> split_at_commas(const std::string& text) {
  std::vector<std::string> parts;
  std::istringstream stream(text);
  for (std::string part; std::getline(stream >> std::ws, part, ',');) parts.push_back(part);
  return parts;
}

template <class Number>
Number parse_number(std::string_view text, Number least) {
  Number number{};
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), number);
  if (error != std::errc() || end != text.data() + text.size() || !(number >= least))
    fail<InputError>("'{}' is not a number of at least {}", text, least);
  return number;
}

double parse_seconds(std::string_view text) {
  const size_t unit = text.empty() ? std::string::npos : std::string("smh").find(text.back());
  if (unit == std::string::npos) return parse_number(text, 0.0);
  return parse_number(text.substr(0, text.size() - 1), 0.0) * std::array{1, 60, 3600}[unit];
}

bool parse_switch(const std::string& text) {
  if (text == "1" || text == "true" || text == "True") return true;
  if (text == "0" || text == "false" || text == "False") return false;
  fail<InputError>("'{}' is neither 0 nor 1", text);
}

void require_device(int ordinal, const Options& options) {
  const std::string& chosen = options.loading.device;
  if (chosen == fmt::format("cuda:{}", ordinal) || (chosen == "cpu" && ordinal == 0)) return;
  fail<InputError>("the session's device is {}; choose another from get_ep_devices()", chosen);
}

void read_own_options(const Entries& configuration, Options& options) {
  using Text = const std::string&;
  Route precision;
  std::optional<bool> has_stream;
  SampleSources::Files files;
  const std::map<std::string, std::function<void(Text)>> readers{
      {"route", [&](Text text) { options.route = Route::parse(text); }},
      {"precision", [&](Text text) { precision.set({"precision"}, text); }},
      {"shapes",
       [&](Text text) {
         for (Text shape : split_at_commas(text)) options.sources.add_shape(shape);
       }},
      {"dims",
       [&](Text text) {
         for (Text range : split_at_commas(text)) options.sources.add_dimension(range);
       }},
      {"samples", [&](Text text) { files.inputs = text; }},
      {"reference", [&](Text text) { files.reference = text; }},
      {"operators", [&](Text) { options.operators = operators_in(configuration); }},
      {"timing_cache", [&](Text text) { options.timing_cache = text; }},
      {"op_types_to_exclude",
       [&](Text text) {
         for (Text name : split_at_commas(text)) options.excluded_operators.insert(name);
       }},
      {"max_error",
       [&](Text text) {
         for (Text each : split_at_commas(text))
           options.error_limits.push_back(parse_error_limit(each));
       }},
      {"budget", [&](Text text) { options.budget_seconds = parse_seconds(text); }},
      {"trials", [&](Text text) { options.trials = parse_number<size_t>(text, 1); }},
      {"engine", [&](Text text) { options.engine = text; }},
      {"allow_rebuild", [&](Text text) { options.loading.allow_rebuild = parse_switch(text); }},
      {"strict_shapes", [&](Text text) { options.loading.strict_shapes = parse_switch(text); }},
      {"check_initializers", [&](Text text) { options.checks_initializers = parse_switch(text); }},
      {"retime", [&](Text text) { options.loading.retime = parse_switch(text); }},
      {"targets", [&](Text text) { options.targets = parse_targets({text}); }},
      // These three are the CUDA provider's, so that its options can be passed as they are.
      {"device_id", [&](Text text) { require_device(parse_number(text, 0), options); }},
      {"enable_cuda_graph", [](Text text) { parse_switch(text); }},
      {"has_user_compute_stream", [&](Text text) { has_stream = parse_switch(text); }},
      {"user_compute_stream", [&](Text text) {
         options.stream = std::bit_cast<void*>(parse_number<std::uintptr_t>(text, 0));
       }}};

  for (const auto& [key, text] : configuration) {
    if (!key.starts_with(kOptionPrefix)) continue;
    const std::string name = key.substr(kOptionPrefix.size());
    if (!readers.contains(name)) {
      fail<InputError>("unknown provider option '{}'; the options are {}", name,
                       fmt::join(std::views::keys(readers), ", "));
    }
    try {
      readers.at(name)(text);
    } catch (const InputError& error) {
      fail<InputError>("provider option '{}': {}", name, error.what());
    }
  }
  if (has_stream == true && !options.stream)
    fail<InputError>("the provider option 'has_user_compute_stream' needs 'user_compute_stream'");
  options.route = precision.with(options.route);
  if (files.inputs.empty() && !files.reference.empty())
    fail<InputError>("the provider option 'reference' needs 'samples'");
  if (!files.inputs.empty()) options.sources.files.push_back(files);
}

}  // namespace

bool Options::has_operator(const std::string& name) const {
  return onnx::find_operator(name) != nullptr ||
         std::any_of(operators.begin(), operators.end(),
                     [&](const Json& each) { return each.at("name") == name; });
}

Json operators_in(const Entries& configuration) {
  const auto files = configuration.find(std::string(kOptionPrefix) + "operators");
  if (files == configuration.end()) return {};
  std::vector<CustomOperator> operators;
  for (const std::string& file : split_at_commas(files->second)) operators.push_back({file});
  return read_operators(operators);
}

Options parse_options(const Entries& configuration, const std::string& device) {
  const auto entry = [&](const std::string& key) {
    return configuration.contains(key) ? configuration.at(key) : "";
  };
  Options options{.loading = {.device = device},
                  .checks_initializers = device == "cpu",
                  .writes_context = entry("ep.context_enable") == "1",
                  .embeds_context = entry("ep.context_embed_mode") == "1",
                  .context_path = entry("ep.context_file_path"),
                  .context_prefix = entry("ep.context_node_name_prefix")};
  read_own_options(configuration, options);
  if (!options.engine.empty() &&
      (options.tunes() || !options.route.settings().empty() || !options.sources.empty())) {
    fail<InputError>(
        "the option 'engine' is for a finished engine, so it excludes those that build "
        "or tune one");
  }
  if (!options.targets.empty() && !options.writes_context)
    fail<InputError>("the option 'targets' is for precompiling a model");
  return options;
}

}  // namespace dynotune::ort
