#pragma once

#include <array>
#include <map>

#include "custom/call.h"
#include "expression/field.h"

namespace dynotune {

/// A user's kernel with every expression worked out, for one node and one value of each parameter.
struct KernelInstance {
  /// A number, or else the slot of a tensor or of the workspace.
  struct Argument {
    Json number;
    size_t slot = 0;
  };
  struct Launch {
    std::string function;
    std::vector<Argument> arguments;
    std::array<std::int64_t, 3> grid{1, 1, 1};
    std::array<std::int64_t, 3> block{1, 1, 1};
    std::int64_t shared_bytes = 0;
  };

  /// The parameters and the constants. Only a parameter's can be a word, which the user wrote.
  Json definitions = Json::object();
  std::map<std::string, DType> types;
  std::int64_t workspace_bytes = 0;
  std::vector<Launch> launches;
};

/// The "cuda" part of a description. Every fault is an InputError that gives its key.
class CustomKernel {
 public:
  explicit CustomKernel(const Field& cuda);

  const std::string& source() const { return source_; }
  /// Of all that it was described with.
  const std::string& hash() const { return hash_; }
  const std::vector<std::string>& inputs() const { return inputs_; }
  const std::vector<std::string>& outputs() const { return outputs_; }
  size_t workspace_slot() const { return inputs_.size() + outputs_.size(); }

  /// The first `limit` configurations that meet the conditions. The first values lead, and the last
  /// parameter changes fastest.
  std::vector<Json> configurations(const CustomCall& call, size_t limit = SIZE_MAX) const;
  /// Such as "custom:THREADS=256:VECTOR=4".
  static std::string name_of(const Json& configuration);
  /// Throws UndefinedValue for what only this configuration meets, such as a division by zero.
  KernelInstance instance(const CustomCall& call, const Json& configuration) const;

  std::optional<double> tolerance() const { return tolerance_; }
  /// The least and the greatest made-up value of an input, if the description gives them.
  std::optional<std::array<double, 2>> check_range(const CustomCall& call, size_t slot) const;

 private:
  struct LaunchRule {
    std::string function;
    /// A slot, or a number's expression.
    std::vector<std::variant<size_t, Expression>> arguments;
    std::vector<Expression> grid;
    std::vector<Expression> block;
    Expression shared_bytes = Expression::constant(0);
  };

  std::optional<size_t> slot_named(const std::string& name) const;
  void read_parameters(const Field& parameters);
  void read_constants(const Field& constants);
  LaunchRule read_launch(const Field& launch) const;
  void read_check(const Field& check);
  /// The shapes, the types and the attributes.
  Json scope_of(const CustomCall& call) const;
  void add_constants(Json& scope) const;

  std::string source_;
  std::string hash_;
  std::vector<std::string> inputs_;
  std::vector<std::string> outputs_;
  std::map<std::string, size_t> types_;
  std::map<std::string, Json> parameters_;
  /// Each after those that it reads.
  std::vector<std::pair<std::string, Expression>> constants_;
  std::vector<Expression> conditions_;
  Expression workspace_bytes_ = Expression::constant(0);
  std::vector<LaunchRule> launches_;
  std::optional<double> tolerance_;
  std::map<size_t, std::vector<Expression>> check_ranges_;
};

}  // namespace dynotune
