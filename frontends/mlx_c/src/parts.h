#pragma once

// All that the expressions of the table may name.

#include "arguments.h"
#include "closures.h"
#include "files.h"
#include "runtime.h"
#include "treadle/linalg.h"
#include "treadle/memory.h"
#include "treadle/ops.h"
#include "treadle/ops/blocks.h"
#include "treadle/random.h"
