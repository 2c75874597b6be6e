#pragma once

// Layer graphs: describe a network once, compile it, and train or run it on your own buffers. Link
// treadle::graph. docs/layer-graphs.md is the manual.
//
// Tensors, layers, optimizers and graphs are handles: a copy refers to the same object. Bad input
// throws std::invalid_argument, and changes no weight.

#include "treadle/graph/graph.h"
#include "treadle/graph/layers.h"
#include "treadle/graph/optimizer.h"
#include "treadle/graph/tensor.h"
