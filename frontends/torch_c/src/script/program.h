#pragma once

// A TorchScript module that is ready to run.

#include <deque>

#include "archive/archive.h"
#include "dispatch.h"
#include "script/builtins.h"

namespace treadle::torch::script {

/// What one call of an op may mean, in the order in which it is tried. The values decide.
struct Operation {
  std::string name;
  std::vector<const Function*> composites;
  std::vector<const Builtin*> builtins;
  std::vector<const Operator*> overloads;
};

class LinkedModule {
 public:
  /// Links all code that `forward` can reach. Throws if that has anything unsupported.
  explicit LinkedModule(Contents contents);
  LinkedModule(const LinkedModule&) = delete;
  LinkedModule& operator=(const LinkedModule&) = delete;

  Value forward(Value::Items arguments) const;
  /// Null if the object's class has none of that name.
  const Function* method(const Value& object, const std::string& name) const;

 private:
  Contents contents_;
  std::deque<Operation> operations_;
};

/// Whether `value` is of the type that an annotation names. Any value is of an unknown type.
bool conforms(const Value& value, const Node& type);

}  // namespace treadle::torch::script
