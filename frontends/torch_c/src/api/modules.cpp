// The atm_ functions.

#include "api/boundary.h"
#include "script/program.h"

using namespace treadle;
using namespace treadle::torch;
using script::LinkedModule;

extern module atm_load(char* filename) {
  return guarded(__func__, [&] {
    return reinterpret_cast<module>(
        new LinkedModule(read_archive(text_of(filename, "the file name"))));
  });
}

tensor atm_forward(module m, tensor* tensors, int ntensors) {
  return guarded(__func__, [&] {
    const Value result =
        behind<LinkedModule>(m).forward(Value(tensors_of(tensors, ntensors)).items());
    require(script::is_tensor(result), "forward returned {}, not a tensor; call atm_forward_",
            result.type_name());
    return new_handle(result.to_tensor());
  });
}

ivalue atm_forward_(module m, ivalue* ivalues, int nivalues) {
  return guarded(__func__, [&] {
    Value::Items arguments;
    for (const ivalue handle : items_of(ivalues, nivalues, "the list of ivalues"))
      arguments.push_back(value_of(handle));
    return new_handle(behind<LinkedModule>(m).forward(std::move(arguments)));
  });
}

void atm_free(module m) { delete reinterpret_cast<LinkedModule*>(m); }
