#pragma once

// The formulas of neural networks, as functions without state. They run on the default stream,
// which a `StreamScope` selects.

#include "treadle/nn/activations.h"
#include "treadle/nn/functional.h"
#include "treadle/nn/init.h"
#include "treadle/nn/losses.h"
