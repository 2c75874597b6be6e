#pragma once

// Modules that hold the state for the formulas of treadle/nn/functional.h. Their parameters have
// the names and shapes of the Python layers, and after the same `random::seed` the same values.

#include "treadle/nn/layers/activations.h"
#include "treadle/nn/layers/dropout.h"
#include "treadle/nn/layers/linear.h"
#include "treadle/nn/layers/normalization.h"
#include "treadle/nn/layers/positions.h"
#include "treadle/nn/layers/recurrent.h"
#include "treadle/nn/layers/sequential.h"
#include "treadle/nn/layers/spatial.h"
#include "treadle/nn/layers/transformer.h"
