#pragma once

// A target gives one input to a parser, and uses what comes of it. It returns whether the input was
// accepted. Anything else is a find: a crash, a hang, or an exception that is no clear refusal.

#include <string>
#include <string_view>

namespace treadle::fuzz {

using Target = bool (*)(std::string_view input);

/// Exits with a message if there is none.
Target target_named(std::string_view name);

// The input is a file.
bool safetensors(std::string_view input);
bool npy(std::string_view input);
bool zip(std::string_view input);
/// It may also be the two parts of a split model, one after the other.
bool gguf(std::string_view input);

// The input is a safetensors header without its length, a zero byte, and the data.
bool exported_function(std::string_view input);
bool saved_graph(std::string_view input);

// The input is an archive's members, without checksums: each is "\n@@", its name, "\n", its bytes.
/// An input that starts as a pickle does is instead a whole checkpoint from before PyTorch 1.6.
bool pickle(std::string_view input);
bool torchscript(std::string_view input);

/// The input is the subscripts. A second line may change the operands' shapes.
bool einsum_subscripts(std::string_view input);

/// A file that this process may overwrite, and that is removed when it exits.
const std::string& scratch_path();

}  // namespace treadle::fuzz
