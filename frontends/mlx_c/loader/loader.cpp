#include "loader.h"

#include <dlfcn.h>

#include <cstdarg>
#include <cstdio>
#include <cstdlib>
#include <filesystem>

namespace treadle::mlxc {
namespace {

void (*report)(const char* message) = nullptr;

void* found(void* address) {
  if (address != nullptr) return address;
  std::fprintf(stderr, "libmlxc.so needs the libraries that Treadle installed with it: %s\n",
               dlerror());
  std::exit(127);
}

// A copy of libmlxc.so has left its place, and relies on the dynamic linker's search.
std::filesystem::path locate(const std::filesystem::path& library) {
  Dl_info self{};
  dladdr(static_cast<const void*>(&report), &self);
  std::error_code ignored;
  const auto path = std::filesystem::canonical(self.dli_fname, ignored).parent_path() / library;
  return path.is_absolute() && std::filesystem::exists(path, ignored) ? path : library.filename();
}

}  // namespace

void find_wrappers(const char* library, const char* const* names, void** wrappers, int count) {
  void* handle = found(dlopen(locate(library).c_str(), RTLD_LAZY));
  report = reinterpret_cast<decltype(report)>(found(dlsym(handle, "treadle_mlxc_report")));
  for (int i = 0; i < count; ++i) wrappers[i] = found(dlsym(handle, names[i]));
}

}  // namespace treadle::mlxc

void _mlx_error(const char* file, const int line, const char* fmt, ...) {
  char text[3072];
  std::va_list values;
  va_start(values, fmt);
  std::vsnprintf(text, sizeof text, fmt != nullptr ? fmt : "an error", values);
  va_end(values);
  char message[4096];
  std::snprintf(message, sizeof message, "%s at %s:%d", text, file != nullptr ? file : "?", line);
  treadle::mlxc::report(message);
}
