#pragma once

// Functions as files, and graphs as pictures.

#include <functional>
#include <iosfwd>
#include <memory>
#include <string>
#include <variant>

#include "treadle/io.h"

TREADLE_PUBLIC_BEGIN
namespace treadle {

/// A function of positional and named arrays.
using KeywordFunction = std::function<Arrays(const Arrays&, const NamedArrays&)>;

/// Collects traces of a function, one for each form of its arguments, and writes them to one file
/// with the arrays that they capture.
class FunctionExporter {
 public:
  /// With `shapeless`, a trace also serves other shapes, unless one of its ops fixed a length in
  /// it.
  explicit FunctionExporter(bool shapeless = false, std::string metadata = "");
  ~FunctionExporter();
  FunctionExporter(FunctionExporter&&) noexcept;
  FunctionExporter& operator=(FunctionExporter&&) noexcept;

  /// Traces `function`. Only the shapes and dtypes of the arguments matter.
  void add(const KeywordFunction& function, const Arrays& args, const NamedArrays& kwargs = {});
  /// The file appears whole or not at all. Throws `FileError`.
  void save(const std::string& path) const;

 private:
  struct Contents;
  std::unique_ptr<Contents> contents_;
};

struct ImportedFunction {
  /// Throws if no trace was exported for such arguments.
  KeywordFunction function;
  std::string metadata;
};
/// Captured arrays are read when they are first needed. Throws `FileError`.
ImportedFunction import_function(const std::string& path);

/// A traced function, for programs that translate it to another system.
struct GraphListing {
  struct Value {
    std::string name;
    Shape shape;
    Dtype dtype;
  };
  struct Op {
    std::string name;
    std::vector<Value> inputs;
    std::vector<Value> outputs;
    std::vector<std::variant<Index, double, Shape, Dtype>> arguments;
  };

  /// The positional arguments, then the named ones in the order of their names.
  std::vector<Value> inputs;
  std::vector<std::pair<std::string, Array>> constants;
  std::vector<Op> steps;
  std::vector<Value> outputs;
};
GraphListing list_graph(const KeywordFunction& function, const Arrays& args,
                        const NamedArrays& kwargs = {});

/// Writes the lazy graph behind `outputs` and `named` in Graphviz's DOT language. Ops that will
/// run as one loop share a frame.
void export_to_dot(std::ostream& out, const Arrays& outputs, const NamedArrays& named = {});

}  // namespace treadle
TREADLE_PUBLIC_END
