#pragma once

#include "treadle/ops/blocks.h"
#include "treadle/ops/convolution.h"
#include "treadle/ops/creation.h"
#include "treadle/ops/elementwise.h"
#include "treadle/ops/indexing.h"
#include "treadle/ops/layout.h"
#include "treadle/ops/matmul.h"
#include "treadle/ops/pooling.h"
#include "treadle/ops/quantized.h"
#include "treadle/ops/reduce.h"
#include "treadle/ops/sort.h"
#include "treadle/ops/sparse.h"
