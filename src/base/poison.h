#pragma once

// Tells AddressSanitizer which of the engine's pooled memory is in use. Other builds do nothing.

#include <cstddef>

#if defined(__SANITIZE_ADDRESS__)
#define TREADLE_CHECKS_ADDRESSES
#elif defined(__has_feature)
#if __has_feature(address_sanitizer)
#define TREADLE_CHECKS_ADDRESSES
#endif
#endif

#if defined(TREADLE_CHECKS_ADDRESSES)
#include <sanitizer/asan_interface.h>
#endif

namespace treadle {

#if defined(TREADLE_CHECKS_ADDRESSES)
inline constexpr bool checks_addresses = true;
inline void poison(const void* data, std::size_t bytes) { ASAN_POISON_MEMORY_REGION(data, bytes); }
inline void unpoison(const void* data, std::size_t bytes) {
  ASAN_UNPOISON_MEMORY_REGION(data, bytes);
}
#else
inline constexpr bool checks_addresses = false;
inline void poison(const void* /*data*/, std::size_t /*bytes*/) {}
inline void unpoison(const void* /*data*/, std::size_t /*bytes*/) {}
#endif

}  // namespace treadle
