#include "cli/command_line.h"

#include <CLI/CLI.hpp>

#include "dynotune/error.h"
#include "dynotune_version.h"

namespace dynotune::cli {
namespace {

void set_checked(const Options::Argument& argument, const std::string& text) {
  try {
    const auto& allowed = argument.allowed;
    if (!allowed.empty() && std::ranges::find(allowed, text) == allowed.end()) {
      throw InputError("'" + text + "' is not one of " + CLI::detail::join(allowed, ", "));
    }
    argument.set(text);
  } catch (const InputError& error) {
    const std::string name = argument.names.substr(argument.names.rfind(',') + 1);
    throw InputError(name + ": " + error.what());
  }
}

CLI::Option* declare_argument(CLI::App& app, const Options::Argument& argument) {
  CLI::Option* option =
      argument.is_flag ? app.add_flag(argument.names) : app.add_option(argument.names)->expected(1);
  option->description(argument.help)->required(argument.is_required);
  if (!argument.is_flag) option->type_name(argument.value_name);
  if (argument.is_repeatable) {
    option->take_all();
    if (!argument.names.starts_with('-')) option->expected(1, -1)->allow_extra_args();
  }
  return option;
}

/// The arguments, last first, as CLI11 takes them. It would give `--name=` the next word as its
/// value, so that gets an empty word.
std::vector<std::string> words_to_parse(const CLI::App* command, int argc,
                                        const char* const* argv) {
  std::vector<std::string> words;
  for (int k = 1; k < argc; ++k) {
    std::string& word = words.emplace_back(argv[k]);
    if (command == nullptr || !word.starts_with("--") || word.find('=') != word.size() - 1)
      continue;
    const CLI::Option* option = command->get_option_no_throw(word.substr(0, word.size() - 1));
    if (option == nullptr || option->get_expected_min() == 0) continue;
    word.pop_back();
    words.emplace_back();
  }
  std::ranges::reverse(words);
  return words;
}

}  // namespace

std::optional<size_t> parse_command_line(const std::vector<CommandSyntax>& commands, int argc,
                                         const char* const* argv) {
  CLI::App app("Compiles ONNX models and tunes them, and your own kernels, for speed and energy.",
               "dynotune");
  app.set_version_flag("--version", "dynotune " DYNOTUNE_VERSION);
  app.require_subcommand(1);
  std::map<const CLI::Option*, const Options::Argument*> arguments;
  std::vector<std::string> names;
  for (const CommandSyntax& command : commands) {
    CLI::App* parser = app.add_subcommand(command.name, command.summary);
    for (const auto& argument : command.options.arguments()) {
      arguments[declare_argument(*parser, argument)] = &argument;
    }
    names.push_back(command.name);
  }

  const std::string first = argc > 1 ? argv[1] : "";
  const auto chosen = std::ranges::find(names, first);
  try {
    app.parse(
        words_to_parse(chosen != names.end() ? app.get_subcommand(first) : nullptr, argc, argv));
  } catch (const CLI::Success& request) {
    app.exit(request);
    return std::nullopt;
  } catch (const CLI::ParseError& error) {
    if (chosen != names.end()) {
      throw InputError(std::string(error.what()) + "; see 'dynotune " + first + " --help'");
    }
  }
  if (chosen == names.end()) {
    throw InputError((first.empty() ? "name a command" : "there is no command '" + first + "'") +
                     "; choose from " + CLI::detail::join(names, ", ") + ", or see --help");
  }

  std::map<const CLI::Option*, size_t> seen;
  for (const CLI::Option* option : app.get_subcommand(first)->parse_order()) {
    set_checked(*arguments.at(option), option->results().at(seen[option]++));
  }
  return chosen - names.begin();
}

}  // namespace dynotune::cli
