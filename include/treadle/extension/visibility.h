#pragma once

// The library is built with hidden visibility; what stands between these two is its ABI.
#define TREADLE_PUBLIC_BEGIN _Pragma("GCC visibility push(default)")
#define TREADLE_PUBLIC_END _Pragma("GCC visibility pop")
