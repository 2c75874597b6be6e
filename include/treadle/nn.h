#pragma once

// Neural networks. Each header has the formulas of its subject, as functions without state, and the
// modules that hold the state for them. The formulas run on the default stream, which a
// `StreamScope` selects. A module's parameters have the names and shapes of the Python layer's, and
// after the same `random::seed` the same values.

#include "treadle/nn/activations.h"
#include "treadle/nn/attention.h"
#include "treadle/nn/convolution.h"
#include "treadle/nn/dropout.h"
#include "treadle/nn/init.h"
#include "treadle/nn/linear.h"
#include "treadle/nn/losses.h"
#include "treadle/nn/module.h"
#include "treadle/nn/normalization.h"
#include "treadle/nn/pooling.h"
#include "treadle/nn/recurrent.h"
#include "treadle/nn/resampling.h"
