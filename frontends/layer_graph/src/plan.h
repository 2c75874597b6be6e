#pragma once

#include "program.h"
#include "treadle/transforms.h"

namespace treadle::graph {

/// What a pass over a program is to compute.
struct Request {
  bool is_training = false;
  /// Whether it is compiled, to be run again and again.
  bool is_optimized = true;
  Tensors results = {};
  /// Leaves or results. The objective is the sum of `summed`, and of `seeded` times their seeds.
  Tensors differentiated = {};
  Tensors summed = {};
  Tensors seeded = {};

  /// Equal for equal requests.
  std::vector<Index> signature() const;
};

/// Unevaluated.
struct Computed {
  Values results;
  Values changes;
  Values gradients;
};

/// A request, lowered for one set of shapes of the leaves.
class Plan {
 public:
  Plan(std::shared_ptr<const Executable> program, Request request, std::uint64_t seed,
       BatchCut batch, const Values& leaves);
  Plan(const Plan&) = delete;
  Plan& operator=(const Plan&) = delete;

  const std::shared_ptr<const Executable>& program() const { return program_; }
  const Request& request() const { return request_; }
  /// That of a leaf or a result, in this batch size.
  const Shape& shape_of(const Tensor& tensor) const { return shapes_.at(tensor.id()); }
  /// The weights that are best kept channels-last.
  const std::map<Id, Shape>& filters() const { return filters_; }

  /// `seeds` has an array for each seeded result.
  Computed operator()(const Values& leaves, const Array& pass_key, const Arrays& seeds);

 private:
  struct Output {
    Values Computed::* part;
    Id id;
    Shape shape;
    bool is_channels_last;
  };

  Environment forward(Values values, const Values& nudges, const OptionalArray& pass_key) const;
  Arrays lower(const Arrays& arguments);

  std::shared_ptr<const Executable> program_;
  Request request_;
  std::uint64_t seed_;
  BatchCut batch_;
  std::map<Id, Shape> shapes_;
  std::map<Id, Shape> filters_;
  /// The leaves, whose arrays are the first arguments of `function_`. The key and the seeds follow.
  std::vector<Id> inputs_;
  std::vector<Output> outputs_;
  Function function_;
};

}  // namespace treadle::graph
