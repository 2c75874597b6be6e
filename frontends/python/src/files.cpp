#include "bindings.h"
#include "file_objects.h"
#include "treadle/extension/gguf.h"

namespace treadle::python {
namespace {

[[noreturn]] void refuse(const char* op, const std::string& reason) {
  throw std::invalid_argument(std::string("[") + op + "] " + reason);
}

// Text in a file need not be UTF-8, as with a tokenizer's pieces. Such bytes pass as they do in
// paths.
nb::object decoded(const std::string& text) {
  PyObject* object = PyUnicode_DecodeUTF8(text.data(), std::ssize(text), "surrogateescape");
  if (object == nullptr) throw nb::python_error();
  return nb::steal(object);
}

std::string encoded(const char* op, nb::handle text, const char* what) {
  if (!PyUnicode_Check(text.ptr()))
    refuse(op, std::string(what) + " must be a string, got " + nb::inst_name(text).c_str());
  const auto bytes = nb::cast<nb::bytes>(text.attr("encode")("utf-8", "surrogateescape"));
  return {bytes.c_str(), bytes.size()};
}

nb::object value_to_python(const GgufValue& value) {
  if (const auto* array = std::get_if<Array>(&value)) return nb::cast(Array(*array));
  if (const auto* text = std::get_if<std::string>(&value)) return decoded(*text);
  nb::list items;
  if (const auto* lists = std::get_if<GgufLists>(&value)) {
    for (const GgufValue& list : lists->items) items.append(value_to_python(list));
    return items;
  }
  for (const std::string& text : std::get<std::vector<std::string>>(value))
    items.append(decoded(text));
  return items;
}

template <class Map>
nb::object dict_of(const Map& entries) {
  nb::dict dict;
  for (const auto& [name, value] : entries) dict[decoded(name)] = value_to_python(value);
  return dict;
}

template <class Map>
Map map_of(const char* op, nb::handle mapping, const auto& convert) {
  Map entries;
  if (mapping.is_none()) return entries;
  if (!nb::hasattr(mapping, "items"))
    refuse(op, std::string("a dict is needed, got ") + nb::inst_name(mapping).c_str());
  for (const nb::handle item : mapping.attr("items")()) {
    const std::string name = encoded(op, item[0], "a name");
    entries.emplace(name, convert(op, name, nb::object(item[1])));
  }
  return entries;
}

Array array_value(const char* op, const std::string& name, nb::handle value) {
  if (const Array* array = as_array(value)) return *array;
  if (!is_array_like(value))
    refuse(op, "'" + name + "' must be an array, got " + nb::inst_name(value).c_str());
  return nb::cast<Array>(value);
}

std::string text_value(const char* op, const std::string& name, nb::handle value) {
  return encoded(op, value, ("the metadata '" + name + "'").c_str());
}

GgufValue gguf_value(const char* op, const std::string& name, nb::handle value) {
  if (const Array* array = as_array(value)) return *array;
  if (PyUnicode_Check(value.ptr())) return text_value(op, name, value);
  if (!PyList_Check(value.ptr()) && !PyTuple_Check(value.ptr())) {
    refuse(op, "the metadata '" + name + "' must be an array, a string or a list of strings, got " +
                   nb::inst_name(value).c_str());
  }
  const std::string what = "each item of the metadata '" + name + "'";
  std::vector<std::string> texts;
  for (const nb::handle item : value) texts.push_back(encoded(op, item, what.c_str()));
  return texts;
}

// What any format holds.
struct Contents {
  OptionalArray single;
  Gguf named;
};

Contents read(const std::shared_ptr<const ByteReader>& reader, FileFormat format) {
  if (format == FileFormat::npy) return {treadle::load(reader), {}};
  if (format == FileFormat::npz) return {{}, {load_npz(reader), {}}};
  if (format == FileFormat::gguf) return {{}, load_gguf(reader)};
  Safetensors file = load_safetensors(reader);
  return {{}, {std::move(file.arrays), GgufMetadata(file.metadata.begin(), file.metadata.end())}};
}

nb::object load_any(nb::handle file, const std::optional<std::string>& format_name,
                    bool return_metadata, Stream /*s*/) {
  const std::optional<FileFormat> named = file_format_named(format_name.value_or(""));
  if (format_name && !named)
    refuse("load", "the format must be npy, npz, safetensors or gguf, got '" + *format_name + "'");
  const std::optional<std::string> path = as_path("load", file, "read");
  const std::shared_ptr<const ByteReader> reader = path ? open_file(*path) : reader_of(file);
  const FileFormat format = named ? *named : file_format_of(*reader);
  if (return_metadata && (format == FileFormat::npy || format == FileFormat::npz))
    refuse("load", "only safetensors and GGUF files have metadata to return");

  Contents contents;
  const auto read_contents = [&] { contents = read(reader, format); };
  path ? without_gil(read_contents) : read_contents();
  if (contents.single) return nb::cast(*std::move(contents.single));
  const nb::object arrays = dict_of(contents.named.arrays);
  return return_metadata ? nb::make_tuple(arrays, dict_of(contents.named.metadata)) : arrays;
}

nb::object load_codes(const nb::bytes& path) {
  const std::string name(path.c_str(), path.size());
  GgufCodes file;
  without_gil([&] { file = load_gguf_codes(open_file(name)); });
  const nb::dict tensors;
  for (const auto& [key, tensor] : file.tensors) {
    nb::object format = nb::none();
    if (const std::optional<Quantization>& f = tensor.format)
      format = nb::make_tuple(f->group_size, f->bits, f->mode);
    const std::vector<Index> shape(tensor.shape.begin(), tensor.shape.end());
    tensors[decoded(key)] = nb::make_tuple(tensor.type, shape, tensor.parts, format);
  }
  return nb::make_tuple(tensors, dict_of(file.metadata));
}

// `write` takes a path or a writer, and saves `arrays` there.
void save_to(const char* op, nb::handle file, const NamedArrays& arrays, const auto& write) {
  if (const std::optional<std::string> path = as_path(op, file, "write"))
    return without_gil([&] { write(*path); });
  Arrays values;
  for (const auto& [name, array] : arrays) values.push_back(array);
  without_gil([&] { eval(values); });
  FileObjectWriter writer(op, file);
  write(writer);
  writer.flush();
}

void save_array(nb::handle file, Array array) {
  save_to("save", file, {{"", array}}, [&](auto& target) { save(target, array); });
}

NamedArrays archive_members(const char* op, const nb::tuple& args, const nb::dict& kwargs) {
  auto arrays = map_of<NamedArrays>(op, kwargs, array_value);
  for (std::size_t i = 0; i < args.size(); ++i) {
    const std::string name = "arr_" + std::to_string(i);
    if (!arrays.emplace(name, array_value(op, name, args[i])).second)
      refuse(op, "the keyword '" + name + "' is also the name of a positional array");
  }
  return arrays;
}

void save_archive(nb::handle file, const nb::tuple& args, const nb::dict& kwargs) {
  const NamedArrays arrays = archive_members("savez", args, kwargs);
  save_to("savez", file, arrays, [&](auto& target) { savez(target, arrays); });
}

void save_compressed_archive(nb::handle file, const nb::tuple& args, const nb::dict& kwargs) {
  const char* op = "savez_compressed";
  const NamedArrays arrays = archive_members(op, args, kwargs);
  save_to(op, file, arrays, [&](auto& target) { savez_compressed(target, arrays); });
}

// Calls `bound(file, args, kwargs)`. nanobind's own dispatch takes at most 1,024 keywords.
PyObject* call_with_any_keywords(PyObject* bound, PyObject* args, PyObject* kwargs) {
  const nb::object named = nb::steal(kwargs != nullptr ? PyDict_Copy(kwargs) : PyDict_New());
  const nb::object rest = nb::steal(PyTuple_GetSlice(args, 1, PY_SSIZE_T_MAX));
  if (!named.is_valid() || !rest.is_valid()) return nullptr;
  const bool is_positional = PyTuple_GET_SIZE(args) > 0;
  const nb::object file = nb::borrow(is_positional ? PyTuple_GET_ITEM(args, 0)
                                                   : PyDict_GetItemString(named.ptr(), "file"));
  if (!file.is_valid()) return PyErr_Format(PyExc_TypeError, "the argument 'file' is missing");
  if (!is_positional) PyDict_DelItemString(named.ptr(), "file");
  return PyObject_CallFunctionObjArgs(bound, file.ptr(), rest.ptr(), named.ptr(), nullptr);
}

template <auto save>
void def_with_any_keywords(nb::module_& core, const char* name, Docstring doc) {
  doc.arg("file", "A path or a binary file object.")
      .arg("*args", "Arrays, which are named arr_0, arr_1 and so on.")
      .arg("**kwargs", "Arrays, which are named by their keywords.");
  // A builtin's docstring starts with its signature.
  static const std::string text =
      name + std::string("(file, *args, **kwargs)\n--\n\n") + doc.c_str();
  static PyMethodDef method{
      name, reinterpret_cast<PyCFunction>(reinterpret_cast<void*>(call_with_any_keywords)),
      METH_VARARGS | METH_KEYWORDS, text.c_str()};
  const nb::object module_name = core.attr("__name__");
  core.attr(name) =
      nb::steal(PyCFunction_NewEx(&method, nb::cpp_function(save).ptr(), module_name.ptr()));
}

void save_tensors(nb::handle file, nb::handle named, nb::handle metadata) {
  const char* op = "save_safetensors";
  const auto arrays = map_of<NamedArrays>(op, named, array_value);
  const auto texts = map_of<Metadata>(op, metadata, text_value);
  save_to(op, file, arrays, [&](auto& target) { save_safetensors(target, arrays, texts); });
}

void save_model(nb::handle file, nb::handle named, nb::handle metadata) {
  const char* op = "save_gguf";
  const auto arrays = map_of<NamedArrays>(op, named, array_value);
  const auto values = map_of<GgufMetadata>(op, metadata, gguf_value);
  save_to(op, file, arrays, [&](auto& target) { save_gguf(target, arrays, values); });
}

}  // namespace

void bind_files(nb::module_& core) {
  core.def(
      "load", load_any, "file"_a, "format"_a = nb::none(), "return_metadata"_a = false,
      nb::kw_only(), "stream"_a = nb::none(),
      nb::sig("def load(file: object, format: str | None = None, return_metadata: bool = "
              "False, *, stream: object = None) -> typing.Any"),
      Docstring("Reads an npy, npz, safetensors or GGUF file.")
          .arg("file", "A path or a binary file object.")
          .arg("format",
               "'npy', 'npz', 'safetensors' or 'gguf'. By default the extension tells it, or else "
               "the contents.")
          .arg("return_metadata", "Whether to give the metadata of a safetensors or GGUF file too.")
          .arg("stream", "It has no effect.")
          .returns(
              "The array of an npy file, or else a dict of arrays; or the pair (arrays, metadata).")
          .c_str());
  core.def("save", save_array, "file"_a, "arr"_a,
           Docstring("Writes one array as npy.")
               .arg("file", "A path or a binary file object.")
               .arg("arr", "The array.")
               .c_str());
  def_with_any_keywords<save_archive>(core, "savez", "Writes arrays as npz.");
  def_with_any_keywords<save_compressed_archive>(core, "savez_compressed",
                                                 "As `savez`, with each array deflated.");
  core.def("save_safetensors", save_tensors, "file"_a, "arrays"_a, "metadata"_a = nb::none(),
           Docstring("Writes arrays as safetensors.")
               .arg("file", "A path or a binary file object.")
               .arg("arrays", "A dict of them, by name.")
               .arg("metadata", "A dict of strings.")
               .example("mx.save_safetensors('weights.safetensors', {'w': mx.ones(2)})")
               .example("mx.load('weights.safetensors')", "{'w': array([1, 1], dtype=float32)}")
               .c_str());
  core.def(
      "save_gguf", save_model, "file"_a, "arrays"_a, "metadata"_a = nb::none(),
      Docstring("Writes arrays as GGUF.")
          .arg("file", "A path or a binary file object.")
          .arg("arrays", "A dict of them, by name.")
          .arg("metadata", "A dict of strings, lists of strings, and arrays of at most one axis.")
          .c_str());
  core.def_submodule("_gguf", "The reader behind `treadle convert`.")
      .def("load_codes", load_codes, nb::sig("def load_codes(path: bytes, /) -> typing.Any"),
           "The tensors, each as (type, shape, parts, format), and the metadata.");
}

}  // namespace treadle::python
