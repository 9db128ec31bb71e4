#include "kernel_tuning/formats/header.h"

#include <algorithm>
#include <cmath>

#include "base/error.h"
#include "base/text.h"
#include "expression/operators.h"
#include "expression/tokens.h"

namespace dynotune::kernel_tuning {
namespace {

/// Names in a recorded file can be any text.
std::string macro_name(std::string name) {
  std::ranges::replace_if(name, std::not_fn(is_word_letter), '_');
  return is_identifier(name) ? name : "_" + name;
}

std::string target_macro(const Problem& problem) {
  std::string device = value_text(problem.context.value("device", Json("")));
  for (const char* key : {"device", "CPU", "GPU"}) {
    if (problem.identity.contains(key)) device = value_text(problem.identity[key]);
  }
  std::string macro = "DYNOTUNE_TARGET_";
  for (const char letter : device) {
    const bool is_plain = std::isalnum(static_cast<unsigned char>(letter)) != 0;
    if (is_plain || macro.back() != '_') macro += is_plain ? std::toupper(letter) : '_';
  }
  return macro.substr(0, macro.find_last_not_of('_') + 1);
}

/// The largest first.
using ChoicesBySize = std::map<double, const Choice*, std::greater<>>;

/// Each size serves up to halfway, by ratio, to the next.
std::string macros_by_size(const ChoicesBySize& choices) {
  std::string text;
  for (auto at = choices.begin(); at != choices.end(); ++at) {
    const auto next = std::next(at);
    if (next != choices.end()) {
      text += fmt::format("{} DYNOTUNE_PROBLEM_SIZE > {:.0f}\n",
                          text.empty() ? "#if !defined(DYNOTUNE_PROBLEM_SIZE) ||" : "#elif",
                          std::floor(std::sqrt(at->first * next->first)));
    } else if (!text.empty()) {
      text += "#else\n";
    }
    const auto& [study, problem, trial] = *at->second;
    if (at->first > 0) text += fmt::format("/* Tuned at the size {:.0f}. */\n", at->first);
    text += parameter_macros(problem.space, trial.point);
    for (const auto& [name, value] : trial.details.is_object()
                                         ? trial.details.value("definitions", Json::object_t())
                                         : Json::object_t()) {
      // The grid holds for one size alone.
      if (!name.starts_with("grid_size_"))
        text += fmt::format("#define {} {}\n", macro_name(name), macro_body(value));
    }
  }
  return choices.size() > 1 ? text + "#endif\n" : text;
}

}  // namespace

std::string macro_body(const Json& value) {
  if (value.is_boolean()) return value.get<bool>() ? "1" : "0";
  std::string text = python_text(value);
  const bool escapes = std::ranges::any_of(text, [](unsigned char c) { return c < ' '; }) ||
                       trimmed(text).ends_with('\\') || trimmed(text).ends_with("?\?/") ||
                       text.find("/*") != std::string::npos;
  return escapes ? to_text(text) : text;
}

std::string parameter_macros(const Space& space, const Point& point) {
  std::string text;
  for (size_t i = 0; i < space.dimensions(); ++i) {
    text += fmt::format("#define {} {}\n", macro_name(space.parameters()[i].name),
                        macro_body(space.value(point, i)));
  }
  return text;
}

std::string c_header(const Problem& problem, const Trial& trial) {
  std::string text = fmt::format("/* Trial {} of Dynotune's search for {}. */\n#pragma once\n\n",
                                 trial.number, macro_name(problem.name));
  text += parameter_macros(problem.space, trial.point);
  if (!trial.details.contains("definitions")) return text;
  text += "\n/* Also defined while tuning. */\n";
  for (const auto& [name, value] : trial.details["definitions"].items())
    text += fmt::format("#define {} {}\n", macro_name(name), macro_body(value));
  return text;
}

Json elements_in(const Json& sizes) {
  double product = 1;
  for (const Json& size : sizes) {
    if (!size.is_number()) return {};
    product *= size.get<double>();
  }
  return sizes.empty() ? Json() : Json(product);
}

std::string c_header_for_targets(const std::vector<Choice>& choices) {
  std::map<std::string, ChoicesBySize> targets;
  for (const Choice& choice : choices) {
    const Json size = choice.problem.context.value(kProblemSize, Json());
    const auto [place, is_new] = targets[target_macro(choice.problem)].emplace(
        size.is_number() ? size.get<double>() : 0, &choice);
    if (is_new) continue;
    fail<InputError>("'{}' and '{}' are of the same device and ProblemSize; give one of them",
                     place->second->study, choice.study);
  }
  const std::string usual = target_macro(choices.at(0).problem);
  std::string text = fmt::format(
      "/* Dynotune's choices for {}. Define one of the targets below, and\n"
      "   DYNOTUNE_PROBLEM_SIZE as the product of the problem's sizes. */\n#pragma once\n\n",
      macro_name(choices[0].problem.name));
  const char* directive = "#if";
  for (const auto& [macro, sizes] : targets) {
    if (macro == usual) continue;
    text += fmt::format("{} defined({})\n{}", std::exchange(directive, "#elif"), macro,
                        macros_by_size(sizes));
  }
  if (targets.size() == 1) return text + macros_by_size(targets[usual]);
  return text + fmt::format("#else /* {}, or any other */\n{}#endif\n", usual,
                            macros_by_size(targets[usual]));
}

}  // namespace dynotune::kernel_tuning
