#include "jit/dialects.h"

#include <algorithm>

namespace treadle::jit {
namespace {

using Kind = Token::Kind;
constexpr std::size_t npos = std::string_view::npos;
constexpr std::string_view address_spaces = "device constant thread threadgroup";

bool contains(std::string_view text, std::string_view part) { return text.find(part) != npos; }

// The file that a directive includes, if any.
std::string_view included_by(const Token& token) {
  const std::string_view text = token.text;
  const std::size_t start = text.find_first_of("<\"");
  if (token.kind != Kind::directive || start == npos || !contains(text.substr(0, start), "include"))
    return {};
  return text.substr(start + 1, text.find_first_of(">\"", start + 1) - start - 1);
}

bool prelude_replaces(std::string_view file) {
  return file.starts_with("metal_") || file.starts_with("cuda") ||
         file.starts_with("cooperative_groups") ||
         (file.starts_with("mlx/") && (file.ends_with("/utils.h") || file.ends_with("/bf16.h"))) ||
         is_among(file,
                  "cmath math.h cfloat float.h cstdint stdint.h climits limits.h cstdio "
                  "stdio.h math_constants.h simd/simd.h");
}

void rewrite_directive(Tokens& tokens, int i) {
  const std::string& text = tokens[i].text;
  // A loop's pragma would no longer stand next to its loop once that has a scope.
  const bool is_hint =
      contains(text, "pragma") && (contains(text, "unroll") || contains(text, "loop"));
  if (is_hint || prelude_replaces(included_by(tokens[i])))
    tokens.replace(i, std::string(std::ranges::count(text, '\n'), '\n'));
}

// Metal has suffixes for its 16-bit floats, and no doubles.
void rewrite_literal(Tokens& tokens, int i, const Dialect& dialect) {
  std::string text = tokens[i].text;
  const bool is_hex = text.starts_with("0x") || text.starts_with("0X");
  const bool is_real = text.find_first_of(is_hex ? "pP" : ".eE") != npos;
  const std::size_t suffix = text.find_last_of("0123456789.") + 1;
  if ((is_real || !is_hex) && is_among(text.substr(suffix), "h H bf BF")) {
    const char* type = text.size() == suffix + 1 ? "half(" : "bfloat(";
    text.resize(suffix);
    tokens.replace(i, type + text + ")");
  } else if (is_real && suffix == text.size() && !dialect.has_doubles) {
    tokens.append(i, "F");
  }
}

// The position after the type that follows `i`, and after the name if a plain variable is declared.
int end_of_specifiers(const Tokens& tokens, int i) {
  for (++i;;) {
    if (tokens.is(i, "<")) {
      i = tokens.after_angles(i);
    } else if (tokens.is(i, "alignas __attribute__ decltype")) {
      i = tokens.after(i + 1);
    } else if (tokens.is_name(i) || tokens.is(i, ":: ##")) {
      ++i;
    } else {
      return i;
    }
  }
}

void rewrite_address_space(Tokens& tokens, int i) {
  int first = i;
  while (tokens.is_name(first - 1)) --first;
  const int last = end_of_specifiers(tokens, i);
  const bool is_variable =
      last > i + 2 && tokens.is(last, "; [ , = {") && !tokens.is(tokens[i].outer, "(") &&
      !tokens.mentions({"typedef"}, first, i) && !tokens.is(first - 1, "< , =");
  const char* output = "";
  if (tokens.is(i, "threadgroup") && is_variable) output = "static thread_local";
  if (tokens.is(i, "constant") && !tokens.mentions({"constexpr"}, first, last)) {
    const bool is_const = tokens.mentions({"const"}, first, last);
    output = is_variable ? "constexpr" : is_const ? "" : "const";
  }
  tokens.replace(i, output);
}

// Definitions that differ only in address spaces are one definition here.
void drop_repeated_definitions(Tokens& tokens) {
  std::set<std::pair<int, std::string>> seen;
  for (int brace = 0; brace < tokens.size(); ++brace) {
    if (!tokens.is(brace, "{")) continue;
    int first = brace;
    while (!tokens.is_end(first - 1) && !tokens.is(first - 1, "; { }") &&
           !tokens[first - 1].text.starts_with('#')) {
      --first;
    }
    bool has_space = false;
    std::string text;
    for (int i = first; i < tokens.after(brace); ++i) {
      has_space |= i < brace && tokens.is(i, address_spaces);
      if (!tokens.is(i, address_spaces)) text += tokens[i].text + ' ';
    }
    const bool is_statement =
        tokens.is(first, "for if while else switch") || tokens[first].outer != tokens[brace].outer;
    if (!has_space || is_statement || seen.emplace(tokens[brace].outer, text).second) continue;
    for (int i = first; i < tokens.after(brace); ++i) {
      if (!tokens[i].text.starts_with('#')) tokens.replace(i, "");
    }
  }
}

void rewrite_swizzle(Tokens& tokens, int i) {
  const std::string& name = tokens[i].text;
  const std::string_view letters = name.find_first_not_of("xyzw") == npos ? "xyzw" : "rgba";
  if (name.size() > 4 || name.find_first_not_of(letters) != npos || tokens.is(i, "x y z w")) return;
  std::string lanes;
  for (const char letter : name)
    lanes += (lanes.empty() ? "" : ", ") + std::to_string(letters.find(letter));
  const bool is_written = tokens.is(i + 1, "= += -= *= /=");
  tokens.replace(i, (is_written ? "template write<" : "template read<") + lanes + ">()");
}

// The end of the arm of a conditional that starts at `i`.
int end_of_arm(const Tokens& tokens, int i) {
  for (int nested = 0; !tokens.is_end(i) && !tokens.is(i, ", ; ) ] }");) {
    nested += tokens.is(i, "?") - tokens.is(i, ":");
    if (nested < 0) break;
    const bool is_template = tokens.is(i, "<") && tokens.is(tokens.after_angles(i), "( :: {");
    i = is_template ? tokens.after_angles(i) : tokens.after(i);
  }
  return i;
}

// See `Arm` in the prelude.
void widen_arms(Tokens& tokens, int question) {
  const int colon = end_of_arm(tokens, question + 1);
  const int end = end_of_arm(tokens, colon + 1);
  if (!tokens.is(colon, ":") || tokens[question].output.empty()) return;
  // With a bare angle bracket, the conditional may be a template's argument.
  for (int i = colon + 1; i < end;
       i = tokens.is(i, "<") ? tokens.after_angles(i) : tokens.after(i)) {
    if (tokens.is(i, ">") || tokens[i].kind == Kind::directive) return;
  }
  for (const auto& [first, last] : {std::pair(question + 1, colon), std::pair(colon + 1, end)}) {
    if (last == first || (last == first + 1 && tokens.is(first, "0"))) continue;  // A null pointer.
    tokens.prepend(first, "(::treadle::jit::Arm(), ");
    tokens.append(last - 1, ")");
  }
}

void rewrite_shared(Tokens& tokens, int i) {
  tokens.replace(i, tokens.is(i - 1, "static") ? "thread_local" : "static thread_local");
  int first = i;
  while (tokens.is_name(first - 1)) --first;
  int last = i;
  while (!tokens.is_end(last) && !tokens.is(last, "; [")) last = tokens.after(last);
  if (!tokens.mentions({"extern"}, first, last) || !tokens.is(last + 1, "]")) return;
  for (int at = first; at < last; ++at) {
    if (tokens.is(at, "extern")) tokens.replace(at, "");
  }
  tokens.prepend(last - 1, "(*const ");
  tokens.replace(last, "");
  tokens.replace(last + 1, ")");
  while (tokens.is(last, "[")) last = tokens.after(last);
  tokens.append(last - 1, " = ::treadle::jit::DynamicShared()");
}

std::string unsupported_in_metal(const Tokens& tokens, int i) {
  const std::string_view name = tokens[i].text;
  const bool is_template = tokens.is(i + 1, "<");
  if (is_template && (name.starts_with("texture") || name.starts_with("depth2d")))
    return "textures";
  if (name == "sampler" && tokens.is_name(i + 1)) return "samplers";
  if (is_among(name, "imageblock threadgroup_imageblock")) return "imageblocks";
  if (name == "threadgroup" && tokens[tokens[i].outer].kind == Kind::define &&
      tokens.is_end(end_of_specifiers(tokens, i)))
    return "a macro that does not show whether it declares a variable or a pointer";
  if (is_among(name, "raytracing intersector ray_data")) return "ray tracing";
  if (is_among(name, "mpp tensor_ops cooperative_tensor") && tokens.is(i + 1, ":: ; <"))
    return "tensor operations";
  if (name == "function_constant") return "function constants";
  if (is_among(name, "visible_function_table function_table")) return "function tables";
  if (name.starts_with("simdgroup_async_copy") || name == "simdgroup_event")
    return "asynchronous copies";
  const std::size_t digits = name.find_first_of("234");
  if (digits != npos && is_among(name.substr(0, digits), "float half") &&
      is_among(name.substr(digits + 1), "x2 x3 x4")) {
    return "matrix types other than simdgroup_matrix";
  }
  return {};
}

}  // namespace

void add_members(const Tokens& tokens, Names& members) {
  for (int i = 0; i < tokens.size(); ++i) {
    if (!tokens.is(i, "struct class union")) continue;
    int brace = i;
    while (!tokens.is_end(brace) && !tokens.is(brace, "{ ; ( )")) ++brace;
    if (!tokens.is(brace, "{")) continue;
    for (int at = brace + 1; at < tokens[brace].partner; at = tokens.after(at)) {
      if (tokens.is_name(at)) members.insert(tokens[at].text);
    }
  }
}

void rewrite_dialect(Tokens& tokens, const Dialect& dialect) {
  const bool is_metal = dialect.language == Language::metal;
  for (int i = 0; i < tokens.size(); ++i) {
    const Token& token = tokens[i];
    if (token.kind == Kind::directive) {
      rewrite_directive(tokens, i);
    } else if (token.kind == Kind::number) {
      if (is_metal) rewrite_literal(tokens, i, dialect);
    } else if (token.kind != Kind::name) {
      continue;
    } else if (tokens.is(i - 1, ". ->")) {
      if (is_metal && !dialect.members.contains(token.text)) rewrite_swizzle(tokens, i);
    } else if (token.text == "_Pragma") {
      for (int at = i; at <= tokens[i + 1].partner; ++at) tokens.replace(at, "");
    } else if (tokens.is(i, "__restrict__ __restrict")) {
      if (dialect.has_waits) tokens.replace(i, "");  // Other threads write during a wait.
    } else if (is_metal && tokens.is(i, address_spaces)) {
      rewrite_address_space(tokens, i);
    } else if (!is_metal && token.text == "__shared__") {
      rewrite_shared(tokens, i);
    }
  }
  if (is_metal) drop_repeated_definitions(tokens);
  for (int i = 0; dialect.has_halves && i < tokens.size(); ++i) {
    if (tokens.is(i, "?")) widen_arms(tokens, i);
  }
}

bool mentions_cuda_position(const Tokens& tokens) {
  return tokens.mentions(
      {"threadIdx", "blockIdx", "blockDim", "gridDim", "this_grid", "this_thread_block"}, 0,
      tokens.size());
}

bool includes_other_files(const Tokens& tokens) {
  for (int i = 0; i < tokens.size(); ++i) {
    const std::string_view file = included_by(tokens[i]);
    if (!file.empty() && !prelude_replaces(file)) return true;
  }
  return false;
}

Unsupported find_unsupported(const Tokens& tokens, Language language) {
  for (int i = 0; i < tokens.size(); ++i) {
    const Token& token = tokens[i];
    const std::string_view file = included_by(token);
    if ((file.starts_with("mlx/") || file.starts_with("Metal")) && !prelude_replaces(file))
      return {"the library header " + std::string(file), token.line};
    if (token.kind != Kind::name) continue;
    std::string feature;
    if (tokens.is(i, "asm __asm __asm__")) {
      feature = "inline assembly";
    } else if (language == Language::metal) {
      feature = unsupported_in_metal(tokens, i);
    } else if (tokens.is(i, "nvcuda wmma cub thrust cute cutlass") && tokens.is(i + 1, ":: ;")) {
      feature = "NVIDIA's libraries";
    } else if (tokens.is(i, "tex1D tex2D tex3D tex1Dfetch cudaTextureObject_t")) {
      feature = "textures";
    }
    if (!feature.empty()) return {feature + " ('" + token.text + "')", token.line};
  }
  return {};
}

}  // namespace treadle::jit
