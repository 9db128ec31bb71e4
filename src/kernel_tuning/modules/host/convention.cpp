#include <algorithm>
#include <sstream>

#include "base/text.h"
#include "expression/tokens.h"
#include "kernel_tuning/modules/host/host.h"

namespace dynotune::kernel_tuning::host {
namespace {

using Words = std::vector<std::string>;

/// Names and numbers, and every other visible character alone.
Words words_of(std::string_view text) {
  Words words;
  for (text = trimmed(text); !text.empty(); text = trimmed(text)) {
    const size_t letters = std::ranges::find_if_not(text, is_word_letter) - text.begin();
    text.remove_prefix(words.emplace_back(text.substr(0, std::max<size_t>(letters, 1))).size());
  }
  return words;
}

bool has_phrase(const Words& words, const Words& phrase) {
  return !std::ranges::search(words, phrase).empty();
}

/// Without comments.
Words c_words(const KernelSource& source) {
  std::string text = source.text;
  for (size_t at = 0; (at = text.find('/', at)) != std::string::npos; ++at) {
    if (text[at + 1] == '/')
      text.erase(at, text.find('\n', at) - at);
    else if (text[at + 1] == '*')
      text.replace(at, std::min(text.find("*/", at + 2), text.size()) + 2 - at, " ");
  }
  return words_of(text);
}

/// Without its namespace and its template arguments.
std::string bare_name(const KernelSource& source) {
  const Words words = words_of(source.kernel_name.substr(0, source.kernel_name.find('<')));
  return words.empty() ? "" : words.back();
}

/// In lower case, without comments, and with continued lines joined.
std::vector<Words> fortran_statements(const std::string& text) {
  std::vector<Words> statements;
  bool is_continued = false;
  std::istringstream lines(lower_case(text));
  for (std::string line; std::getline(lines, line);) {
    Words words = words_of(line.substr(0, line.find('!')));
    if (words.empty() || words[0] == "#") continue;
    if (statements.empty() || (!is_continued && words[0] != "&")) statements.emplace_back();
    is_continued = words.back() == "&";
    std::erase(words, "&");
    statements.back().insert(statements.back().end(), words.begin(), words.end());
  }
  std::erase(statements, Words());
  return statements;
}

/// What a procedure's declarations pass by value.
Words value_arguments(std::span<const Words> body) {
  Words names;
  for (const Words& statement : body) {
    if (statement[0] == "contains" || statement[0] == "end") break;
    const auto attribute = std::ranges::find(statement, "value");
    const auto colons = std::ranges::search(statement, Words{":", ":"});
    if (attribute == statement.begin() || (!colons.empty() && attribute < colons.begin()))
      names.insert(names.end(), colons.empty() ? attribute : colons.end(), statement.end());
  }
  return names;
}

Convention fortran_convention(const KernelSource& source) {
  const std::string name = lower_case(source.kernel_name);
  Convention convention{source.kernel_name, {source.kernel_name, name, name + "_"}};
  const std::vector<Words> statements = fortran_statements(source.text);
  for (size_t at = 0; at < statements.size(); ++at) {
    const Words& words = statements[at];
    if (words.size() == 2 && words[0] == "module") {
      // As GNU's, Intel's, NVIDIA's and LLVM's compilers spell a module's procedure.
      for (const char* form : {"__{}_MOD_{}", "{}_mp_{}_", "{}_{}_", "_QM{}P{}"})
        convention.symbols.push_back(fmt::format(fmt::runtime(form), words[1], name));
    }
    convention.times_itself = has_phrase(words, {"function", name, "("});
    if (!convention.times_itself && !has_phrase(words, {"subroutine", name, "("})) continue;
    const Words by_value = value_arguments(std::span(statements).subspan(at + 1));
    for (auto word = std::ranges::search(words, Words{name, "("}).end();
         word != words.end() && *word != ")"; ++word) {
      if (*word != ",") convention.by_reference.push_back(!has_phrase(by_value, {*word}));
    }
    break;
  }
  return convention;
}

}  // namespace

Convention convention_of(Language language, const KernelSource& source) {
  if (language == Language::fortran) return fortran_convention(source);
  return {.name = source.kernel_name,
          .times_itself = has_phrase(c_words(source), {"float", bare_name(source), "("})};
}

Signature signature_of(Language language, const KernelSource& source) {
  if (language == Language::fortran) {
    const size_t count = fortran_convention(source).by_reference.size();
    return count > 0 ? Signature(std::in_place, count) : std::nullopt;
  }
  const Words words = c_words(source);
  const Words opening{bare_name(source), "("};
  for (auto at = words.begin();
       (at = std::search(at, words.end(), opening.begin(), opening.end())) != words.end(); ++at) {
    const auto end = std::find(at, words.end(), ")");
    if (words.end() - end < 2 || end[1] != "{") continue;
    // The preprocessor may choose among the parameters.
    if (std::find(at, end, "#") != end) return std::nullopt;
    Words types = items_in_brackets(fmt::to_string(fmt::join(at + 1, end + 1, " ")));
    std::erase(types, "void");
    return types;
  }
  return std::nullopt;
}

}  // namespace dynotune::kernel_tuning::host
